#pragma once

#include <string_view>

#include "base/bytes.h"
#include "tensor/tensor.h"

namespace portent {

// A JSON string. Bytes that aren't UTF-8 become U+FFFD, so this is for names and messages, not for data.
void WriteString(std::string_view text, Bytes& out);
std::string JsonString(std::string_view text);

// Writes "key": with its colon.
void WriteKey(std::string_view key, Bytes& out);

void WriteShape(ShapeView shape, Bytes& out);

// Closes a list or object whose every entry was followed by a comma.
void Close(char bracket, Bytes& out);

// How strings that hold bytes are written: as {"<key>": "<base64>"}.
struct BinaryStrings {
  std::string_view key = "b64";
  bool always = false;  // Otherwise only those that aren't UTF-8.
};

// Writes a tensor as nested lists, and a keyed last axis as objects.
void WriteTensor(const Tensor& tensor, BinaryStrings binary, Bytes& out);

// The same for one entry of its first axis.
void WriteRow(const Tensor& tensor, size_t row, BinaryStrings binary, Bytes& out);

// Writes each row of a matrix of floats as a list followed by `end`, which is quicker than one by one. For any other
// tensor it writes nothing, and returns false.
bool WriteFloatRows(const Tensor& tensor, char end, Bytes& out);

// Writes the elements as one flat list, whatever the shape and keys.
void WriteFlat(const Tensor& tensor, BinaryStrings binary, Bytes& out);

}  // namespace portent
