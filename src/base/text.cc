#include "base/text.h"

#include <simdutf.h>

namespace portent {

bool IsUtf8(std::string_view text) { return simdutf::validate_utf8(text.data(), text.size()); }

std::string ToValidUtf8(std::string_view text) {
  std::string valid;
  while (true) {
    const simdutf::result checked = simdutf::validate_utf8_with_errors(text.data(), text.size());
    if (checked.is_ok()) return valid.append(text);
    valid.append(text.substr(0, checked.count)).append("\uFFFD");
    text.remove_prefix(checked.count + 1);
  }
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\uFEFF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string_view Trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 80;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

Result<Bytes> DecodeBase64(std::string_view text) {
  Bytes bytes;
  char* out = bytes.Reserve(simdutf::maximal_binary_length_from_base64(text.data(), text.size()));
  const auto decoded = simdutf::base64_to_binary(text.data(), text.size(), out, simdutf::base64_default_or_url);
  if (decoded.error == simdutf::INVALID_BASE64_CHARACTER) {
    return Fail(Code::kRejected, "is not base64: unexpected {} at offset {}", Quoted(text.substr(decoded.count, 1)),
                decoded.count);
  }
  if (decoded.is_err()) return Fail(Code::kRejected, "is not base64: it ends in the middle of a byte");
  bytes.Commit(decoded.count);
  return bytes;
}

void AppendBase64(std::string_view bytes, Bytes& out) {
  char* end = out.Reserve(simdutf::base64_length_from_binary(bytes.size()));
  out.Commit(simdutf::binary_to_base64(bytes.data(), bytes.size(), end));
}

}  // namespace portent
