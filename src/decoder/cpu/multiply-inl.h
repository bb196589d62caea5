// Matrix kernels. Part of kernels.cc, which includes it once for each instruction set.
//
// A matrix is cut into panels of two vectors' worth of rows, each row in a lane of its own, so no sum ever crosses
// lanes. A float panel holds column after column. A quantized panel holds group after group of columns: eight runs
// of four bytes for each row, then a scale for each row.

inline constexpr size_t kPanelVectors = 2;
inline constexpr size_t kPanelRows = kPanelVectors * kLanes;
inline constexpr size_t kPanelGroupBytes = kPanelRows * GroupBytes(WeightType::kQ8);

// Tiles as large as the registers allow.
inline constexpr bool kManyRegisters = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3;
inline constexpr size_t kFloatTileRows = 6;
inline constexpr size_t kFloatTileVectors = kManyRegisters ? 4 : 2;
inline constexpr size_t kQuantizedTileRows = kManyRegisters ? 6 : 3;

// The hardware's own prefetching starts afresh at every small page, and doesn't run far enough ahead.
inline constexpr size_t kPrefetchBytes = 4096;

// Covers `count` rows with tiles of kMost, and a smaller one for the rest: calls tile.operator()<size>(first).
template <size_t kMost, class Tile>
HWY_INLINE void ForEachTile(size_t first, size_t count, const Tile& tile) {
  for (; count >= kMost; first += kMost, count -= kMost) tile.template operator()<kMost>(first);
  if constexpr (kMost > 1) {
    if (count > 0) ForEachTile<kMost - 1>(first, count, tile);
  }
}

// A tile's sums, kept in registers.
template <size_t kRows, size_t kVectors>
struct Sums {
  template <class Visit>
  HWY_INLINE static void Each(const Visit& visit) {
#pragma GCC unroll 32
    for (size_t i = 0; i < kRows * kVectors; ++i) visit(i / kVectors, i % kVectors);
  }

  HWY_INLINE void Start(Outputs out) {
    Each([&](size_t r, size_t v) HWY_ATTR {
      at[r][v] = out.add ? LoadAsFloats(out.values + r * out.stride + v * kLanes) : hn::Zero(kFloats);
    });
  }

  HWY_INLINE void Store(Outputs out) const {
    Each([&](size_t r, size_t v) HWY_ATTR { hn::StoreU(at[r][v], kFloats, out.values + r * out.stride + v * kLanes); });
  }

  FloatVector at[kRows][kVectors];
};

template <class T>
struct Strided {
  const T* values;
  size_t stride;
};

template <size_t kRows, size_t kVectors, class T>
HWY_NOINLINE void MultiplyFloatTile(Strided<float> left, Strided<T> right, size_t depth, Outputs out) {
  Sums<kRows, kVectors> sums;
  sums.Start(out);
  for (size_t k = 0; k < depth; ++k) {
    const T* column = right.values + k * right.stride;
    for (size_t line = 0; line < kVectors * kLanes * sizeof(T); line += 64) {
      hwy::Prefetch(reinterpret_cast<const std::byte*>(column) + kPrefetchBytes + line);
    }
    sums.Each([&](size_t r, size_t v) HWY_ATTR {
      const auto factor = hn::Set(kFloats, left.values[r * left.stride + k]);
      sums.at[r][v] = hn::MulAdd(factor, LoadAsFloats(column + v * kLanes), sums.at[r][v]);
    });
  }
  sums.Store(out);
}

// out[rows][width] = left[rows][depth] * right[depth][width], for a width that is a multiple of kPanelRows.
template <class T>
HWY_INLINE void MultiplyFloats(Strided<float> left, size_t rows, Strided<T> right, size_t depth, size_t width,
                               Outputs out) {
  for (size_t column = 0; column < width;) {
    const bool wide = width - column >= kFloatTileVectors * kLanes;
    ForEachTile<kFloatTileRows>(0, rows, [&]<size_t kRows>(size_t row) HWY_ATTR {
      const auto tile =
          wide ? MultiplyFloatTile<kRows, kFloatTileVectors, T> : MultiplyFloatTile<kRows, kPanelVectors, T>;
      tile({left.values + row * left.stride, left.stride}, {right.values + column, right.stride}, depth,
           {out.values + row * out.stride + column, out.stride, out.add});
    });
    column += wide ? kFloatTileVectors * kLanes : kPanelRows;
  }
}

// Adds to each lane the product of its four weights with the same four inputs.
HWY_INLINE hn::Vec<Ints> AddProducts(const std::byte* weights, const int8_t* inputs, hn::Vec<Ints> sum) {
  const hn::Repartition<int8_t, Ints> signed_bytes;
  [[maybe_unused]] const hn::Repartition<uint8_t, Ints> unsigned_bytes;
  int32_t four = 0;
  std::memcpy(&four, inputs, sizeof four);
  const auto x = hn::BitCast(signed_bytes, hn::Set(kInts, four));
  const auto w = hn::Load(signed_bytes, reinterpret_cast<const int8_t*>(weights));
  if constexpr (kUnsignedWeights) {
    return hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(unsigned_bytes, w), x, sum);
  } else if constexpr (HWY_ARCH_X86) {
    // The weight's sign moves to the input. A pair sums to at most 2 * 128 * 127, so 16 bits never saturate.
    const hn::Repartition<int16_t, Ints> shorts;
    const auto pairs = hn::SatWidenMulPairwiseAdd(shorts, hn::BitCast(unsigned_bytes, hn::Abs(w)),
                                                  hn::IfNegativeThenNegOrUndefIfZero(w, x));
    return hn::Add(sum, hn::WidenMulPairwiseAdd(kInts, pairs, hn::Set(shorts, 1)));
  } else {
    return hn::SumOfMulQuadAccumulate(kInts, w, x, sum);
  }
}

template <size_t kRows>
HWY_NOINLINE void MultiplyQuantizedTile(const std::byte* panel, const QuantizedGroup* inputs, size_t groups,
                                        Outputs out, size_t prefetch_bytes) {
  Sums<kRows, kPanelVectors> sums;
  sums.Start(out);
  for (size_t g = 0; g < groups; ++g, panel += kPanelGroupBytes) {
    const auto input = [&](size_t r) -> const QuantizedGroup& { return inputs[r * groups + g]; };
    if (prefetch_bytes > 0) {
      for (size_t line = 0; line < kPanelGroupBytes; line += 64) hwy::Prefetch(panel + prefetch_bytes + line);
    }
    hn::Vec<Ints> products[kRows][kPanelVectors];
    sums.Each([&](size_t r, size_t v)
                  HWY_ATTR { products[r][v] = kUnsignedWeights ? hn::Set(kInts, input(r).offset) : hn::Zero(kInts); });
#pragma GCC unroll 8
    for (size_t k = 0; k < kGroup; k += 4) {
      sums.Each([&](size_t r, size_t v) HWY_ATTR {
        products[r][v] = AddProducts(panel + k * kPanelRows + 4 * v * kLanes, input(r).values + k, products[r][v]);
      });
    }
    const auto* scales = reinterpret_cast<const hwy::float16_t*>(panel + kGroup * kPanelRows);
    sums.Each([&](size_t r, size_t v) HWY_ATTR {
      const auto scale = hn::Mul(LoadAsFloats(scales + v * kLanes), hn::Set(kFloats, input(r).scale));
      sums.at[r][v] = hn::MulAdd(hn::ConvertTo(kFloats, products[r][v]), scale, sums.at[r][v]);
    });
  }
  sums.Store(out);
}

// Calls visit(T{}) with the element type of a float matrix.
template <class Visit>
HWY_INLINE void VisitFloatType(WeightType type, const Visit& visit) {
  if (type == WeightType::kF32) return visit(float{});
  if (type == WeightType::kF16) return visit(hwy::float16_t{});
  visit(hwy::bfloat16_t{});
}

inline void Multiply(const Matrix& matrix, size_t row_group, Activations inputs, size_t tokens, Outputs outputs) {
  const size_t groups = matrix.columns / kGroup;
  for (size_t row = 0; row < kGroup; row += kPanelRows, outputs.values += kPanelRows) {
    const std::byte* panel = matrix.data + (row_group * kGroup + row) * matrix.row_bytes();
    if (matrix.type == WeightType::kQ8) {
      ForEachTile<kQuantizedTileRows>(0, tokens, [&]<size_t kRows>(size_t token) HWY_ATTR {
        MultiplyQuantizedTile<kRows>(panel, inputs.groups + token * groups, groups,
                                     {outputs.values + token * outputs.stride, outputs.stride, outputs.add},
                                     token == 0 ? kPrefetchBytes : 0);
      });
    } else {
      VisitFloatType(matrix.type, [&]<class T>(T) HWY_ATTR {
        MultiplyFloats<T>({inputs.values, inputs.columns}, tokens, {reinterpret_cast<const T*>(panel), kPanelRows},
                          matrix.columns, kPanelRows, outputs);
      });
    }
  }
}

// Where one row's values lie in its panel.
struct PackedRow {
  PackedRow(const Matrix& matrix, size_t row)
      : panel(matrix.data + row / kPanelRows * kPanelRows * matrix.row_bytes()), lane(row % kPanelRows) {}

  template <class T>
  [[nodiscard]] T& Float(size_t column) const {
    return reinterpret_cast<T*>(panel)[column * kPanelRows + lane];
  }
  [[nodiscard]] std::byte* Four(size_t group, size_t k) const {
    return panel + group * kPanelGroupBytes + k * kPanelRows + 4 * lane;
  }
  [[nodiscard]] std::byte* Scale(size_t group) const {
    return panel + group * kPanelGroupBytes + kGroup * kPanelRows + sizeof(Half) * lane;
  }

  std::byte* panel;
  size_t lane;
};

inline constexpr uint32_t kWeightFlip = kUnsignedWeights ? 0x8080'8080 : 0;

HWY_INLINE void CopyFour(const void* from, void* to) {
  uint32_t four = 0;
  std::memcpy(&four, from, sizeof four);
  four ^= kWeightFlip;
  std::memcpy(to, &four, sizeof four);
}

inline void Pack(const std::byte* file_rows, const Matrix& matrix, size_t row_group) {
  for (size_t row = 0; row < kGroup; ++row) {
    const PackedRow packed(matrix, row_group * kGroup + row);
    const std::byte* from = file_rows + row * matrix.row_bytes();
    if (matrix.type == WeightType::kQ8) {
      // A Q8_0 block is its scale, then its bytes.
      for (size_t group = 0; group < matrix.columns / kGroup; ++group, from += GroupBytes(WeightType::kQ8)) {
        std::memcpy(packed.Scale(group), from, sizeof(Half));
        for (size_t k = 0; k < kGroup; k += 4) CopyFour(from + sizeof(Half) + k, packed.Four(group, k));
      }
    } else {
      VisitFloatType(matrix.type, [&]<class T>(T) {
        for (size_t column = 0; column < matrix.columns; ++column) {
          packed.Float<T>(column) = reinterpret_cast<const T*>(from)[column];
        }
      });
    }
  }
}

inline void ReadRow(const Matrix& matrix, size_t row, float* out) {
  const PackedRow packed(matrix, row);
  if (matrix.type != WeightType::kQ8) {
    return VisitFloatType(matrix.type, [&]<class T>(T) {
      for (size_t column = 0; column < matrix.columns; ++column) {
        out[column] = hwy::ConvertScalarTo<float>(packed.Float<T>(column));
      }
    });
  }
  for (size_t group = 0; group < matrix.columns / kGroup; ++group) {
    const float scale = hwy::F32FromF16Mem(packed.Scale(group));
    int8_t values[kGroup];
    for (size_t k = 0; k < kGroup; k += 4) CopyFour(packed.Four(group, k), values + k);
    for (size_t k = 0; k < kGroup; ++k) out[group * kGroup + k] = scale * static_cast<float>(values[k]);
  }
}
