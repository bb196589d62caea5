#include "formats/cloud_ml.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <bit>
#include <cmath>

namespace portent {
namespace {

Signature Identity(DType dtype) {
  const TensorSpec spec{.name = "x", .dtype = dtype, .shape = Shape{kAnySize, kAnySize}, .has_batch_axis = true};
  return {.inputs = {spec}, .outputs = {spec}, .stacks = true};
}

Result<Batches> Decode(DType dtype, std::string_view body, const Limits& limits = {}) {
  return CloudMl(Bytes(body), "b64").Decode({{Identity(dtype)}, limits, {}});
}

RC_GTEST_PROP(InstancesCodec, RaggedIntegersComeBackAsTheyWent, ()) {
  const auto rows = *rc::gen::nonEmpty<std::vector<std::vector<int64_t>>>();
  std::string list = fmt::format("{}", rows);
  std::erase(list, ' ');
  const Pipeline model{Identity(DType::kInt64)};
  const Limits limits;
  const Patience patience;
  CloudMl codec(Bytes(fmt::format(R"({{"instances":{}}})", list)), "b64");
  const Bytes reply = codec.Encode(codec.Decode({model, limits, patience}).value(), {"", "", model.graph}).body;
  RC_ASSERT(std::string(reply.view()) == fmt::format(R"({{"predictions":{}}})", list));
}

RC_GTEST_PROP(InstancesCodec, ADecimalIsRoundedAsStrtofRoundsIt, (uint64_t whole, uint64_t fraction, bool negative)) {
  const std::string digits = fmt::format("{:020}", fraction).substr(0, *rc::gen::inRange(1, 21));
  const std::string exponent = *rc::gen::arbitrary<bool>() ? fmt::format("e{}", *rc::gen::inRange(-60, 15)) : "";
  const std::string text =
      fmt::format("{}{}.{}{}", negative ? "-" : "", whole >> *rc::gen::inRange(0, 64), digits, exponent);
  const Batches batches = Decode(DType::kFloat32, fmt::format(R"({{"instances":[[0, {} ,1]]}})", text)).value();
  RC_ASSERT(std::bit_cast<uint32_t>(batches[0].tensors[0].elements<float>()[1]) ==
            std::bit_cast<uint32_t>(std::strtof(text.c_str(), nullptr)));
}

TEST(InstancesCodec, ANumberJustPastHalfwayBetweenTwoFloatsIsRoundedOnce) {
  const Batches batches = Decode(DType::kFloat32, R"({"instances":[[1.00000005960464477539062500001]]})").value();
  EXPECT_EQ(batches[0].tensors[0].elements<float>()[0], std::nextafter(1.0F, 2.0F));
}

TEST(InstancesCodec, RefusesWhatJsonDoesNotCallANumber) {
  for (const char* text : {"01", "-", "1.", ".5", "+1", "1e", "1.e3", "0x1", "1 2", "--1", "1.2.3", "nan", ""}) {
    EXPECT_FALSE(Decode(DType::kFloat32, fmt::format(R"({{"instances":[[0,0,{},1]]}})", text))) << text;
  }
}

TEST(InstancesCodec, RefusesMoreValuesThanTheLimit) {
  EXPECT_EQ(Decode(DType::kFloat32, R"({"instances":[[1,2,3,4]]})", {.max_elements = 3}).error().code, Code::kTooLarge);
}

}  // namespace
}  // namespace portent
