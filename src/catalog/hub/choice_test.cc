#include "catalog/hub/choice.h"

#include <gmock/gmock.h>

namespace portent {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Listing Listed(const std::vector<std::string>& paths) {
  Listing files;
  for (const std::string& path : paths) files[path] = {};
  return files;
}

struct Flags {
  std::string file;
  std::string quantize;
  Result<void> convertible;
};

// The chosen path, or the message that refuses.
std::string Chosen(const std::vector<std::string>& paths, const Flags& flags = {}) {
  std::optional<Quantization> quantization;
  if (!flags.quantize.empty()) quantization = FindQuantization(flags.quantize).value();
  const Result<Choice> choice = ChooseModel(Listed(paths), flags.file, quantization, flags.convertible);
  return choice ? choice->path : choice.error().message;
}

TEST(ChooseModel, PrefersGgufThenACheckpointThenOnnx) {
  EXPECT_EQ(Chosen({"a.gguf", "model.safetensors", "model.onnx"}), "a.gguf");
  EXPECT_EQ(Chosen({"model.safetensors", "onnx/model.onnx"}), "model.safetensors");
  EXPECT_EQ(
      Chosen({"model.safetensors", "onnx/model.onnx", "onnx/b.onnx"}, {.convertible = Fail(Code::kRejected, "no")}),
      "onnx/model.onnx");
}

TEST(ChooseModel, DoesNotMistakeOneTypeForAnother) {
  const std::vector<std::string> paths{"m-BF16.gguf", "m-fp16.gguf", "m-Q4_0_4_4.gguf", "m.Q4_0.gguf",
                                       "mmproj-f16.gguf"};
  EXPECT_EQ(Chosen(paths, {.quantize = "F16"}), "m-fp16.gguf");
  EXPECT_EQ(Chosen(paths, {.quantize = "q4_0"}), "m.Q4_0.gguf");
  EXPECT_THAT(Chosen(paths, {.quantize = "q6_k"}), AllOf(HasSubstr("no q6_k file"), HasSubstr("m-BF16.gguf")));
}

TEST(ChooseModel, ConvertsWhenNoGgufHasTheType) {
  EXPECT_EQ(Chosen({"m-q4_0.gguf", "model.safetensors"}, {.quantize = "q8_0"}), "model.safetensors");
}

TEST(ChooseModel, NeverTakesOnePartOfASplitGguf) {
  const std::string part = "m-q4_k_m-00001-of-00002.gguf";
  EXPECT_EQ(Chosen({part, "m-q4_0.gguf"}), "m-q4_0.gguf");
  EXPECT_THAT(Chosen({part}), HasSubstr("split GGUF"));
  EXPECT_THAT(Chosen({part}, {.file = part}), HasSubstr("split GGUF"));
}

TEST(ChooseModel, ListsTheChoicesWhenItCannotTell) {
  const auto lists_both = AllOf(HasSubstr("decoder.onnx"), HasSubstr("encoder.onnx"));
  EXPECT_THAT(Chosen({"decoder.onnx", "encoder.onnx"}), lists_both);
  EXPECT_THAT(Chosen({"decoder.onnx", "encoder.onnx"}, {.file = "model.onnx"}), lists_both);
}

TEST(ChooseModel, RefusesAQuantizationThatItWouldIgnore) {
  EXPECT_THAT(Chosen({"model.onnx"}, {.quantize = "q8_0"}), HasSubstr("--quantize"));
  EXPECT_THAT(Chosen({"a.gguf"}, {.file = "a.gguf", .quantize = "q8_0"}), HasSubstr("--quantize"));
}

TEST(ChooseSideFiles, PrefersThoseBesideTheModel) {
  const Listing files = Listed({"README.md", "config.json", "tokenizer.json", "onnx/config.json"});
  EXPECT_THAT(ChooseSideFiles(files, "onnx/model.onnx"),
              testing::ElementsAre(testing::Pair("config.json", "onnx/config.json"),
                                   testing::Pair("tokenizer.json", "tokenizer.json")));
}

}  // namespace
}  // namespace portent
