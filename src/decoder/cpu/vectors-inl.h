// Kernels over one token's values. Part of kernels.cc, which includes it once for each instruction set.

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using FloatVector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;
inline constexpr hn::Repartition<int16_t, Ints> kShorts;
inline constexpr Floats kFloats;
inline constexpr Ints kInts;
inline constexpr size_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// x86's dot product of bytes, VNNI, which takes one side unsigned.
inline constexpr bool kHasByteDotProduct = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;

template <class T>
HWY_INLINE FloatVector LoadAsFloats(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(kFloats, from);
  } else {
    return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<T, Floats>(), from));
  }
}

// 2 to the power of x, to about one part in five million. Clamping x keeps results clear of subnormal numbers, which
// are slow, and of infinity.
HWY_INLINE FloatVector PowerOfTwo(FloatVector x) {
  x = hn::Clamp(x, hn::Set(kFloats, -90), hn::Set(kFloats, 120));
  const auto shifted = x + hn::Set(kFloats, 0x1.8p23F);  // Leaves the nearest integer in the low bits.
  const auto fraction = x - (shifted - hn::Set(kFloats, 0x1.8p23F));
  auto power = hn::Set(kFloats, 0.00132647271F);
#pragma GCC unroll 5
  for (const float coefficient : {0.00967151286F, 0.0555073375F, 0.240222421F, 0.693146978F, 1.0F}) {
    power = hn::MulAdd(power, fraction, hn::Set(kFloats, coefficient));
  }
  return hn::BitCast(kFloats, hn::BitCast(kInts, power) + hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
}

// Lane i of the result combines all the lanes of vectors[i], which is far quicker than doing each by itself.
template <size_t kCount = kLanes, class Vector, class Combine>
HWY_INLINE Vector ReduceEach(const Vector* vectors, const Combine& combine) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    const Vector low = ReduceEach<kCount / 2>(vectors, combine);
    const Vector high = ReduceEach<kCount / 2>(vectors + kCount / 2, combine);
    return combine(hn::ConcatEven(hn::DFromV<Vector>(), high, low), hn::ConcatOdd(hn::DFromV<Vector>(), high, low));
  }
}

// Quantizes up to kLanes groups side by side.
class GroupQuantizer {
 public:
  [[nodiscard]] HWY_INLINE float* next_values() { return values_[count_]; }

  // Takes what is in next_values().
  HWY_INLINE void Add(QuantizedGroup* out) {
    auto largest = hn::Abs(LoadAsFloats(values_[count_]));
    for (size_t i = kLanes; i < kGroup; i += kLanes) {
      largest = hn::Max(largest, hn::Abs(LoadAsFloats(values_[count_] + i)));
    }
    largest_[count_] = largest;
    groups_[count_] = out;
    if (++count_ == kLanes) Flush();
  }

  HWY_NOINLINE void Flush() {
    IntVector sums[kLanes];  // The first half's in the low 16 bits, and the second's above.
    for (size_t g = count_; g < kLanes; ++g) {
      largest_[g] = hn::Zero(kFloats);
      sums[g] = hn::Zero(kInts);
    }
    // The floor keeps the division finite for a group of zeros. In this order, x86 passes on a corrupt model's NaN.
    const auto largest =
        hn::Max(hn::Set(kFloats, 1e-30F), ReduceEach(largest_, [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); }));
    HWY_ALIGN float factors[kLanes];
    hn::Store(hn::Set(kFloats, 127) / largest, kFloats, factors);
    const hn::Rebind<int8_t, Floats> bytes;
    for (size_t g = 0; g < count_; ++g) {
      auto sum = hn::Zero(kInts);
#pragma GCC unroll 8
      for (size_t i = 0; i < kGroup; i += kLanes) {
        const auto rounded = hn::NearestInt(LoadAsFloats(values_[g] + i) * hn::Set(kFloats, factors[g]));
        hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, groups_[g]->values + i);
        sum = sum + (i < kGroup / 2 ? rounded : hn::ShiftLeft<16>(rounded));
      }
      sums[g] = sum;
    }
    HWY_ALIGN int32_t both[kLanes];
    HWY_ALIGN float scales[kLanes];
    hn::Store(ReduceEach(sums, [](auto a, auto b) HWY_ATTR { return a + b; }), kInts, both);
    hn::Store(largest * hn::Set(kFloats, 1.0F / 127), kFloats, scales);
    for (size_t g = 0; g < count_; ++g) {
      const int32_t low = static_cast<int16_t>(both[g]);
      const int32_t high = (both[g] - low) >> 16;
      QuantizedGroup& group = *groups_[g];
      group.scale = scales[g];
      group.scaled_sum = scales[g] * static_cast<float>(low + high);
      group.offset = -128 * (low + high);
      group.half_offsets[0] = -128 * low;
      group.half_offsets[1] = -128 * high;
    }
    count_ = 0;
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }

 private:
  HWY_ALIGN float values_[kLanes][kGroup];
  FloatVector largest_[kLanes];
  QuantizedGroup* groups_[kLanes];
  size_t count_ = 0;
};

// Fills the first `size` columns of some rows with what compute(row, column) gives for each vector.
template <class Compute>
HWY_INLINE void Produce(Activations out, size_t rows, size_t size, const Compute& compute) {
  GroupQuantizer quantizer;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = 0; column < size; column += kGroup) {
      const Activations group = out.At(row, column);
      float* values = quantizer.next_values();
#pragma GCC unroll 8
      for (size_t i = 0; i < kGroup; i += kLanes) hn::Store(compute(row, column + i), kFloats, values + i);
      if (out.has_values) std::memcpy(group.values, values, kGroup * sizeof(float));
      quantizer.Add(group.groups);
    }
  }
  if (!quantizer.empty()) quantizer.Flush();
}

HWY_INLINE float SumOfSquares(const float* input, size_t size) {
  FloatVector sums[] = {hn::Zero(kFloats), hn::Zero(kFloats)};
  for (size_t i = 0; i < size; i += 2 * kLanes) {
    sums[0] = hn::MulAdd(LoadAsFloats(input + i), LoadAsFloats(input + i), sums[0]);
    sums[1] = hn::MulAdd(LoadAsFloats(input + i + kLanes), LoadAsFloats(input + i + kLanes), sums[1]);
  }
  return hn::ReduceSum(kFloats, sums[0] + sums[1]);
}

HWY_INLINE FloatVector InverseRootMeanSquare(const float* input, size_t size, float epsilon) {
  return hn::Set(kFloats, 1 / std::sqrt(SumOfSquares(input, size) / static_cast<float>(size) + epsilon));
}

inline void Normalize(const float* input, const float* weights, float epsilon, size_t size, Activations out) {
  const auto scale = InverseRootMeanSquare(input, size, epsilon);
  Produce(out, 1, size, [&](size_t /*row*/, size_t i) HWY_ATTR {
    return LoadAsFloats(input + i) * scale * LoadAsFloats(weights + i);
  });
}

// SiLU(gate) * up.
inline void Gate(const float* gates_and_ups, size_t tokens, Activations out) {
  Produce(out, tokens, kGroup, [&](size_t token, size_t i) HWY_ATTR {
    const float* gates = gates_and_ups + token * 2 * kGroup;
    const auto gate = LoadAsFloats(gates + i);
    const auto decay = PowerOfTwo(gate * hn::Set(kFloats, -std::numbers::log2e_v<float>));
    return gate * LoadAsFloats(gates + kGroup + i) / (hn::Set(kFloats, 1) + decay);
  });
}

inline void FinishHead(float* head, size_t size, const HeadSteps& steps, const float* turns) {
  const auto at = [&](size_t i) HWY_ATTR { return LoadAsFloats(head + i); };
  if (steps.bias != nullptr) {
    for (size_t i = 0; i < size; i += kLanes) hn::StoreU(at(i) + LoadAsFloats(steps.bias + i), kFloats, head + i);
  }
  if (steps.norm != nullptr) {
    const auto scale = InverseRootMeanSquare(head, size, steps.norm_epsilon);
    for (size_t i = 0; i < size; i += kLanes) {
      hn::StoreU(at(i) * scale * LoadAsFloats(steps.norm + i), kFloats, head + i);
    }
  }
  const auto turn = [&](size_t i, FloatVector own, FloatVector partner) HWY_ATTR {
    const auto turned = hn::MulAdd(own, LoadAsFloats(turns + i), partner * LoadAsFloats(turns + size + i));
    hn::StoreU(turned * hn::Set(kFloats, steps.scale), kFloats, head + i);
  };
  if (steps.rotation == HeadSteps::Pairs::kNeighbours) {
    for (size_t i = 0; i < size; i += kLanes) turn(i, at(i), hn::Reverse2(kFloats, at(i)));
  } else if (steps.rotation == HeadSteps::Pairs::kHalves) {
    for (size_t i = 0; i < size / 2; i += kLanes) {
      const auto first = at(i);
      turn(i, first, at(size / 2 + i));
      turn(size / 2 + i, at(size / 2 + i), first);
    }
  }
}

HWY_INLINE float Largest(const float* values, size_t size) {
  auto largest = hn::Set(kFloats, -kInfinity);
  size_t i = 0;
  for (; i + kLanes <= size; i += kLanes) largest = hn::Max(largest, LoadAsFloats(values + i));
  return hn::ReduceMax(kFloats, hn::Max(largest, hn::LoadNOr(largest, kFloats, values + i, size - i)));
}

inline size_t FindLargest(std::span<const float> values) {
  const size_t index = hn::Find(kFloats, Largest(values.data(), values.size()), values.data(), values.size());
  return index < values.size() ? index : 0;
}
