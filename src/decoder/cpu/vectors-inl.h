// Kernels over one token's values. Part of kernels.cc, which includes it once for each instruction set.

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using FloatVector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr Ints kInts;
inline constexpr size_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// x86's dot product of bytes takes one side unsigned, so there weights are stored with 128 added.
inline constexpr bool kUnsignedWeights = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;

template <class T>
HWY_INLINE FloatVector LoadAsFloats(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(kFloats, from);
  } else {
    return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<T, Floats>(), from));
  }
}

HWY_INLINE void Quantize(Activations row, size_t size) {
  const hn::Rebind<int8_t, Floats> bytes;
  for (size_t first = 0; first < size; first += kGroup) {
    const float* values = row.values + first;
    QuantizedGroup& group = row.groups[first / kGroup];
    auto largest = hn::Zero(kFloats);
    for (size_t i = 0; i < kGroup; i += kLanes) largest = hn::Max(largest, hn::Abs(LoadAsFloats(values + i)));
    // The floor keeps the division finite for a group of zeros.
    largest = hn::Max(hn::MaxOfLanes(kFloats, largest), hn::Set(kFloats, 1e-30F));
    const auto factor = hn::Div(hn::Set(kFloats, 127), largest);
    auto sum = hn::Zero(kInts);
    for (size_t i = 0; i < kGroup; i += kLanes) {
      const auto rounded = hn::NearestInt(hn::Mul(LoadAsFloats(values + i), factor));
      hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, group.values + i);
      sum = hn::Add(sum, rounded);
    }
    group.scale = hn::GetLane(largest) * (1.0F / 127);
    group.offset = kUnsignedWeights ? hn::ReduceSum(kInts, hn::Neg(hn::ShiftLeft<7>(sum))) : 0;
  }
}

// Fills and quantizes a row with what `compute(index)` gives for each vector.
template <class Compute>
HWY_INLINE void Produce(Activations out, size_t size, const Compute& compute) {
  for (size_t i = 0; i < size; i += kLanes) hn::StoreU(compute(i), kFloats, out.values + i);
  Quantize(out, size);
}

inline void Normalize(const float* input, const float* weights, float epsilon, size_t size, Activations out) {
  auto squares = hn::Zero(kFloats);
  for (size_t i = 0; i < size; i += kLanes) {
    squares = hn::MulAdd(LoadAsFloats(input + i), LoadAsFloats(input + i), squares);
  }
  const float mean = hn::ReduceSum(kFloats, squares) / static_cast<float>(size);
  const auto scale = hn::Set(kFloats, 1 / std::sqrt(mean + epsilon));
  Produce(out, size, [&](size_t i) HWY_ATTR {
    return hn::Mul(hn::Mul(LoadAsFloats(input + i), scale), LoadAsFloats(weights + i));
  });
}

// SiLU(gate) * up.
inline void Gate(const float* gates, const float* ups, size_t size, Activations out) {
  Produce(out, size, [&](size_t i) HWY_ATTR {
    const auto gate = LoadAsFloats(gates + i);
    const auto decay = hn::Exp(kFloats, hn::Min(hn::Neg(gate), hn::Set(kFloats, 80)));
    return hn::Div(hn::Mul(gate, LoadAsFloats(ups + i)), hn::Add(hn::Set(kFloats, 1), decay));
  });
}

inline void Rotate(float* head, const float* turns, float scale, size_t size) {
  for (size_t i = 0; i < size; i += kLanes) {
    const auto values = hn::Mul(LoadAsFloats(head + i), hn::Set(kFloats, scale));
    const auto across = hn::Mul(hn::Reverse2(kFloats, values), LoadAsFloats(turns + size + i));
    hn::StoreU(hn::MulAdd(values, LoadAsFloats(turns + i), across), kFloats, head + i);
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
