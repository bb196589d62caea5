#pragma once

#include <simdjson.h>

#include <functional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"
#include "base/limits.h"

namespace portent {

// Values are read once, in order. Reading malformed JSON throws, and ReadJsonObject catches it.
namespace json = simdjson::ondemand;

// A place in a request, such as instances[3].image[0]. It lives on the stack and is spelled out only for an error.
class Place {
 public:
  explicit Place(std::string_view key) : key_(key) {}
  // As in "rows.csv line 3", and as in "instances[3]".
  static Place Numbered(std::string_view unit, size_t number) { return {nullptr, unit, number, true}; }
  static Place Item(std::string_view list, size_t index) { return {nullptr, list, index}; }

  [[nodiscard]] Place operator[](size_t index) const { return {this, {}, index}; }
  [[nodiscard]] Place operator[](std::string_view key) const { return {this, key, kNoIndex}; }
  [[nodiscard]] std::string Spell() const;

  // An error whose message starts with this place.
  template <class... Args>
  [[nodiscard, gnu::cold]] std::unexpected<Error> Reject(fmt::format_string<Args...> format, Args&&... args) const {
    return Fail(Code::kRejected, "{} {}", Spell(), fmt::format(format, std::forward<Args>(args)...));
  }

  // Says that `value`, which is here, should have been `wanted`.
  [[nodiscard, gnu::cold]] std::unexpected<Error> Expected(std::string_view wanted, json::value& value) const;

  // Puts this place before the message of an error that continues a sentence.
  template <class T>
  [[nodiscard]] Result<T> Blame(Result<T> result) const {
    if (!result) return Reject("{}", result.error().message);
    return result;
  }

 private:
  static constexpr size_t kNoIndex = -1;
  Place(const Place* parent, std::string_view key, size_t index, bool numbered = false)
      : parent_(parent), key_(key), index_(index), numbered_(numbered) {}

  const Place* parent_ = nullptr;
  std::string_view key_;
  size_t index_ = kNoIndex;
  bool numbered_ = false;
};

// Hands the object in `body` to `read`. If the JSON is malformed or nested too deeply, the error says so and where,
// with kInvalid, whatever `read` made of it.
Result<void> ReadJsonObject(const Bytes& body, const Limits& limits,
                            const std::function<Result<void>(json::object&)>& read);

// Steps over a value that nothing needs, making sure that it is well formed.
Result<void> SkipValue(json::value value, const Limits& limits);

// A scalar as it is spelled in the JSON.
std::string_view Spelling(json::value& value);

// Whether the value is a list or an object, at a glance.
inline bool IsList(json::value& value) { return value.type().value() == json::json_type::array; }
inline bool IsObject(json::value& value) { return value.type().value() == json::json_type::object; }

}  // namespace portent
