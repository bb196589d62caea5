// Tiles of sums that stay in registers. Part of kernels.cc.

inline constexpr size_t kPanelVectors = 2;
inline constexpr size_t kPanelRows = kPanelVectors * kLanes;

// Tiles are as large as the registers allow.
inline constexpr bool kManyRegisters = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3;

// Memory to fetch, a little with each step of a tile. The hardware's own prefetching doesn't run far enough ahead.
struct Ahead {
  HWY_INLINE void Step() {
    for (size_t line = 0; line < step_bytes; line += 64) hwy::Prefetch(next + line);
    next += step_bytes;
  }

  const std::byte* next = nullptr;
  size_t step_bytes = 0;
};

// Covers `count` rows with tiles of kMost, and a smaller one for the rest: calls tile.operator()<size>(first).
template <size_t kMost, class Tile>
HWY_INLINE void ForEachTile(size_t first, size_t count, const Tile& tile) {
  for (; count >= kMost; first += kMost, count -= kMost) tile.template operator()<kMost>(first);
  if constexpr (kMost > 1) {
    if (count > 0) ForEachTile<kMost - 1>(first, count, tile);
  }
}

template <size_t kRows, size_t kVectors, class Visit>
HWY_INLINE void ForEachCell(const Visit& visit) {
#pragma GCC unroll 32
  for (size_t i = 0; i < kRows * kVectors; ++i) visit(i / kVectors, i % kVectors);
}

// The products of some tokens with a panel.
template <size_t kRows>
struct Sums {
  template <class Visit>
  HWY_INLINE static void Each(const Visit& visit) {
    ForEachCell<kRows, kPanelVectors>(visit);
  }

  HWY_INLINE void Start(Outputs out) {
    Each([&](size_t r, size_t v) HWY_ATTR {
      at[r][v] = out.add ? LoadAsFloats(out.values + r * out.stride + v * kLanes) : hn::Zero(kFloats);
    });
  }

  HWY_INLINE void Store(Outputs out) const {
    Each([&](size_t r, size_t v) HWY_ATTR { hn::StoreU(at[r][v], kFloats, out.values + r * out.stride + v * kLanes); });
  }

  FloatVector at[kRows][kPanelVectors];
};

// The same four bytes in every lane.
HWY_INLINE IntVector SpreadWord(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(kInts, word);
}
