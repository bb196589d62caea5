#pragma once

#include <utf8proc.h>

#include <bit>
#include <string>
#include <string_view>

// Small steps over text that is known to be valid UTF-8.
namespace portent {

inline size_t CharacterSize(std::string_view text) {
  return std::max(1, std::countl_one(static_cast<uint8_t>(text[0])));
}

// Calls visit(code point, its bytes) for each character.
template <class Visit>
void ForEachCharacter(std::string_view text, Visit visit) {
  while (!text.empty()) {
    int32_t point = 0;
    const size_t size = CharacterSize(text);
    utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), static_cast<ssize_t>(size), &point);
    visit(point, text.substr(0, size));
    text.remove_prefix(size);
  }
}

inline std::string SpellCharacter(int32_t point) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(point, bytes)};
}

inline bool IsSpace(int32_t point) {
  const utf8proc_category_t category = utf8proc_category(point);
  return (point >= '\t' && point <= '\r') || point == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

inline std::string_view TrimSpace(std::string_view text, bool left, bool right) {
  const char* first = text.end();
  const char* last = text.begin();
  ForEachCharacter(text, [&](int32_t point, std::string_view bytes) {
    if (IsSpace(point)) return;
    first = std::min(first, bytes.begin());
    last = bytes.end();
  });
  if (!left) first = text.begin();
  return {first, std::max(first, right ? last : text.end())};
}

}  // namespace portent
