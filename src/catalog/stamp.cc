#include "catalog/stamp.h"

#include <algorithm>
#include <fstream>
#include <ranges>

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

size_t Stamp::bytes() const {
  size_t total = 0;
  for (const FileMark& mark : marks_ | std::views::values) total += mark.size;
  return total;
}

}  // namespace portent
