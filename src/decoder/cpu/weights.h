#pragma once

#include <vector>

#include "decoder/cpu/gguf_file.h"
#include "decoder/cpu/kernels.h"
#include "decoder/cpu/pages.h"
#include "decoder/cpu/team.h"

namespace portent {

struct ModelSizes {
  size_t layers;
  size_t hidden;
  size_t feed_forward;
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t vocabulary;
  size_t context;
};

// Each vector is empty if the model has none.
struct Projection {
  Matrix matrix;
  std::vector<float> bias;
  std::vector<float> head_norm;
};

struct LayerWeights {
  std::vector<float> attention_norm;
  Projection query, key, value;
  Matrix attention_output;
  std::vector<float> feed_forward_norm;
  Matrix gate, up, down;
};

// A model of the dense Llama family, packed for the kernels.
struct Weights {
  ModelSizes sizes;
  size_t parameters;
  float norm_epsilon;
  HeadSteps::Pairs rope_pairs;
  std::vector<double> rope_frequencies;  // Radians a token, for each pair in a head.
  Matrix embedding;
  std::vector<LayerWeights> layers;
  std::vector<float> output_norm;
  Matrix output;  // Often the embedding again.
  bool has_float_matrices;
  Pages memory;
};

// Fails with kRejected if the file holds any setting, tensor or type that our forward pass would not honour.
// For a trial, the matrices stay zero.
Result<Weights> LoadWeights(const GgufFile& file, const Kernels& kernels, Team& team, bool trial);

}  // namespace portent
