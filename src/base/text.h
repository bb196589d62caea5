#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

bool IsUtf8(std::string_view text);

// The same text, with U+FFFD in place of each byte that is not part of a character.
std::string ToValidUtf8(std::string_view text);

std::string_view WithoutByteOrderMark(std::string_view text);

// Without the ASCII spaces, tabs and line breaks at its ends.
std::string_view Trimmed(std::string_view text);

// A caller's text made fit for a message: quoted, escaped, and cut with an ellipsis if it is long.
std::string Quoted(std::string_view text);

// Takes either alphabet, with or without padding. The error's message continues a sentence about the text.
Result<Bytes> DecodeBase64(std::string_view text);

// Writes the standard alphabet, padded.
void AppendBase64(std::string_view bytes, Bytes& out);

}  // namespace portent
