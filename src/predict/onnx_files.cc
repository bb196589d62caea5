#include "predict/onnx_files.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <ranges>

#include "base/files.h"
#include "predict/onnx_external.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

bool LeadsOut(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.begin() == "..";
}

// A hub's cache is a folder of links, so a link may also lead to where the graph's own link does.
bool StaysWithModel(const fs::path& name, const fs::path& model) {
  if (LeadsOut(name.lexically_normal())) return false;
  const fs::path folder = fs::absolute(model).parent_path();
  const fs::path target = fs::weakly_canonical(folder / name.lexically_normal());
  return !LeadsOut(target.lexically_relative(fs::canonical(folder))) ||
         target.parent_path() == fs::canonical(model).parent_path();
}

}  // namespace

Result<OnnxFiles> OnnxFiles::Read(const fs::path& model) {
  OnnxFiles files;
  files.graph_ = model;
  files.bytes_ = fs::file_size(model);
  std::ifstream graph(model, std::ios::binary);
  if (!graph) return SystemFault("read", model);
  const auto names = ExternalDataFiles(graph);
  if (!names) return Fail(Code::kInvalid, "it is cut short, corrupt or no ONNX file: {}", names.error().message);
  for (const std::string& name : *names) {
    if (!StaysWithModel(name, model)) return Fail(Code::kInvalid, "it keeps weights at {:?}, outside its folder", name);
    files.names_.push_back(name);
    files.contents_.push_back(PORTENT_TRY(ReadWholeFile(model.parent_path() / fs::path(name).lexically_normal())));
    files.bytes_ += files.contents_.back().size();
  }
  if (!names->empty() && PORTENT_TRY(HasNestedExternalData(graph))) PORTENT_TRY(files.CopyAside(model));
  return files;
}

// Only the main graph's weights can be given from memory. The rest are mapped from copies that lose their names.
Result<void> OnnxFiles::CopyAside(const fs::path& model) {
  std::string folder = fs::temp_directory_path() / "portent-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return SystemFault("make", folder);
  copies_ = std::shared_ptr<void>(nullptr, [folder](void* /*nothing*/) {
    std::error_code left_behind;
    fs::remove_all(folder, left_behind);
  });
  graph_ = folder / model.filename();
  fs::copy_file(model, graph_);
  for (const auto& [name, content] : std::views::zip(names_, contents_)) {
    const fs::path copy = folder / fs::path(name).lexically_normal();
    fs::create_directories(copy.parent_path());
    const Descriptor file(copy, O_WRONLY | O_CREAT, 0600);
    PORTENT_TRY(file ? WriteAll(file, content.view(), copy) : SystemFault("write", copy));
  }
  contents_.clear();
  return {};
}

const fs::path& OnnxFiles::Prepare(Ort::SessionOptions& options) {
  const auto each = [&](auto part) { return contents_ | std::views::transform(part) | std::ranges::to<std::vector>(); };
  if (!contents_.empty()) {
    // The session makes its own copy.
    options.AddExternalInitializersFromFilesInMemory(names_, each([](Bytes& file) { return file.data(); }),
                                                     each(&Bytes::size));
  }
  return graph_;
}

}  // namespace portent
