#include "batch/splitter.h"

#include <algorithm>

namespace portent {
namespace {

// One more than its size, so that even an empty file has a place.
uint64_t Weight(const InputFile& input) { return input.size + 1; }

uint64_t Scale(uint64_t value, uint64_t numerator, uint64_t denominator) {
  return static_cast<uint64_t>(__uint128_t{value} * numerator / denominator);
}

InstanceFile::Options ReadingOptions(const BatchSettings& settings) {
  InstanceFile::Options options = settings.reading();
  options.keys_images = options.looks_ahead = true;
  return options;
}

}  // namespace

Splitter::OpenFile::OpenFile(Descriptor opened, const InputFile& input, const Splitter& splitter)
    : descriptor(std::move(opened)),
      lines(descriptor.get(), input.name, splitter.limits_.max_body_bytes),
      records(lines, splitter.model_, splitter.limits_, ReadingOptions(splitter.spec_.settings)),
      remarks(records.Open()) {}

Splitter::Splitter(const BatchSpec& spec, std::span<const InputFile> inputs, const Pipeline& model,
                   const Limits& limits, PieceSize size, Note note)
    : spec_(spec), inputs_(inputs), model_(model), limits_(limits), size_(size), note_(std::move(note)) {
  uint64_t total = 0;
  for (const InputFile& input : inputs) total += Weight(input);
  begin_ = Scale(total, spec.shard, spec.shards);
  end_ = Scale(total, spec.shard + 1, spec.shards);
}

Result<void> Splitter::CheckHasRecords() {
  Result<void> first;
  for (const InputFile& input : inputs_) {
    OpenFile file(PORTENT_TRY(input.Open(spec_.roots)), input, *this);
    if (file.remarks && file.records.Next() != std::nullopt) return {};
    if (first && !file.remarks) first = std::unexpected(file.remarks.error());
  }
  PORTENT_TRY(first);
  return Fail(Code::kInvalid, "there are no records in {:?}{}", inputs_[0].name,
              inputs_.size() > 1 ? " or the other files" : "");
}

// Only the checksum at its end shows that a gzipped file is sound, so it is read through before any of it is used.
Result<uint64_t> Splitter::InflatedSize(const InputFile& input) const {
  const Descriptor file = PORTENT_TRY(input.Open(spec_.roots));
  Lines lines(file.get(), input.name, 0);
  while (const size_t size = PORTENT_TRY(lines.Peek(1)).size()) lines.Skip(size);
  if (lines.gzip() && lines.gzip()->damage() == Gunzip::Damage::kCorrupt) PORTENT_TRY(lines.CheckEnd());
  return lines.offset();
}

Result<void> Splitter::OpenIfWanted() {
  const InputFile& input = inputs_[file_];
  const auto within = [&](uint64_t at) {
    return std::clamp(at, file_begin_, file_begin_ + Weight(input)) - file_begin_;
  };
  const uint64_t first = within(begin_);
  const uint64_t end = within(end_);
  if (first == end || file_ < resume_.file) return {};

  OpenFile& file = open_.emplace(PORTENT_TRY(input.Open(spec_.roots)), input, *this);
  const Result<uint64_t> size = file.lines.gzip() ? InflatedSize(input) : input.size;
  if (!size) file.remarks = std::unexpected(size.error());
  if (!file.remarks && !IsRecordFault(file.remarks.error())) return std::unexpected(file.remarks.error());
  const uint64_t weight = size.value_or(input.size) + 1;
  file.first = Scale(first, weight, Weight(input));
  if (end < Weight(input)) file.end = Scale(end, weight, Weight(input));
  if (file_ == resume_.file) file.first = std::max(file.first, resume_.offset);
  if (!file.remarks || file.first > 0) return {};
  for (const std::string& remark : *file.remarks) Remark(remark);
  return {};
}

void Splitter::Remark(std::string_view text) {
  constexpr size_t kMostRemarks = 20;
  if (remarks_ <= kMostRemarks) note_(remarks_++ < kMostRemarks ? text : "no more notes on files are shown");
}

Result<void> Splitter::Fill(Piece& piece) {
  OpenFile& file = *open_;
  const uint64_t start = file.least_start == 0 ? 0 : std::max(file.lines.offset(), file.least_start);
  file.least_start = start + 1;
  piece.text.Clear();
  piece.ends.clear();
  piece.outcome = {.start = {file_, start}};
  const auto add = [&](Result<std::string_view> record, size_t number) {
    record ? piece.text.Append(*record) : void(piece.outcome.faults[piece.size()] = record.error().message);
    piece.ends.push_back(piece.text.size());
    piece.outcome.numbers.push_back(number);
  };
  if (!file.remarks) {  // One fault stands for the whole file.
    add(std::unexpected(file.remarks.error()), 1);
    file.ended = true;
  }
  while (!file.ended && piece.size() < size_.records && piece.text.size() < size_.bytes) {
    const Result<std::optional<std::string_view>> record = file.records.Next();
    if (!record && !IsRecordFault(record.error())) return std::unexpected(record.error());
    file.ended = record && !*record;
    if (!file.ended) add(record.transform([](const auto& found) { return *found; }), file.records.number());
  }
  return {};
}

Result<bool> Splitter::Next(Piece& piece) {
  for (; file_ < inputs_.size(); open_.reset(), file_begin_ += Weight(inputs_[file_++])) {
    if (!open_) PORTENT_TRY(OpenIfWanted());
    // Where a record starts, and its line's number, can be told only by reading from the top.
    while (open_ && !open_->ended) {
      PORTENT_TRY(Fill(piece));
      const uint64_t start = piece.outcome.start.offset;
      if (start >= open_->end) break;
      if (start < open_->first) continue;
      PORTENT_TRY(inputs_[file_].CheckUnchanged(open_->descriptor));
      if (piece.size() == 0 && start == 0) Remark(inputs_[file_].name + " has no records");
      if (piece.size() == 0) break;
      piece.reader = open_->records.reader();
      const uint64_t reached = std::clamp(file_begin_ + open_->lines.StoredOffset(), begin_, end_);
      piece.outcome.progress = static_cast<double>(reached - begin_) / static_cast<double>(end_ - begin_);
      return true;
    }
  }
  return false;
}

}  // namespace portent
