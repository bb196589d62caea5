#include "features/settings.h"

#include <fmt/ranges.h>
// toml++ asserts that a table's name starts well, and only then reports that it doesn't.
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

#include <boost/algorithm/string/predicate.hpp>
#include <cmath>
#include <map>

#include "base/text.h"

namespace portent {

struct Settings::File {
  Json root;
  std::map<const Json*, size_t> lines;

  void Copy(const toml::node& node, Json& out) {
    lines[&out] = node.source().begin.line;
    node.visit([&]<class Node>(const Node& typed) {
      if constexpr (toml::is_table<Node>) {
        out = Json::object();
        for (const auto& [key, value] : typed) Copy(value, out[key.str()]);
      } else if constexpr (toml::is_array<Node>) {
        out = Json::array_t(typed.size());
        for (size_t i = 0; i < typed.size(); ++i) Copy(typed[i], out[i]);
      } else if constexpr (toml::is_string<Node> || toml::is_number<Node> || toml::is_boolean<Node>) {
        out = typed.get();
      } else {
        out = Json::array();  // A date or a time, which suits no setting.
      }
    });
  }
};

Result<Settings> Settings::Read(const std::filesystem::path& folder) {
  auto file = std::make_shared<File>();
  try {
    std::error_code unreadable;
    if (exists(folder / kFile, unreadable))
      file->Copy(toml::parse(PORTENT_TRY(ReadTextFile(folder / kFile))), file->root);
  } catch (const toml::parse_error& error) {
    return Fail(Code::kInvalid, "{} line {}: {}", kFile, error.source().begin.line, error.description());
  }
  Settings settings;
  settings.value_ = &file->root;
  settings.file_ = std::move(file);
  PORTENT_TRY(settings.AllowOnly({"key", "image", "text", "column", "output", "safety_model"}));
  return settings;
}

Settings Settings::Child(const Json& value, std::string path) const {
  Settings child = *this;
  child.value_ = &value;
  child.path_ = std::move(path);
  if (child) child.line_ = file_->lines.at(&value);
  return child;
}

Settings Settings::operator[](std::string_view key) const {
  return Child(Member(*value_, key), fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
}

Settings Settings::Item(size_t index) const { return Child(value_->at(index), path_); }

Result<void> Settings::AllowOnly(std::initializer_list<std::string_view> keys) const {
  if (*this && !value_->is_object()) return Mistake("must be a table, as in [{}]", path_);
  for (const auto& [key, value] : value_->items()) {
    if (std::ranges::contains(keys, key)) continue;
    return Fail(Code::kInvalid, "{} line {}: unknown key {}; the keys{} are {}", kFile, file_->lines.at(&value),
                Quoted(key), path_.empty() ? "" : " of " + path_, fmt::join(keys, ", "));
  }
  return {};
}

Result<void> Settings::Into(std::string& out) const {
  if (*this && !value_->is_string()) return Mistake("must be a quoted string");
  if (*this) out = *value_;
  return {};
}

Result<void> Settings::Into(bool& out) const {
  if (*this && !value_->is_boolean()) return Mistake("must be true or false");
  if (*this) out = *value_;
  return {};
}

Result<void> Settings::Into(double& out) const {
  if (*this && (!value_->is_number() || !std::isfinite(value_->get<double>()))) return Mistake("must be a number");
  if (*this) out = *value_;
  return {};
}

Result<void> Settings::Into(size_t& out) const {
  constexpr int64_t kLargest = 1'000'000;
  if (*this && (!value_->is_number_integer() || *value_ < 1 || *value_ > kLargest)) {
    return Mistake("must be a whole number from 1 to {}", kLargest);
  }
  if (*this) out = *value_;
  return {};
}

Result<size_t> Settings::IndexIn(std::span<const std::string_view> words) const {
  const std::string given = value_->is_string() ? value_->get<std::string>() : "";
  const auto found = std::ranges::find_if(words, [&](std::string_view word) { return boost::iequals(word, given); });
  if (found == words.end()) return Mistake("must be one of {:?}", fmt::join(words, ", "));
  return found - words.begin();
}

}  // namespace portent
