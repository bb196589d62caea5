#include "tensor/float_text.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <random>

namespace portent {
namespace {

std::string Print(float value) {
  char text[kNumberRoom];
  return {text, PrintFloats(std::span(&value, 1), text) - 1};
}

// Each float's text must give its bits to ScanFloats, to a correct reader, and to one that goes by way of a double.
void CheckEvery(uint64_t step) {
  constexpr size_t kAtOnce = 101;
  std::vector<char> text(kAtOnce * kNumberRoom + 64);
  for (uint64_t next = 0; next <= UINT32_MAX;) {
    std::vector<float> values;
    for (; values.size() < kAtOnce && next <= UINT32_MAX; next += step) {
      if (const auto value = std::bit_cast<float>(static_cast<uint32_t>(next)); std::isfinite(value)) {
        values.push_back(value);
      }
    }
    const char* end = PrintFloats(values, text.data());
    const char* start = text.data();
    for (const float value : values) {
      float scanned = 0;
      float direct = 0;
      double wide = 0;
      const std::string_view number(start, std::find(start, end, ','));
      ASSERT_TRUE(ScanFloats({&number, 1}, NumberSyntax::kJson, &scanned)) << Print(value);
      std::from_chars(start, end, direct);
      start = std::from_chars(start, end, wide).ptr + 1;
      for (const float read : {scanned, direct, static_cast<float>(wide)}) {
        if (std::bit_cast<uint32_t>(read) != std::bit_cast<uint32_t>(value)) FAIL() << Print(value) << " gave " << read;
      }
    }
  }
}

TEST(FloatText, ReadsBackToTheSameBitsOnEveryInstructionSet) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    CheckEvery(10'007);
    CheckEvery(1 << 23);
  }
  hwy::SetSupportedTargetsForTest(0);
}

// Digits follow each text, as they may in a buffer.
TEST(FloatText, ATextIsReadOnlyIfAllOfItIsANumber) {
  std::mt19937 random(1);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (size_t trial = 0; trial < 100'000; ++trial) {
      constexpr std::string_view kOddities = ".-e+ ,]x";
      std::string buffer(96, '0');
      for (char& c : buffer)
        c = random() % 30 == 0 ? kOddities[random() % kOddities.size()] : "0123456789"[random() % 10];
      if (random() % 4 != 0) buffer[random() % 9] = '.';
      const std::string_view text(buffer.data(), random() % 28);
      if (random() % 2 == 0) buffer[text.size()] = ',';
      float expected = 0;
      float scanned = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), expected);
      const bool is_number = error == std::errc() && end == text.end();
      ASSERT_EQ(ScanFloats({&text, 1}, NumberSyntax::kFromChars, &scanned), is_number) << text;
      ASSERT_TRUE(!is_number || std::bit_cast<uint32_t>(scanned) == std::bit_cast<uint32_t>(expected)) << text;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

// Takes minutes: tensor_test --gtest_also_run_disabled_tests
TEST(FloatText, DISABLED_EveryFloatReadsBack) { CheckEvery(1); }

TEST(FloatText, IsShortAndLooksLikeAFloat) {
  EXPECT_EQ(Print(0.1F), "0.1");
  EXPECT_EQ(Print(-3), "-3.0");
  EXPECT_EQ(Print(1234567.5F), "1234567.5");
  EXPECT_EQ(Print(0.00025F), "0.00025");
  EXPECT_EQ(Print(1.5e-7F), "1.5e-07");
  EXPECT_EQ(Print(-INFINITY), "-Infinity");
}

}  // namespace
}  // namespace portent
