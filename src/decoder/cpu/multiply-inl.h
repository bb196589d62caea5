// Each matrix kernel, for a matrix of any format. Part of kernels.cc.

template <size_t kFormatIndex, ggml_type kType = kWeightFormats[kFormatIndex].type>
using FloatOf = std::conditional_t<kType == GGML_TYPE_F32, float,
                                   std::conditional_t<kType == GGML_TYPE_F16, hwy::float16_t, hwy::bfloat16_t>>;

inline constexpr size_t kFloatStepColumns = 4;

template <class T, size_t kRows>
HWY_INLINE void AddFloatProducts(const T* weights, Activations inputs, Sums<kRows>& sums, Ahead& ahead) {
  for (size_t step = 0; step < inputs.columns; step += kFloatStepColumns) {
    ahead.Step();
    for (size_t k = step; k < step + kFloatStepColumns; ++k) {
      sums.Each([&](size_t r, size_t v) HWY_ATTR {
        const auto input = hn::Set(kFloats, inputs.values[r * inputs.columns + k]);
        sums.at[r][v] = hn::MulAdd(input, LoadAsFloats(weights + k * kPanelRows + v * kLanes), sums.at[r][v]);
      });
    }
  }
}

// One tile fetches just ahead of itself. Several share the fetching of the next panel, so it overlaps all their work.
template <size_t kFormatIndex>
HWY_FLATTEN void MultiplyPanel(const std::byte* panel, const Activations& inputs, size_t tokens, const Outputs& outputs,
                               size_t row) {
  constexpr WeightFormat kFormat = kWeightFormats[kFormatIndex];
  constexpr size_t kTileRows = kManyRegisters || kFormat.is_float() ? 6 : 4;
  constexpr size_t kLead = 6144;
  const size_t bytes = kPanelRows * kFormat.row_bytes(inputs.columns);
  const size_t tiles = (tokens + kTileRows - 1) / kTileRows;
  const size_t steps = tiles * inputs.columns / (kFormat.is_float() ? kFloatStepColumns : kGroup);
  Ahead ahead{panel + (tiles == 1 ? kLead : bytes), (bytes + steps - 1) / steps};

  // Another core may have just written the input, and its lines come far sooner if asked for together.
  if (tokens == 1) {
    Ahead{reinterpret_cast<const std::byte*>(inputs.groups), inputs.columns / kGroup * sizeof(QuantizedGroup)}.Step();
  }

  ForEachTile<kTileRows>(0, tokens, [&]<size_t kRows>(size_t token) HWY_ATTR {
    const Outputs out{outputs.values + token * outputs.stride + row, outputs.stride, outputs.add};
    Sums<kRows> sums;
    sums.Start(out);
    if constexpr (kFormat.is_float()) {
      AddFloatProducts(reinterpret_cast<const FloatOf<kFormatIndex>*>(panel), inputs.At(token), sums, ahead);
    } else {
      AddQuantizedProducts<kFormatIndex>(panel, inputs.At(token), sums, ahead);
    }
    sums.Store(out);
  });
}

inline void Multiply(const Matrix& matrix, size_t row_group, const Activations& inputs, size_t tokens,
                     const Outputs& outputs) {
  static constexpr auto kMultipliers = ForEachFormat([]<size_t kIndex> { return MultiplyPanel<kIndex>; });
  for (size_t row = 0; row < kGroup; row += kPanelRows) {
    kMultipliers[matrix.format - kWeightFormats](matrix.group_data[row_group] + row * matrix.row_bytes(), inputs,
                                                 tokens, outputs, row);
  }
}

template <size_t kFormatIndex>
void ReadLane(const std::byte* panel, size_t lane, size_t columns, float* out) {
  if constexpr (kWeightFormats[kFormatIndex].is_float()) {
    const auto* weights = reinterpret_cast<const FloatOf<kFormatIndex>*>(panel) + lane;
    for (size_t column = 0; column < columns; ++column) {
      out[column] = hwy::ConvertScalarTo<float>(weights[column * kPanelRows]);
    }
  } else {
    ReadQuantizedRow<kFormatIndex>(panel, lane, columns, out);
  }
}

inline void ReadRow(const Matrix& matrix, size_t row, float* out) {
  static constexpr auto kReaders = ForEachFormat([]<size_t kIndex> { return ReadLane<kIndex>; });
  const size_t lane = row % kPanelRows;
  kReaders[matrix.format - kWeightFormats](matrix.group_data[row / kGroup] + (row % kGroup - lane) * matrix.row_bytes(),
                                           lane, matrix.columns, out);
}
