#include "features/table/csv.h"

#include <hwy/highway.h>

#include <bit>

#include "base/text.h"

namespace portent {
namespace {

// A bit for each of the 64 bytes at `text` that is `wanted`. The narrowest vectors will do, so there is no dispatch.
uint64_t FindAll(const char* text, char wanted) {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr hn::CappedTag<uint8_t, 16> kBytes;
  uint64_t found = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < 64; i += hn::Lanes(kBytes)) {
    const auto bytes = hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(text + i));
    found |= hn::BitsFromMask(kBytes, hn::Eq(bytes, hn::Set(kBytes, static_cast<uint8_t>(wanted)))) << i;
  }
  return found;
}

}  // namespace

void CsvRecord::SplitUnquoted(std::string_view text) {
  constexpr size_t kStride = 64;
  static_assert(Bytes::kSlack >= kStride);
  text_.Append(text);
  text_.Append(separator_);
  const size_t size = text_.size();
  size_t count = 0;
  for (size_t at = 0; at < size; at += kStride) {
    uint64_t ends = FindAll(text_.data() + at, separator_);
    if (size - at < kStride) ends &= (uint64_t{1} << (size - at)) - 1;
    if (count >= most_kept_) {
      count += std::popcount(ends);
      continue;
    }
    if (starts_.size() <= count + kStride) starts_.resize(2 * (count + kStride));
    for (size_t* starts = starts_.data(); ends != 0; ends &= ends - 1)
      starts[++count] = at + std::countr_zero(ends) + 1;
  }
  count_ = count;
}

void CsvRecord::SkipSpaces(std::string_view& rest) const {
  while (rest.starts_with(' ') && separator_ != ' ') rest.remove_prefix(1);
}

// Reads up to and past the closing quote. Returns false if there is none.
bool CsvRecord::ReadQuoted(std::string_view& rest) {
  while (true) {
    const size_t quote = rest.find('"');
    text_.Append(rest.substr(0, quote));
    if (quote == std::string_view::npos) return false;
    rest.remove_prefix(quote + 1);
    if (!rest.starts_with('"')) break;
    text_.Append('"');
    rest.remove_prefix(1);
  }
  SkipSpaces(rest);
  return true;
}

// Returns whether the field is whole.
bool CsvRecord::StartField(std::string_view& rest) {
  ++count_;
  std::string_view unspaced = rest;
  SkipSpaces(unspaced);
  if (unspaced.starts_with('"')) return ReadQuoted(rest = unspaced.substr(1));
  if (spaced_) rest = unspaced;
  const std::string_view bare = rest.substr(0, rest.find(separator_));
  text_.Append(bare);
  rest.remove_prefix(bare.size());
  return true;
}

void CsvRecord::EndField() {
  text_.Append(separator_);
  if (count_ > most_kept_) return;
  if (starts_.size() <= count_) starts_.resize(2 * count_);
  starts_[count_] = text_.size();
}

// From the end of a field.
Result<bool> CsvRecord::ReadOn(std::string_view rest) {
  for (EndField(); !rest.empty(); EndField()) {
    if (rest[0] != separator_) {
      return Fail(Code::kRejected, "has text after the closing quote of value {}; write a quote inside one twice",
                  count_);
    }
    rest.remove_prefix(1);
    if (StartField(rest)) continue;
    EndField();
    return false;
  }
  return true;
}

Result<bool> CsvRecord::Start(std::string_view text) {
  text_.Clear();
  count_ = 0;
  if (!spaced_ && !text.contains('"')) {
    SplitUnquoted(text);
    return true;
  }
  if (StartField(text)) return ReadOn(text);
  EndField();
  return false;
}

Result<bool> CsvRecord::Continue(std::string_view line) {
  text_.data()[text_.size() - 1] = '\n';  // The field had not ended after all.
  if (ReadQuoted(line)) return ReadOn(line);
  EndField();
  return false;
}

size_t CsvRecord::CountFilled() const {
  if (count_ > most_kept_) return count_;
  size_t count = count_;
  while (count > 0 && Trimmed((*this)[count - 1]).empty()) --count;
  return count;
}

std::vector<std::string_view> CsvRecord::Fields() const {
  std::vector<std::string_view> fields(std::min(count_, most_kept_));
  for (size_t i = 0; i < fields.size(); ++i) fields[i] = (*this)[i];
  return fields;
}

}  // namespace portent
