// Kernels for quantized matrices, laid out as weight_format.h says. Part of kernels.cc.

inline constexpr size_t kRunBytes = 4 * kPanelRows;

inline constexpr hn::Repartition<int8_t, Ints> kSignedBytes;
inline constexpr hn::Repartition<uint8_t, Ints> kUnsignedBytes;

// Walks a panel a group at a time. `v` picks one of its vectors of rows.
template <size_t kFormatIndex>
struct PanelReader {
  static constexpr WeightFormat kFormat = kWeightFormats[kFormatIndex];
  static constexpr int kBias = kFormat.bits == 8 && kHasByteDotProduct ? 128 : kFormat.bias;
  static constexpr size_t kParts = kFormat.splits_group ? 2 : 1;  // Of a group, each with its own scale.
  static constexpr size_t kGroupBytes = kPanelRows * (kFormat.value_bytes() + kFormat.scale_bytes());

  HWY_INLINE void Begin(size_t index) {
    if (index > 0) group += kGroupBytes;
    if (kFormat.has_super_scales && index % kSuperGroups == 0) {
      super_scales = std::exchange(group, group + kPanelRows * kFormat.super_bytes());
    }
  }

  // Four values for each row, one in each byte.
  [[nodiscard]] HWY_INLINE IntVector Values(size_t run, size_t v) const {
    // The bits from `from` on in each byte of a stored run, moved to `to`.
    const auto field = [&](size_t stored_run, size_t from, size_t bits, size_t to) HWY_ATTR {
      const IntVector stored =
          hn::Load(kInts, reinterpret_cast<const int32_t*>(group + stored_run * kRunBytes) + v * kLanes);
      const IntVector moved = from > to ? hn::ShiftRightSame(stored, static_cast<int>(from - to))
                                        : hn::ShiftLeftSame(stored, static_cast<int>(to - from));
      return moved & hn::Set(kInts, static_cast<int32_t>(0x0101'0101U * ((1U << bits) - 1) << to));
    };
    if constexpr (kFormat.bits == 8) return field(run, 0, 8, 0);
    constexpr size_t kHighBits = kFormat.bits - 4;
    const IntVector low = field(run / 2, run % 2 * 4, 4, 0);
    return kHighBits == 0 ? low : low | field(4 + run * kHighBits / 8, run * kHighBits % 8, kHighBits, 4);
  }

  // The first scale or the second.
  [[nodiscard]] HWY_INLINE FloatVector Scales(size_t which, size_t v) const {
    const auto halves = [&](const std::byte* from, size_t index) HWY_ATTR {
      return LoadAsFloats(reinterpret_cast<const hwy::float16_t*>(from) + index * kPanelRows + v * kLanes);
    };
    const std::byte* scales = group + kPanelRows * kFormat.value_bytes();
    if constexpr (!kFormat.has_super_scales) return halves(scales, which);
    const auto bytes = hn::LoadU(hn::Rebind<int8_t, Ints>(),
                                 reinterpret_cast<const int8_t*>(scales) + which * kPanelRows + v * kLanes);
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, bytes)) * halves(super_scales, kFormat.has_minimum ? which : 0);
  }

  const std::byte* group;
  const std::byte* super_scales = nullptr;
};

// In each lane, the sum of products of four values with the same four inputs, over up to kRuns runs.
template <size_t kBits>
struct DotProduct {
  // Older x86 multiplies bytes into 16-bit pairs. An input is at most 127 either way, so this many runs can't overflow.
  static constexpr bool kInShorts = HWY_ARCH_X86 && !kHasByteDotProduct;
  static constexpr size_t kRuns = kInShorts ? 32767 / (2 * 127 * (kBits == 8 ? 128 : (1 << kBits) - 1)) : kGroupRuns;

  HWY_INLINE void Add(IntVector values, const int8_t* inputs, size_t run, bool is_last) {
    auto x = hn::BitCast(kSignedBytes, SpreadWord(inputs + 4 * run));
    auto w = hn::BitCast(kSignedBytes, values);
    if constexpr (kHasByteDotProduct) {
      sum = hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(kUnsignedBytes, w), x, sum);
    } else if constexpr (kInShorts) {
      if constexpr (kBits == 8) {  // One side must be unsigned, so the weight's sign moves to the input.
        x = hn::IfNegativeThenNegOrUndefIfZero(w, x);
        w = hn::Abs(w);
      }
      const auto products = hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(kUnsignedBytes, w), x);
      pairs = run % kRuns == 0 ? products : pairs + products;
      if (is_last || (run + 1) % kRuns == 0) sum = sum + hn::WidenMulPairwiseAdd(kInts, pairs, hn::Set(kShorts, 1));
    } else {
      sum = hn::SumOfMulQuadAccumulate(kInts, w, x, sum);
    }
  }

  IntVector sum;
  hn::Vec<decltype(kShorts)> pairs;
};

// Adds one part of a group to the sums. `input(r)` is the group of the tile's token r.
template <size_t kPart, class Reader, size_t kRows, class Input>
HWY_INLINE void AddPart(const Reader& panel, const Input& input, Sums<kRows>& sums) {
  constexpr size_t kRuns = kGroupRuns / Reader::kParts;
  DotProduct<Reader::kFormat.bits> dots[kRows][kPanelVectors];
  sums.Each([&](size_t r, size_t v) HWY_ATTR {
    dots[r][v].sum = hn::Zero(kInts);
    if constexpr (Reader::kBias != 0) {
      constexpr int kShift = 7 - std::countr_zero(unsigned{Reader::kBias});
      dots[r][v].sum =
          hn::ShiftRight<kShift>(hn::Set(kInts, Reader::kParts == 1 ? input(r).offset : input(r).half_offsets[kPart]));
    }
  });
#pragma GCC unroll 8
  for (size_t run = kPart * kRuns; run < (kPart + 1) * kRuns; ++run) {
    sums.Each([&](size_t r, size_t v)
                  HWY_ATTR { dots[r][v].Add(panel.Values(run, v), input(r).values, run, (run + 1) % kRuns == 0); });
  }
  sums.Each([&](size_t r, size_t v) HWY_ATTR {
    FloatVector& sum = sums.at[r][v];
    sum = hn::MulAdd(hn::ConvertTo(kFloats, dots[r][v].sum), panel.Scales(kPart, v) * hn::Set(kFloats, input(r).scale),
                     sum);
    if constexpr (Reader::kFormat.has_minimum) {
      sum = hn::NegMulAdd(panel.Scales(1, v), hn::Set(kFloats, input(r).scaled_sum), sum);
    }
  });
}

template <size_t kFormatIndex, size_t kRows>
HWY_INLINE void AddQuantizedProducts(const std::byte* data, Activations inputs, Sums<kRows>& sums, Ahead& ahead) {
  using Reader = PanelReader<kFormatIndex>;
  Reader panel{data};
  for (size_t g = 0; g < inputs.columns / kGroup; ++g) {
    panel.Begin(g);
    ahead.Step();
    const auto input = [&](size_t r) -> const QuantizedGroup& {
      return inputs.groups[r * (inputs.columns / kGroup) + g];
    };
    AddPart<0>(panel, input, sums);
    if constexpr (Reader::kParts == 2) AddPart<1>(panel, input, sums);
  }
}

template <size_t kFormatIndex>
void ReadQuantizedRow(const std::byte* data, size_t lane, size_t columns, float* out) {
  using Reader = PanelReader<kFormatIndex>;
  Reader panel{data};
  const auto scale = [&](size_t which)
                         HWY_ATTR { return hn::ExtractLane(panel.Scales(which, lane / kLanes), lane % kLanes); };
  for (size_t g = 0; g < columns / kGroup; ++g) {
    panel.Begin(g);
    const float minimum = Reader::kFormat.has_minimum ? scale(1) : 0;
    for (size_t run = 0; run < kGroupRuns; ++run) {
      using Value = std::conditional_t<Reader::kFormat.bits == 8 && Reader::kBias == 0, int8_t, uint8_t>;
      const auto values =
          std::bit_cast<std::array<Value, 4>>(hn::ExtractLane(panel.Values(run, lane / kLanes), lane % kLanes));
      const float factor = scale(run * Reader::kParts / kGroupRuns);
      for (const Value value : values) *out++ = factor * static_cast<float>(value - Reader::kBias) - minimum;
    }
  }
}
