// Kernels over one token's values. Part of kernels.cc, which includes it once for each instruction set.

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using FloatVector = hn::Vec<Floats>;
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

HWY_INLINE void Quantize(Activations row, size_t size) {
  const hn::Rebind<int8_t, Floats> bytes;
  for (size_t first = 0; first < size; first += kGroup) {
    const float* values = row.values + first;
    QuantizedGroup& group = row.groups[first / kGroup];
    auto largest = hn::Zero(kFloats);
    for (size_t i = 0; i < kGroup; i += kLanes) largest = hn::Max(largest, hn::Abs(LoadAsFloats(values + i)));
    // The floor keeps the division finite for a group of zeros. In this order, x86 passes on the NaN of a corrupt
    // model.
    largest = hn::Max(hn::Set(kFloats, 1e-30F), hn::MaxOfLanes(kFloats, largest));
    const auto factor = hn::Div(hn::Set(kFloats, 127), largest);
    auto sums = hn::Zero(kInts);  // The first half's in the low 16 bits, and the second's above.
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroup; i += kLanes) {
      const auto rounded = hn::NearestInt(hn::Mul(LoadAsFloats(values + i), factor));
      hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, group.values + i);
      sums = sums + (i < kGroup / 2 ? rounded : hn::ShiftLeft<16>(rounded));
    }
    const int32_t both = hn::ReduceSum(kInts, sums);
    const int32_t low = static_cast<int16_t>(both);
    const int32_t high = (both - low) >> 16;
    group.scale = hn::GetLane(largest) * (1.0F / 127);
    group.scaled_sum = group.scale * static_cast<float>(low + high);
    group.offset = -128 * (low + high);
    group.half_offsets[0] = -128 * low;
    group.half_offsets[1] = -128 * high;
  }
}

// Fills and quantizes a row with what `compute(index)` gives for each vector.
template <class Compute>
HWY_INLINE void Produce(Activations out, size_t size, const Compute& compute) {
  for (size_t i = 0; i < size; i += kLanes) hn::StoreU(compute(i), kFloats, out.values + i);
  Quantize(out, size);
}

HWY_INLINE FloatVector InverseRootMeanSquare(const float* input, size_t size, float epsilon) {
  auto squares = hn::Zero(kFloats);
  for (size_t i = 0; i < size; i += kLanes) {
    squares = hn::MulAdd(LoadAsFloats(input + i), LoadAsFloats(input + i), squares);
  }
  return hn::Set(kFloats, 1 / std::sqrt(hn::ReduceSum(kFloats, squares) / static_cast<float>(size) + epsilon));
}

inline void Normalize(const float* input, const float* weights, float epsilon, size_t size, Activations out) {
  const auto scale = InverseRootMeanSquare(input, size, epsilon);
  Produce(out, size, [&](size_t i) HWY_ATTR { return LoadAsFloats(input + i) * scale * LoadAsFloats(weights + i); });
}

// SiLU(gate) * up.
inline void Gate(const float* gates, const float* ups, size_t size, Activations out) {
  Produce(out, size, [&](size_t i) HWY_ATTR {
    const auto gate = LoadAsFloats(gates + i);
    const auto decay = PowerOfTwo(gate * hn::Set(kFloats, -std::numbers::log2e_v<float>));
    return gate * LoadAsFloats(ups + i) / (hn::Set(kFloats, 1) + decay);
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

// Clamps, since an infinity in the cache would turn even a weight of zero into NaN.
inline void ToHalves(const float* input, size_t size, Half* out, size_t out_stride) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const hn::Rebind<Half, Floats> bits;
  const auto largest = hn::Set(kFloats, 65504);
  for (size_t i = 0; i < size; i += kLanes) {
    const auto clamped = hn::Clamp(LoadAsFloats(input + i), hn::Neg(largest), largest);
    Half converted[kLanes];
    hn::StoreU(hn::BitCast(bits, hn::DemoteTo(halves, clamped)), bits, out_stride == 1 ? out + i : converted);
    if (out_stride == 1) continue;
    for (size_t lane = 0; lane < kLanes; ++lane) out[(i + lane) * out_stride] = converted[lane];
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
