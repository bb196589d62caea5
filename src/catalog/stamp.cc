#include "catalog/stamp.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include "catalog/hub/digest.h"
#include "features/pipeline.h"
#include "features/settings.h"
#include "predict/onnx_external.h"

namespace portent {

Stamp::Stamp(const ModelFile& model) {
  const auto add = [&](const std::filesystem::path& file) { marks_[file] = MarkOf(file); };
  add(model.path);
  add(model.path.parent_path() / Settings::kFile);
  if (std::error_code gone; model.kind != ModelKind::kTensor || !is_regular_file(model.path, gone)) return;
  std::ranges::for_each(PipelineFiles(model.path.parent_path()), add);
  std::ifstream graph(model.path, std::ios::binary);
  for (const std::string& name : ExternalDataFiles(graph).value_or({})) add(model.path.parent_path() / name);
}

bool Stamp::IsCurrent() const {
  return std::ranges::all_of(marks_, [](const auto& entry) { return MarkOf(entry.first) == entry.second; });
}

bool Stamp::IsBeingWritten() const { return std::ranges::any_of(marks_ | std::views::keys, IsOpenForWriting); }

std::vector<std::filesystem::path> Stamp::Files() const {
  std::vector<std::filesystem::path> files;
  for (const auto& [file, mark] : marks_) {
    if (mark != FileMark()) files.push_back(file);
  }
  return files;
}

Result<std::string> Stamp::Digest() const {
  std::vector<std::string> digests;
  for (const std::filesystem::path& file : Files()) digests.push_back(PORTENT_TRY(DigestFile(file, Hash::kSha256)));
  std::ranges::sort(digests);
  return fmt::to_string(fmt::join(digests, " "));
}

size_t Stamp::bytes() const {
  size_t total = 0;
  for (const FileMark& mark : marks_ | std::views::values) total += mark.size;
  return total;
}

}  // namespace portent
