// Tiles of sums in registers, and the products of float matrices. Part of kernels.cc.

inline constexpr size_t kPanelVectors = 2;
inline constexpr size_t kPanelRows = kPanelVectors * kLanes;

// Tiles as large as the registers allow.
inline constexpr bool kManyRegisters = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3;
inline constexpr size_t kFloatTileRows = 6;
inline constexpr size_t kFloatTileVectors = kManyRegisters ? 4 : 2;

// The hardware's own prefetching starts afresh at every small page, and doesn't run far enough ahead.
inline constexpr size_t kPrefetchBytes = 4096;

// Memory to fetch at the pace that a tile reads its own. Only the first tile over some weights has any.
struct Ahead {
  HWY_INLINE void Prefetch(size_t step, size_t step_bytes) const {
    if (start == nullptr) return;
#pragma GCC unroll 32
    for (size_t line = 0; line < step_bytes; line += 64) {
      hwy::Prefetch(static_cast<const std::byte*>(start) + step * step_bytes + line);
    }
  }

  const void* start;
};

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
HWY_NOINLINE void MultiplyFloatTile(Strided<float> left, Strided<T> right, size_t depth, Outputs out, Ahead ahead) {
  Sums<kRows, kVectors> sums;
  sums.Start(out);
  for (size_t k = 0; k < depth; ++k) {
    const T* column = right.values + k * right.stride;
    ahead.Prefetch(k, kVectors * kLanes * sizeof(T));
    sums.Each([&](size_t r, size_t v) HWY_ATTR {
      const auto factor = hn::Set(kFloats, left.values[r * left.stride + k]);
      sums.at[r][v] = hn::MulAdd(factor, LoadAsFloats(column + v * kLanes), sums.at[r][v]);
    });
  }
  sums.Store(out);
}

// out[rows][width] = left[rows][depth] * right[depth][width], for a width that is a multiple of kPanelRows. As much as
// `right` holds is fetched from `ahead` meanwhile, unless that is null.
template <class T>
HWY_INLINE void MultiplyFloats(Strided<float> left, size_t rows, Strided<T> right, size_t depth, size_t width,
                               Outputs out, const T* ahead) {
  for (size_t column = 0; column < width;) {
    const bool wide = width - column >= kFloatTileVectors * kLanes;
    ForEachTile<kFloatTileRows>(0, rows, [&]<size_t kRows>(size_t row) HWY_ATTR {
      const auto tile =
          wide ? MultiplyFloatTile<kRows, kFloatTileVectors, T> : MultiplyFloatTile<kRows, kPanelVectors, T>;
      tile({left.values + row * left.stride, left.stride}, {right.values + column, right.stride}, depth,
           {out.values + row * out.stride + column, out.stride, out.add},
           {row == 0 && ahead != nullptr ? ahead + column * depth : nullptr});
    });
    column += wide ? kFloatTileVectors * kLanes : kPanelRows;
  }
}
