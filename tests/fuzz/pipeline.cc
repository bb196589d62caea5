// The files beside an ONNX model, and then a request to the model that they describe.
#include "base/text.h"
#include "formats/cloud_ml.h"
#include "formats/example_request.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/sample_models.h"

namespace portent::fuzz {
namespace {

bool ModelFolder(std::string_view input) {
  const Signature& graph = TakeModel(input).graph;
  for (const char* name : {"portent.toml", "config.json", "preprocessor_config.json", "tokenizer.json",
                           "tokenizer_config.json", "modules.json", "1_Pooling/config.json",
                           "sentence_bert_config.json", "config_sentence_transformers.json", "labels.txt"}) {
    Put(std::filesystem::path("model") / name, TakePart(input));
  }
  const Result<Pipeline> model = Pipeline::Load(graph, Scratch() / "model");
  if (!Accepted(model)) return false;
  for (const std::string& line : model->Describe()) Require(IsUtf8(line), line);
  const std::string example = ExampleRequest(*model).value_or("{}");
  Require(IsJson(example), example);
  return Serve(*CloudMlCodec(Bytes(input), "b64"), *model).has_value();
}

bool Tokenize(std::string_view input) {
  const Result<TextTokenizer> tokenizer =
      TextTokenizer::Load(Put("tokenizer.json", std::string(TakePart(input)) + " "));
  if (!Accepted(tokenizer)) return false;
  const Result<TextTokenizer::Ids> ids = tokenizer->Encode(input);
  if (!Accepted(ids)) return false;
  const TextTokenizer::Framed pair = tokenizer->FramePair(*ids, *ids);
  Require(pair.ids.size() == pair.type_ids.size());
  return true;
}

const Registration kTarget("pipeline", {{'f', ModelFolder}, {'t', Tokenize}});

}  // namespace
}  // namespace portent::fuzz
