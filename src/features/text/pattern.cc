#include "features/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <stdexcept>

namespace portent {
namespace {

PCRE2_SPTR Units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

[[noreturn]] void Throw(int code) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(code, message, sizeof message);
  throw std::runtime_error(fmt::format("a regular expression failed: {}", reinterpret_cast<char*>(message)));
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  int error = 0;
  size_t offset = 0;
  pcre2_code* code = pcre2_compile(Units(expression), expression.size(),
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
  if (code == nullptr) Throw(error);
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

Pattern Pattern::FromJson(const Json& pattern) {
  return Pattern(pattern.contains("Regex") ? pattern.at("Regex").get<std::string>()
                                           : Escape(pattern.at("String").get<std::string>()));
}

std::string Pattern::Escape(std::string_view literal) {
  std::string escaped;
  for (const char character : literal) {
    if (std::string_view(R"(\^$.[]|()?*+{})").contains(character)) escaped += '\\';
    escaped += character;
  }
  return escaped;
}

void Pattern::Split(std::string_view text, const std::function<void(std::string_view, bool)>& visit) const {
  const auto* code = static_cast<const pcre2_code*>(code_.get());
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  const size_t* span = pcre2_get_ovector_pointer(match.get());
  for (size_t done = 0; done < text.size(); done = span[1]) {
    const int found =
        pcre2_match(code, Units(text), text.size(), done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (found == PCRE2_ERROR_NOMATCH) return visit(text.substr(done), false);
    if (found < 0) Throw(found);
    if (span[0] > done) visit(text.substr(done, span[0] - done), false);
    visit(text.substr(span[0], span[1] - span[0]), true);
  }
}

std::string Pattern::Replace(std::string_view text, std::string_view replacement) const {
  std::string replaced;
  Split(text, [&](std::string_view part, bool is_match) { replaced += is_match ? replacement : part; });
  return replaced;
}

}  // namespace portent
