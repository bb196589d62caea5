#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <rapidcheck/gtest.h>

#include "features/image/blend.h"
#include "features/table/csv.h"

namespace portent {
namespace {

std::vector<Blend> RandomBlends(size_t size) {
  std::vector<Blend> blends(*rc::gen::inRange(1, 6));
  for (Blend& blend : blends) {
    blend.first = *rc::gen::inRange<size_t>(0, size);
    blend.weights.resize(*rc::gen::inRange<size_t>(1, size - blend.first + 1));
    for (int32_t& weight : blend.weights) weight = *rc::gen::resize(100, rc::gen::inRange(-50'000, 200'000));
  }
  return blends;
}

uint8_t PlainBlend(const Blend& blend, const uint8_t* bytes, size_t stride) {
  int64_t sum = 1 << (kWeightBits - 1);
  for (size_t i = 0; i < blend.weights.size(); ++i)
    sum += int64_t{blend.weights[i]} * bytes[(blend.first + i) * stride];
  return static_cast<uint8_t>(std::clamp<int64_t>(sum >> kWeightBits, 0, 255));
}

RC_GTEST_PROP(Blending, EveryInstructionSetAgreesWithPlainArithmetic, ()) {
  constexpr size_t kPixel = Picture::kPixelBytes;
  const size_t side = *rc::gen::inRange(1, 40);
  Picture picture(side, side);
  for (uint8_t& byte : picture.all()) byte = *rc::gen::resize(100, rc::gen::arbitrary<uint8_t>());
  const std::vector<Blend> blends = RandomBlends(side);
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets & -targets);
    const Picture narrow = BlendAlongRows(picture, side, blends);
    Picture flat(side, blends.size());
    for (size_t y = 0; y < blends.size(); ++y) {
      std::vector<const uint8_t*> rows(blends[y].weights.size());
      for (size_t tap = 0; tap < rows.size(); ++tap) rows[tap] = picture.Row(blends[y].first + tap);
      BlendRows(rows, blends[y].weights, {flat.Row(y), side * kPixel});
    }
    hwy::SetSupportedTargetsForTest(0);
    for (size_t made = 0; made < blends.size(); ++made) {
      for (size_t byte = 0; byte < side * kPixel; ++byte) {
        const auto [line, channel] = std::pair(byte / kPixel, byte % kPixel);
        RC_ASSERT(narrow.Row(line)[made * kPixel + channel] ==
                  PlainBlend(blends[made], picture.Row(line) + channel, kPixel));
        RC_ASSERT(flat.Row(made)[byte] == PlainBlend(blends[made], picture.Row(0) + byte, side * kPixel));
      }
    }
  }
}

TEST(CsvRecord, CountsButDoesNotKeepFieldsPastItsLimit) {
  CsvRecord record(',', 2);
  EXPECT_EQ(record.Start(R"(a,"b,""c",d,"e)"), false);
  EXPECT_EQ(record.Continue(R"(f",)"), true);
  EXPECT_EQ(record.count(), 5);
  EXPECT_TRUE(std::ranges::equal(record.Fields(), std::vector<std::string>{"a", R"(b,"c)"}));
}

}  // namespace
}  // namespace portent
