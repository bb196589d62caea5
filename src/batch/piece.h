#pragma once

#include <map>

#include "batch/spec.h"

namespace portent {

// Where a piece ends: at the first record that takes it to either of these.
struct PieceSize {
  size_t bytes;
  size_t records;
};

// What becomes of a piece's records. Each has either a fault or a line in `predictions`.
struct Outcome {
  InputPosition start;
  double progress = 0;          // Through the shard, from 0 to 1, once this is written.
  std::vector<size_t> numbers;  // Each record's, in its file.
  Bytes predictions;
  std::map<size_t, std::string> faults;  // By the record's index here.
  std::vector<size_t> truncated;         // Indexes, in order.
};

// Neighbouring records of one file. The cuts depend only on the file and the model, and a piece is always answered by
// itself, so no result depends on threads, shards or interruptions, even in its rounding.
struct Piece {
  RecordReader reader;
  Bytes text;
  std::vector<size_t> ends;  // Of each record in `text`.
  Outcome outcome;           // So far, only the faults that finding the records showed.

  [[nodiscard]] size_t size() const { return ends.size(); }
  Record operator[](size_t index) const {
    const size_t start = index == 0 ? 0 : ends[index - 1];
    return {text.view().substr(start, ends[index] - start), outcome.numbers[index]};
  }
};

// Whether an error is the record's own, and the job can go on.
inline bool IsRecordFault(const Error& error) {
  return error.code == Code::kRejected || error.code == Code::kInvalid || error.code == Code::kTooLarge;
}

}  // namespace portent
