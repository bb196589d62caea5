#pragma once

#include "base/lines.h"
#include "tensor/json_document.h"

// TensorFlow's TFRecord files: each record is its length, that length's checksum, its bytes and their checksum.
namespace portent {

bool StartsTfRecord(std::string_view bytes);

// Valid until `file` is next read. Empty at the end. After damage it goes on from the next sound record.
Result<std::optional<std::string_view>> NextTfRecord(Lines& file, const Place& place);

}  // namespace portent
