// Attention kernels. Part of kernels.cc.
//
// Queries, keys, values and attention's weights are 16-bit integers, each vector with a scale. They are as precise as
// halves, x86 multiplies them twice as fast, and these bounds keep every sum inside 32 bits.
inline constexpr float kKeyLength = 32'000;  // Of a query or a key, so their product is at most its square.
inline constexpr float kLargestValue = 2047;
inline constexpr float kLog2LargestWeight = 13.9998F;
static_assert(kBlockTokens * kLargestValue * (1 << 14) < 0x1p31);

inline constexpr size_t kAttentionTileRows = kManyRegisters ? 6 : 5;
inline constexpr size_t kAttentionTileVectors = kManyRegisters ? 4 : 2;

// The parts of a HeadBlock. Two numbers that are multiplied and added together share a word.
struct BlockParts {
  explicit BlockParts(HeadBlock block)
      : key_scales(reinterpret_cast<float*>(block.keys)),
        value_log2_scales(key_scales + kBlockTokens),
        value_inverse_scales(value_log2_scales + kBlockTokens),
        keys(reinterpret_cast<int32_t*>(value_inverse_scales + kBlockTokens)),
        values(reinterpret_cast<int32_t*>(block.values)) {}

  float* key_scales;
  float* value_log2_scales;
  float* value_inverse_scales;
  int32_t* keys;    // [size / 2][token]
  int32_t* values;  // [token / 2][size]
};

inline void EncodeQuery(float* head, size_t size) {
  const float factor = kKeyLength / std::sqrt(SumOfSquares(head, size) + 1e-30F);
  const auto rounded = [&](size_t i)
                           HWY_ATTR { return hn::NearestInt(LoadAsFloats(head + i) * hn::Set(kFloats, factor)); };
  for (size_t i = 0; i < size; i += 2 * kLanes) {
    hn::StoreU(hn::BitCast(kFloats, hn::OrderedDemote2To(kShorts, rounded(i), rounded(i + kLanes))), kFloats,
               head + i / 2);
  }
  head[size / 2] = 1 / factor;
}

inline void CacheKey(float* head, size_t size, HeadBlock block, size_t slot) {
  const BlockParts parts(block);
  EncodeQuery(head, size);
  for (size_t pair = 0; pair < size / 2; ++pair) {
    parts.keys[pair * kBlockTokens + slot] = std::bit_cast<int32_t>(head[pair]);
  }
  parts.key_scales[slot] = head[size / 2];
}

inline void CacheValue(const float* head, size_t size, HeadBlock block, size_t slot) {
  const BlockParts parts(block);
  auto largest = hn::Set(kFloats, 1e-6F);
  for (size_t i = 0; i < size; i += kLanes) largest = hn::Max(largest, hn::Abs(LoadAsFloats(head + i)));
  const float factor = kLargestValue / hn::ReduceMax(kFloats, largest);
  parts.value_inverse_scales[slot] = factor;
  parts.value_log2_scales[slot] = -std::log2(factor);

  int32_t* pairs = parts.values + slot / 2 * size;
  const int shift = slot % 2 == 0 ? 0 : 16;
  for (size_t i = 0; i < size; i += kLanes) {
    const auto rounded = hn::NearestInt(LoadAsFloats(head + i) * hn::Set(kFloats, factor));
    const auto own_half = hn::ShiftLeftSame(hn::Set(kInts, 0xFFFF), shift);
    hn::StoreU(hn::BitwiseIfThenElse(own_half, hn::ShiftLeftSame(rounded, shift), hn::LoadU(kInts, pairs + i)), kInts,
               pairs + i);
  }
}

inline void PrefetchSlot(HeadBlock block, size_t size, size_t slot, bool keys) {
  const BlockParts parts(block);
  if (keys) {
    hwy::Prefetch(parts.key_scales + slot);
    for (size_t pair = 0; pair < size / 2; ++pair) hwy::Prefetch(parts.keys + pair * kBlockTokens + slot);
  } else {
    hwy::Prefetch(parts.value_log2_scales + slot);
    hwy::Prefetch(parts.value_inverse_scales + slot);
    Ahead{reinterpret_cast<const std::byte*>(parts.values + slot / 2 * size), size * sizeof(int32_t)}.Step();
  }
}

// left[kRows][depth] * right[depth][width], in words. Calls finish(row, column, products) for each vector of it.
template <size_t kRows, size_t kVectors, class Finish>
HWY_INLINE void MultiplyPairs(const std::byte* left, size_t left_stride, const int32_t* right, size_t depth,
                              size_t width, const std::byte* upcoming, const Finish& finish) {
  for (size_t column = 0; column < width; column += kVectors * kLanes) {
    IntVector sums[kRows][kVectors];
    ForEachCell<kRows, kVectors>([&](size_t r, size_t v) HWY_ATTR { sums[r][v] = hn::Zero(kInts); });
    for (size_t k = 0; k < depth; ++k) {
      if (upcoming != nullptr) {
        Ahead{upcoming + (column * depth + k * kVectors * kLanes) * sizeof *right, kVectors * kLanes * sizeof *right}
            .Step();
      }
      ForEachCell<kRows, kVectors>([&](size_t r, size_t v) HWY_ATTR {
        const auto a = hn::BitCast(kShorts, SpreadWord(left + r * left_stride + k * sizeof *right));
        const auto b = hn::BitCast(kShorts, hn::LoadU(kInts, right + k * width + column + v * kLanes));
        sums[r][v] = kHasByteDotProduct ? hn::SatWidenMulPairwiseAccumulate(kInts, a, b, sums[r][v])
                                        : sums[r][v] + hn::WidenMulPairwiseAdd(kInts, a, b);
      });
    }
    ForEachCell<kRows, kVectors>([&](size_t r, size_t v)
                                     HWY_ATTR { finish(r, column + v * kLanes, hn::ConvertTo(kFloats, sums[r][v])); });
  }
}

// Some rows of a span's attention. All the keys are read, and then all the values; the first tile fetches each block's
// part while it uses the one before.
template <size_t kRows>
class AttentionTile {
 public:
  AttentionTile(const SpanAttention& span, size_t first)
      : span_(span),
        size_(span.head_size),
        visible_(span.visible.subspan(first, kRows)),
        tokens_(std::ranges::max(visible_)),
        blocks_((tokens_ + kBlockTokens - 1) / kBlockTokens),
        queries_(span.queries + first * size_),
        partials_(span.partials + first * PartialSize(size_)),
        is_first_(first == 0) {}

  HWY_NOINLINE HWY_FLATTEN void Run() {
    for (size_t block = 0; block < blocks_; ++block) Score(block);
    for (size_t row = 0; row < kRows; ++row) Partial(row)[size_ + kPartialMax] = Largest(scores_[row], visible_[row]);
    for (size_t row = 0; row < kRows; ++row) Weigh(row);
    for (size_t block = 0; block < blocks_; ++block) {
      size_ % (kAttentionTileVectors * kLanes) == 0 ? Mix<kAttentionTileVectors>(block) : Mix<kPanelVectors>(block);
    }
  }

 private:
  [[nodiscard]] BlockParts Parts(size_t block) const { return BlockParts(span_.blocks[block]); }
  [[nodiscard]] float* Partial(size_t row) const { return partials_ + row * PartialSize(size_); }

  [[nodiscard]] const std::byte* Upcoming(size_t block, bool from_keys) const {
    if (!is_first_) return nullptr;
    const bool is_last = block + 1 == blocks_;
    return from_keys != is_last ? (is_last ? span_.next : span_.blocks[block + 1]).keys
                                : span_.blocks[is_last ? 0 : block + 1].values;
  }

  // The value's scale goes into the score, so that a weight is precise in proportion to what it contributes.
  HWY_INLINE void Score(size_t block) {
    const BlockParts parts = Parts(block);
    MultiplyPairs<kRows, kAttentionTileVectors>(
        reinterpret_cast<const std::byte*>(queries_), size_ * sizeof(float), parts.keys, size_ / 2, kBlockTokens,
        Upcoming(block, /*from_keys=*/true), [&](size_t row, size_t token, FloatVector products) HWY_ATTR {
          const auto score = hn::MulAdd(products * LoadAsFloats(parts.key_scales + token),
                                        hn::Set(kFloats, queries_[row * size_ + size_ / 2]),
                                        LoadAsFloats(parts.value_log2_scales + token));
          hn::Store(score, kFloats, &scores_[row][block * kBlockTokens + token]);
        });
  }

  HWY_INLINE void Weigh(size_t row) {
    const auto largest = hn::Set(kFloats, Partial(row)[size_ + kPartialMax]);
    const size_t visible = visible_[row];
    auto sum = hn::Zero(kFloats);
    const auto weigh = [&](size_t token, bool is_edge) HWY_ATTR {
      auto weights = PowerOfTwo(LoadAsFloats(&scores_[row][token]) - largest + hn::Set(kFloats, kLog2LargestWeight));
      auto inverse_scales = LoadAsFloats(Parts(token / kBlockTokens).value_inverse_scales + token % kBlockTokens);
      if (is_edge) {
        const auto seen = hn::FirstN(kFloats, std::max(visible, token) - token);
        weights = hn::IfThenElseZero(seen, weights);
        inverse_scales = hn::IfThenElseZero(seen, inverse_scales);
      }
      sum = hn::MulAdd(weights, inverse_scales, sum);
      return hn::NearestInt(weights);
    };
    const auto weigh_two = [&](size_t token, bool is_edge) HWY_ATTR {
      const auto first = weigh(token, is_edge);
      hn::Store(hn::OrderedDemote2To(kShorts, first, weigh(token + kLanes, is_edge)), kShorts, &weights_[row][token]);
    };
    size_t token = 0;
    for (; token + 2 * kLanes <= visible; token += 2 * kLanes) weigh_two(token, /*is_edge=*/false);
    for (; token < tokens_; token += 2 * kLanes) weigh_two(token, /*is_edge=*/true);
    Partial(row)[size_ + kPartialSum] = hn::ReduceSum(kFloats, sum);
  }

  template <size_t kVectors>
  HWY_INLINE void Mix(size_t block) {
    const size_t pairs = (std::min(kBlockTokens, tokens_ - block * kBlockTokens) + 1) / 2;
    MultiplyPairs<kRows, kVectors>(
        reinterpret_cast<const std::byte*>(&weights_[0][block * kBlockTokens]), sizeof weights_[0], Parts(block).values,
        pairs, size_, Upcoming(block, /*from_keys=*/false),
        [&, partials = partials_, stride = PartialSize(size_)](size_t row, size_t column, FloatVector products)
            HWY_ATTR {
              float* total = partials + row * stride + column;
              hn::StoreU(block == 0 ? products : LoadAsFloats(total) + products, kFloats, total);
            });
  }

  const SpanAttention& span_;
  const size_t size_;
  const std::span<const size_t> visible_;
  const size_t tokens_;
  const size_t blocks_;
  const float* const queries_;
  float* const partials_;
  const bool is_first_;
  HWY_ALIGN float scores_[kRows][kSpanTokens];
  HWY_ALIGN int16_t weights_[kRows][kSpanTokens];
};

inline void Attend(const SpanAttention& span) {
  ForEachTile<kAttentionTileRows>(
      0, span.visible.size(), [&]<size_t kRows>(size_t first) HWY_ATTR { AttentionTile<kRows>(span, first).Run(); });
}

inline void FoldAttention(const float* partial, size_t rows, size_t size, float* total) {
  for (; rows > 0; --rows, partial += PartialSize(size), total += PartialSize(size)) {
    const float largest = std::max(partial[size + kPartialMax], total[size + kPartialMax]);
    const auto old_share = PowerOfTwo(hn::Set(kFloats, total[size + kPartialMax] - largest));
    const auto new_share = PowerOfTwo(hn::Set(kFloats, partial[size + kPartialMax] - largest));
    for (size_t i = 0; i < size; i += kLanes) {
      hn::StoreU(hn::MulAdd(LoadAsFloats(partial + i), new_share, LoadAsFloats(total + i) * old_share), kFloats,
                 total + i);
    }
    total[size + kPartialSum] =
        total[size + kPartialSum] * hn::GetLane(old_share) + partial[size + kPartialSum] * hn::GetLane(new_share);
    total[size + kPartialMax] = largest;
  }
}

inline void FinishAttention(const float* partials, size_t heads, size_t size, Activations out) {
  out.columns = size;  // The heads lie side by side.
  Produce(out, heads, size, [&](size_t head, size_t i) HWY_ATTR {
    const float* partial = partials + head * PartialSize(size);
    return LoadAsFloats(partial + i) * hn::Set(kFloats, 1 / partial[size + kPartialSum]);
  });
}
