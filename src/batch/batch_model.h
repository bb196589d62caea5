#pragma once

#include "batch/piece.h"

namespace portent {

// A model as a job uses it.
class BatchModel {
 public:
  virtual ~BatchModel() = default;

  // What its files are read for.
  [[nodiscard]] virtual const Pipeline& pipeline() const = 0;
  // A change to this changes which records each shard has, and so needs a new kBatchFormat.
  [[nodiscard]] virtual PieceSize piece_size() const = 0;
  // How many threads should call Answer at once.
  [[nodiscard]] virtual size_t callers() const = 0;

  // Completes the piece's outcome. An error is the whole job's.
  virtual Result<void> Answer(Piece& piece) = 0;
};

Result<std::unique_ptr<BatchModel>> LoadTensorBatchModel(const BatchSpec& spec, const LoadOptions& options);
Result<std::unique_ptr<BatchModel>> LoadLanguageBatchModel(const BatchSpec& spec, const LoadOptions& options);

}  // namespace portent
