#pragma once

#include <string>
#include <vector>

namespace portent {

// Turns the bytes of a response's tokens into chunks of whole UTF-8 characters that end before any stop string.
// It holds back what may yet become a character or a stop string.
class TextStream {
 public:
  explicit TextStream(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  // Returns what can be sent now, which may be nothing. Don't call it again once stopped.
  std::string Add(std::string_view bytes);

  // Returns what was held back. Half a character becomes U+FFFD.
  std::string Flush();

  [[nodiscard]] bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string partial_character_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace portent
