#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/json_file.h"

namespace portent {

// A regular expression over UTF-8, on PCRE2, with Unicode classes. Any thread may use it.
class Pattern {
 public:
  // Throws if the expression is malformed.
  explicit Pattern(std::string_view expression);

  // A tokenizer.json's {"String": ...} or {"Regex": ...}.
  static Pattern FromJson(const Json& pattern);

  static std::string Escape(std::string_view literal);

  // Visits the whole text in order, as matches and the stretches between them, none empty. The text must be valid
  // UTF-8. Throws if matching takes too much memory.
  void Split(std::string_view text, const std::function<void(std::string_view part, bool is_match)>& visit) const;

  [[nodiscard]] std::string Replace(std::string_view text, std::string_view replacement) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace portent
