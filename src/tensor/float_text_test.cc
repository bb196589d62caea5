#include "tensor/float_text.h"

#include <gtest/gtest.h>

#include <bit>
#include <charconv>
#include <cmath>

namespace portent {
namespace {

std::string Print(float value) {
  char text[kNumberRoom];
  return {text, PrintFloats(std::span(&value, 1), text) - 1};
}

void CheckEvery(uint64_t step) {
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += step) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (!std::isfinite(value)) continue;
    char text[kNumberRoom];
    const char* end = PrintFloats(std::span(&value, 1), text) - 1;
    float direct = 0;
    double wide = 0;
    std::from_chars(text, end, direct);
    std::from_chars(text, end, wide);
    if (std::bit_cast<uint32_t>(direct) != bits || std::bit_cast<uint32_t>(static_cast<float>(wide)) != bits) {
      FAIL() << "the float with bits " << bits << " was printed as " << Print(value);
    }
  }
}

TEST(FloatText, ReadsBackToTheSameBitsDirectlyAndByWayOfADouble) { CheckEvery(1009); }

// Takes minutes: tensor_test --gtest_also_run_disabled_tests
TEST(FloatText, DISABLED_EveryFloatReadsBack) { CheckEvery(1); }

TEST(FloatText, IsShortAndLooksLikeAFloat) {
  EXPECT_EQ(Print(0.1F), "0.1");
  EXPECT_EQ(Print(-3), "-3.0");
  EXPECT_EQ(Print(1234567.5F), "1234567.5");
  EXPECT_EQ(Print(0.00025F), "0.00025");
  EXPECT_EQ(Print(1.5e-7F), "1.5e-7");
  EXPECT_EQ(Print(-INFINITY), "-Infinity");
}

}  // namespace
}  // namespace portent
