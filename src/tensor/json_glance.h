#pragma once

#include "tensor/json_document.h"

// For looking at a value before reading it, which simdjson hardly allows.
namespace portent {

// The first character inside a list or object. Its token, with any spaces, is followed by the rest of the body.
inline char FirstInside(json::value& value) {
  const std::string_view token = value.raw_json_token();
  return token.data()[token.size()];
}

// simdjson can't enter an empty list or object twice.
inline bool IsEmptyContainer(json::value& value) {
  return (IsList(value) && FirstInside(value) == ']') || (IsObject(value) && FirstInside(value) == '}');
}

// Goes back to before a value. array::reset() stays inside the list, and entering it again from there is undefined.
inline void Rewind(json::value& value) {
  struct Value : json::value {
    using json::value::iter;
  };
  struct Iterator : json::value_iterator {
    using json::value_iterator::move_at_start;
  };
  ((value.*&Value::iter).*&Iterator::move_at_start)();
}

}  // namespace portent
