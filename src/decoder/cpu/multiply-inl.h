// Each matrix kernel, for a matrix of any format. Part of kernels.cc.

template <size_t kFormatIndex, ggml_type kType = kWeightFormats[kFormatIndex].type>
using FloatOf = std::conditional_t<kType == GGML_TYPE_F32, float,
                                   std::conditional_t<kType == GGML_TYPE_F16, hwy::float16_t, hwy::bfloat16_t>>;

template <size_t kFormatIndex>
void MultiplyPanel(const std::byte* panel, Activations inputs, size_t tokens, Outputs out) {
  if constexpr (kWeightFormats[kFormatIndex].is_float()) {
    const auto* weights = reinterpret_cast<const FloatOf<kFormatIndex>*>(panel);
    MultiplyFloats({inputs.values, inputs.columns}, tokens, Strided{weights, kPanelRows}, inputs.columns, kPanelRows,
                   out, weights + kPrefetchBytes / sizeof *weights);
  } else {
    MultiplyQuantizedPanel<kFormatIndex>(panel, inputs, tokens, out);
  }
}

inline void Multiply(const Matrix& matrix, size_t row_group, Activations inputs, size_t tokens, Outputs outputs) {
  static constexpr auto kMultipliers = ForEachFormat([]<size_t kIndex> { return MultiplyPanel<kIndex>; });
  for (size_t row = 0; row < kGroup; row += kPanelRows, outputs.values += kPanelRows) {
    kMultipliers[matrix.format - kWeightFormats](matrix.data + (row_group * kGroup + row) * matrix.row_bytes(), inputs,
                                                 tokens, outputs);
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
  kReaders[matrix.format - kWeightFormats](matrix.data + (row - lane) * matrix.row_bytes(), lane, matrix.columns, out);
}
