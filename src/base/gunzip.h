#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/error.h"

struct zng_stream_s;  // NOLINT(readability-identifier-naming): zlib-ng's name.

namespace portent {

// Inflates a gzip file as it is read. zlib's own reader would take a damaged member for the end of the file.
class Gunzip {
 public:
  enum class Damage {
    kNone,
    kCutShort,
    kCorrupt,  // What was read before can't be trusted either.
  };

  // A pipe never is, since looking would take its bytes.
  static bool IsGzipped(int descriptor);

  // `descriptor` stays the caller's.
  explicit Gunzip(int descriptor);
  ~Gunzip();

  // As read(2). At damage the file seems to end.
  ssize_t Read(std::span<char> out);

  [[nodiscard]] Damage damage() const { return damage_; }
  [[nodiscard]] uint64_t consumed() const;

 private:
  int descriptor_;
  std::unique_ptr<zng_stream_s> stream_;
  std::string input_;
  uint64_t read_ = 0;
  bool in_member_ = false;
  Damage damage_ = Damage::kNone;
};

}  // namespace portent
