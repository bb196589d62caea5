#pragma once

#include <algorithm>
#include <span>

#include "base/bytes.h"
#include "base/json_file.h"

// How the bodies that create Cloud ML's models, versions and jobs are checked.
namespace portent {

struct FieldKind {
  std::string_view name;
  bool (*fits)(const Json&);
};

inline bool HoldsOnlyText(const Json& value) { return std::ranges::all_of(value, &Json::is_string); }

inline constexpr FieldKind kText{"a string", [](const Json& value) { return value.is_string(); }};
inline constexpr FieldKind kFlag{"true or false", [](const Json& value) { return value.is_boolean(); }};
inline constexpr FieldKind kObject{"an object", [](const Json& value) { return value.is_object(); }};
inline constexpr FieldKind kTexts{"a list of strings",
                                  [](const Json& value) { return value.is_array() && HoldsOnlyText(value); }};
inline constexpr FieldKind kLabels{"an object of strings",
                                   [](const Json& value) { return value.is_object() && HoldsOnlyText(value); }};

struct KeptField {
  std::string_view name;
  FieldKind kind;
};

// Google's APIs take deployment_uri as well as deploymentUri.
std::string ToCamelCase(std::string_view key);

// The fields of an object, in camel case. Null and output-only ones are left out, and any other is refused.
Result<Json> KeepFields(const Json& given, std::span<const KeptField> fields);
Result<Json> DecodeResource(const Bytes& body, std::span<const KeptField> fields);

Result<void> CheckResourceName(std::string_view field, std::string_view name);

}  // namespace portent
