#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "base/json_file.h"

namespace portent {

// One entry of the optional portent.toml beside a model, which may well be absent. A mistake is reported with its line.
class Settings {
 public:
  static constexpr std::string_view kFile = "portent.toml";

  // The whole file.
  static Result<Settings> Read(const std::filesystem::path& folder);

  explicit operator bool() const { return !value_->is_null(); }
  [[nodiscard]] const Json& value() const { return *value_; }
  [[nodiscard]] Settings operator[](std::string_view key) const;
  [[nodiscard]] Settings Item(size_t index) const;

  // Fails unless this is absent, or a table with no other keys.
  [[nodiscard]] Result<void> AllowOnly(std::initializer_list<std::string_view> keys) const;

  // Each leaves `out` as it is if the entry is absent.
  Result<void> Into(std::string& out) const;
  Result<void> Into(bool& out) const;
  Result<void> Into(double& out) const;
  Result<void> Into(size_t& out) const;  // From 1 to a million.
  // `words` spells the values of the enumeration, in order.
  template <class Enum>
  Result<void> Into(Enum& out, std::span<const std::string_view> words) const {
    if (*this) out = static_cast<Enum>(PORTENT_TRY(IndexIn(words)));
    return {};
  }

  // The message goes on from the entry's name.
  template <class... Args>
  [[nodiscard]] std::unexpected<Error> Mistake(fmt::format_string<Args...> format, Args&&... args) const {
    return Fail(Code::kInvalid, "{} line {}: {} {}", kFile, line_, path_,
                fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  struct File;
  [[nodiscard]] Settings Child(const Json& value, std::string path) const;
  [[nodiscard]] Result<size_t> IndexIn(std::span<const std::string_view> words) const;

  std::shared_ptr<const File> file_;
  const Json* value_ = nullptr;
  std::string path_;
  size_t line_ = 1;  // If it is absent, that of the table which lacks it.
};

}  // namespace portent
