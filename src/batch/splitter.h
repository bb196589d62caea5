#pragma once

#include "batch/job_folder.h"
#include "batch/piece.h"
#include "formats/instance_file.h"

namespace portent {

// Cuts a job's files into pieces, and gives those of one shard, in order. The shards have equal shares of the files'
// bytes laid end to end, and a piece belongs where it starts. For one thread at a time.
class Splitter {
 public:
  // What is given must outlive it.
  Splitter(const BatchSpec& spec, std::span<const InputFile> inputs, const Pipeline& model, const Limits& limits,
           PieceSize size, Note note);

  // Fails, with the first file's fault, if none of the files has a record for the model.
  Result<void> CheckHasRecords();

  // Passes over the pieces that start before this.
  void ResumeAt(InputPosition position) { resume_ = position; }

  // Fills `piece` afresh. Returns false at the end.
  Result<bool> Next(Piece& piece);

 private:
  struct OpenFile {
    OpenFile(Descriptor opened, const InputFile& input, const Splitter& splitter);

    Descriptor descriptor;
    Lines lines;
    InstanceFile records;
    Result<std::vector<std::string>> remarks;
    uint64_t first = 0;  // The shard's pieces start from here,
    uint64_t end = UINT64_MAX;
    uint64_t least_start = 0;  // and no two at one offset.
    bool ended = false;
  };

  Result<void> OpenIfWanted();
  Result<uint64_t> InflatedSize(const InputFile& input) const;
  void Remark(std::string_view text);
  Result<void> Fill(Piece& piece);

  const BatchSpec& spec_;
  const std::span<const InputFile> inputs_;
  const Pipeline& model_;
  const Limits& limits_;
  const PieceSize size_;
  const Note note_;
  uint64_t begin_;  // Of the shard, among all the bytes.
  uint64_t end_;
  InputPosition resume_;

  size_t file_ = 0;
  uint64_t file_begin_ = 0;
  std::optional<OpenFile> open_;
  size_t remarks_ = 0;
};

}  // namespace portent
