// Attention kernels. Part of kernels.cc, which includes it once for each instruction set.

// Turns the first `visible` scores into weights, zeroes the rest up to `width`, and notes their maximum and sum.
HWY_INLINE void Weigh(float* scores, size_t visible, size_t width, float* notes) {
  const float largest = Largest(scores, visible);
  auto sum = hn::Zero(kFloats);
  for (size_t i = 0; i < width; i += kLanes) {
    auto weights = PowerOfTwo(LoadAsFloats(scores + i) - hn::Set(kFloats, largest));
    if (i + kLanes > visible) weights = hn::IfThenElseZero(hn::FirstN(kFloats, std::max(visible, i) - i), weights);
    hn::StoreU(weights, kFloats, scores + i);
    sum = hn::Add(sum, weights);
  }
  notes[kPartialMax] = largest;
  notes[kPartialSum] = hn::ReduceSum(kFloats, sum);
}

inline void Attend(const SpanAttention& span) {
  const size_t size = span.head_size;
  const size_t partial_size = PartialSize(size);
  const auto halves = [](const Half* bits) { return reinterpret_cast<const hwy::float16_t*>(bits); };
  HWY_ALIGN float scores[kFloatTileRows * kSpanTokens];

  for (size_t first = 0; first < span.visible.size(); first += kFloatTileRows) {
    const auto visible = span.visible.subspan(first, std::min(kFloatTileRows, span.visible.size() - first));
    const size_t rows = visible.size();
    const size_t tokens = std::ranges::max(visible);
    float* partials = span.partials + first * partial_size;

    // All the keys are read, then all the values. Each block's part is fetched while the one before it is in use.
    const size_t blocks = (tokens + kBlockTokens - 1) / kBlockTokens;
    const auto part = [&](size_t index) {
      return halves(index < 2 * blocks ? span.blocks[index % blocks] + index / blocks * size * kBlockTokens
                                       : span.next);
    };
    const auto after = [&](size_t index) { return first == 0 ? part(index + 1) : nullptr; };

    for (size_t block = 0; block < blocks; ++block) {
      MultiplyFloats({span.queries + first * size, size}, rows, Strided{part(block), kBlockTokens}, size, kBlockTokens,
                     {scores + block * kBlockTokens, kSpanTokens}, after(block));
    }
    for (size_t row = 0; row < rows; ++row) {
      Weigh(scores + row * kSpanTokens, visible[row], tokens, partials + row * partial_size + size);
    }
    for (size_t block = 0; block < blocks; ++block) {
      const size_t token = block * kBlockTokens;
      MultiplyFloats({scores + token, kSpanTokens}, rows, Strided{part(blocks + block), size},
                     std::min(kBlockTokens, tokens - token), size, {partials, partial_size, token > 0},
                     after(blocks + block));
    }
  }
}

inline void FoldAttention(const float* partial, size_t size, float* total) {
  const float rise = partial[size + kPartialMax] - total[size + kPartialMax];
  const float shrink = std::exp2(-std::abs(rise));
  const float old_share = rise > 0 ? shrink : 1;
  const float new_share = rise > 0 ? 1 : shrink;
  for (size_t i = 0; i < size; i += kLanes) {
    const auto kept = hn::Mul(LoadAsFloats(total + i), hn::Set(kFloats, old_share));
    hn::StoreU(hn::MulAdd(LoadAsFloats(partial + i), hn::Set(kFloats, new_share), kept), kFloats, total + i);
  }
  total[size + kPartialSum] = total[size + kPartialSum] * old_share + partial[size + kPartialSum] * new_share;
  if (rise > 0) total[size + kPartialMax] = partial[size + kPartialMax];
}

inline void FinishAttention(const float* partial, size_t size, Activations out) {
  const auto scale = hn::Set(kFloats, 1 / partial[size + kPartialSum]);
  Produce(out, size, [&](size_t i) HWY_ATTR { return hn::Mul(LoadAsFloats(partial + i), scale); });
}
