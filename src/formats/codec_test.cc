#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "formats/cloud_ml.h"
#include "formats/compression.h"
#include "formats/edge.h"
#include "formats/open_inference.h"
#include "formats/tf_serving.h"

namespace portent {
namespace {

Signature Identity(DType dtype, Shape shape) {
  const TensorSpec spec{.name = "x", .dtype = dtype, .shape = std::move(shape), .has_batch_axis = true};
  return {.inputs = {spec}, .outputs = {spec}, .stacks = true};
}

struct Sample {
  std::string_view body;
  std::unique_ptr<Codec> (*make)(Bytes);
};

constexpr Sample kSamples[] = {
    {R"({"instances": [[1, 2.5], {"x": [-3e2, 4]}], "parameters": {"a": [null]}})",
     [](Bytes body) { return CloudMlCodec(std::move(body), "b"); }},
    {R"({"input": {"x": [[1, 2.5], [-3e2, 4]]}, "outputType": "raw"})", EdgeCodec},
    {R"({"inputs": {"x": [[1, 2.5], [-3e2, 4]], "y": [{}]}, "other": 1})", TfServingCodec},
    {R"({"inputs": [{"data": [1, 2.5, -3e2, 4], "name": "x", "shape": [2, 2], "datatype": "FP32"}], "outputs": [{"name": "x"}]})",
     [](Bytes body) { return OpenInferenceCodec(std::move(body), std::nullopt); }},
};

TEST(Codecs, EachReadsTheSameTensorFromItsOwnSpelling) {
  for (const Sample& sample : kSamples) {
    const Batches inputs =
        sample.make(Bytes(sample.body))->Decode({{Identity(DType::kFloat32, {kAnySize, kAnySize})}, {}, {}}).value();
    const Tensor& tensor = inputs.at(0).tensors.at(0);
    EXPECT_EQ(tensor.shape, Shape({2, 2})) << sample.body;
    EXPECT_TRUE(std::ranges::equal(tensor.elements<float>(), std::array{1.F, 2.5F, -300.F, 4.F})) << sample.body;
  }
}

RC_GTEST_PROP(Codecs, ADamagedBodyIsReadWholeOrRefusedWithAReason, ()) {
  for (const Sample& sample : kSamples) {
    std::string body(sample.body);
    for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
      body[*rc::gen::inRange<size_t>(0, body.size())] = *rc::gen::elementOf(std::string("[]{},:\"\\ 0e-\xff"));
    }
    const Result<Batches> inputs =
        sample.make(Bytes(body))->Decode({{Identity(DType::kFloat32, {kAnySize, kAnySize})}, {}, {}});
    RC_ASSERT((inputs ? CountElements((*inputs)[0].tensors[0].shape) == (*inputs)[0].tensors[0].size()
                      : !inputs.error().message.empty()));
  }
}

RC_GTEST_PROP(OpenInference, BinaryStringsComeBackAsTheyWentAndAreRefusedWhenCutShort, ()) {
  const Tensor sent{.dtype = DType::kString, .strings = *rc::gen::nonEmpty<std::vector<std::string>>()};
  Bytes binary;
  AppendBinary(sent, binary);
  const Signature model = Identity(DType::kString, {kAnySize});
  const Limits limits;
  const Place place("inputs");
  const auto read = [&](std::string_view bytes) -> Result<Batches> {
    InferInputs inputs(model, limits);
    PORTENT_TRY(inputs.Declare("x", "BYTES", Shape{std::ssize(sent.strings)}, place));
    PORTENT_TRY(inputs.FillFromBinary(bytes, place));
    return std::move(inputs).Finish();
  };
  RC_ASSERT(read(binary.view()).value()[0].tensors[0].strings == sent.strings);
  RC_ASSERT_FALSE(read(binary.view().substr(0, *rc::gen::inRange<size_t>(0, binary.size()))).has_value());
}

RC_GTEST_PROP(Compression, InflatesToTheSameBytesUpToExactlyTheLimit, (const std::string& part, bool gzip)) {
  std::string plain = "a";
  for (int copies = *rc::gen::inRange(0, 20'000); copies > 0; --copies) plain += part;
  const Bytes compressed = Deflate(plain, gzip ? Coding::kGzip : Coding::kDeflate);
  RC_ASSERT(Inflate(compressed.view(), plain.size()).value().view() == plain);
  RC_ASSERT(Inflate(compressed.view(), plain.size() - 1).error().code == Code::kTooLarge);
}

}  // namespace
}  // namespace portent
