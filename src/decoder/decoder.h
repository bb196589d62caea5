#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/error.h"
#include "portent/device.h"

namespace portent {

using Token = int32_t;

// A slot for one run of tokens and its KV cache, below DecoderInfo::max_sequences. Every slot starts empty.
using SequenceId = size_t;

struct DecoderOptions {
  size_t threads = 1;
  size_t kv_cache_bytes = size_t{1} << 30;
  Device device = Device::kCpu;
  bool trial = false;  // Only to see whether loading crashes, so our decoder leaves the weights unread.
  size_t most_context = SIZE_MAX;
};

struct DecoderInfo {
  std::string name;  // Which decoder this is, for the log.
  size_t vocabulary_size;
  size_t context_size;  // The longest sequence: what the model was trained for, unless the options or cache allow less.
  size_t max_sequences;
  bool batch_invariant = false;  // A token's logits have the same bits whatever else is in its step.
  size_t parameters = 0;
  size_t gpu_memory_bytes = 0;  // Zero on the CPU.
};

// The forward pass of a language model. One thread at a time may use it.
class Decoder {
 public:
  static constexpr size_t kMaxStepTokens = 512;

  struct Input {
    SequenceId sequence;
    std::span<const Token> tokens;  // To append; at least one.
    size_t outputs = 0;             // How many of the last tokens need logits.
  };

  virtual ~Decoder() = default;

  [[nodiscard]] virtual const DecoderInfo& info() const = 0;

  // One step, of at most kMaxStepTokens in all, over distinct sequences that stay within the context size.
  // After kBusy, for a full cache, every sequence is as it was. After another error, those of the step must be freed.
  virtual Result<void> Decode(std::span<const Input> inputs) = 0;

  // For the last step's outputs, numbered through its inputs in order. Valid until the next step.
  [[nodiscard]] virtual std::span<const float> Logits(size_t output) const = 0;

  // Makes the empty sequence `to` share the first `length` tokens of `from`. Returns how many it does share, which
  // is zero for a model that can't go back in time, such as a recurrent one.
  virtual size_t Fork(SequenceId from, SequenceId to, size_t length) = 0;

  // Drops all but the first `length` tokens. Returns how many are left, as for Fork.
  virtual size_t Trim(SequenceId sequence, size_t length) = 0;

  void Free(SequenceId sequence) { Trim(sequence, 0); }
};

}  // namespace portent
