#include "catalog/hub/choice.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>
#include <regex>
#include <vector>

namespace portent {
namespace {

using Paths = std::vector<std::string>;

constexpr std::array kSideFiles{
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "chat_template.jinja",
    "preprocessor_config.json",
    "processor_config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "LICENSE",
};

// Whether the file's own name, in lower case, has a match for `pattern`.
bool NameMatches(const std::string& path, const std::regex& pattern) {
  constexpr size_t kLongestName = 255;  // No file system holds a longer one, and std::regex recurses on its input.
  const std::string name = std::filesystem::path(path).filename();
  return name.size() <= kLongestName && std::regex_search(boost::to_lower_copy(name), pattern);
}

Paths Matching(Paths paths, const std::string& pattern, bool wanted = true) {
  const std::regex compiled(pattern);
  std::erase_if(paths, [&](const std::string& path) { return NameMatches(path, compiled) != wanted; });
  return paths;
}

Paths WithExtension(const Listing& files, std::string_view extension) {
  Paths paths;
  for (const auto& [path, file] : files) {
    if (path.ends_with(extension)) paths.push_back(path);
  }
  return paths;
}

// Q4_0 is not Q4_0_4_4, and F16 is not BF16, but is sometimes written FP16.
Paths OfType(const Paths& paths, const Quantization& quantization) {
  const std::string_view name = quantization.name;
  const std::string type = name.starts_with('f') ? fmt::format("fp?{}", name.substr(1)) : std::string(name);
  return Matching(paths, fmt::format("(^|[-._]){}[-.]", type));
}

Paths Unsplit(const Paths& paths) { return Matching(paths, R"(-\d{5}-of-\d{5}\.gguf$)", false); }

Result<Choice> OnlyOne(ModelFormat format, const Paths& paths) {
  if (paths.size() == 1) return Choice{format, paths.front()};
  return Fail(Code::kRejected, "the repository has several models; choose one with --file: {:n}", paths);
}

Result<Choice> OnlyGguf(const Paths& paths) {
  const Paths whole = Unsplit(paths);
  if (!whole.empty()) return OnlyOne(ModelFormat::kGguf, whole);
  return Fail(Code::kRejected,
              "{:?} is part of a split GGUF; choose a single file with --file or --quantize, or join the parts "
              "yourself with llama-gguf-split --merge",
              paths.front());
}

Result<Choice> DefaultGguf(const Paths& paths) {
  for (const Quantization& quantization : kQuantizations) {
    if (const Paths typed = Unsplit(OfType(paths, quantization)); !typed.empty()) return OnlyGguf(typed);
  }
  return OnlyGguf(paths);
}

Result<Choice> ChooseNamed(const Listing& files, const std::string& file, bool quantize) {
  if (!files.contains(file)) {
    Paths models = WithExtension(files, ".gguf");
    models.append_range(WithExtension(files, ".onnx"));
    if (const auto checkpoint = FindCheckpoint(files)) models.push_back(*checkpoint);
    return Fail(Code::kRejected, "the repository has no file {:?}; its models are {}", file, models);
  }
  if (file == FindCheckpoint(files)) return Choice{ModelFormat::kSafetensors, file};
  if (!file.ends_with(".gguf") && !file.ends_with(".onnx")) {
    return Fail(Code::kRejected, "--file must name a .gguf, an .onnx, model.safetensors or {}", kShardIndex);
  }
  if (quantize) return Fail(Code::kRejected, "{:?} is pulled as it is, so leave out --quantize", file);
  return file.ends_with(".gguf") ? OnlyGguf({file}) : Choice{ModelFormat::kOnnx, file};
}

}  // namespace

std::optional<std::string> FindCheckpoint(const Listing& files) {
  for (const std::string& path : {std::string("model.safetensors"), std::string(kShardIndex)}) {
    if (files.contains(path)) return path;
  }
  return std::nullopt;
}

Result<Choice> ChooseModel(const Listing& files, const std::string& file, std::optional<Quantization> quantization,
                           const Result<void>& convertible) {
  if (!file.empty()) return ChooseNamed(files, file, quantization.has_value());

  // Image projectors and importance matrices are GGUF files too, but not models.
  const Paths ggufs = Matching(WithExtension(files, ".gguf"), R"(mmproj|(^|[-._])imatrix\.gguf$)", false);
  if (!quantization && !ggufs.empty()) return DefaultGguf(ggufs);
  if (quantization) {
    if (const Paths typed = OfType(ggufs, *quantization); !typed.empty()) return OnlyGguf(typed);
  }
  const std::optional<std::string> checkpoint = FindCheckpoint(files);
  if (checkpoint && convertible) return Choice{ModelFormat::kSafetensors, *checkpoint};
  if (!ggufs.empty()) {
    return Fail(Code::kRejected, "the repository has no {} file; choose one with --file: {:n}", quantization->name,
                ggufs);
  }

  const Paths graphs = WithExtension(files, ".onnx");
  if (graphs.empty()) {
    return Fail(
        Code::kRejected, "the repository has no ONNX or GGUF file, and {}",
        checkpoint ? "its safetensors are of no use: " + convertible.error().message : "no safetensors checkpoint");
  }
  if (quantization) {
    return Fail(Code::kRejected, "--quantize does not apply to ONNX; leave it out, or choose with --file: {:n}",
                graphs);
  }
  for (const char* usual : {"model.onnx", "onnx/model.onnx"}) {
    if (files.contains(usual)) return Choice{ModelFormat::kOnnx, usual};
  }
  return OnlyOne(ModelFormat::kOnnx, graphs);
}

std::map<std::string, std::string> ChooseSideFiles(const Listing& files, const std::string& model_path) {
  std::map<std::string, std::string> chosen;
  for (const auto& folder : {std::filesystem::path(model_path).parent_path(), std::filesystem::path()}) {
    for (const char* name : kSideFiles) {
      if (files.contains(folder / name)) chosen.emplace(name, folder / name);
    }
  }
  return chosen;
}

}  // namespace portent
