#pragma once

#include <filesystem>
#include <initializer_list>
#include <source_location>
#include <string_view>

#include "base/error.h"
#include "base/limits.h"

namespace portent::fuzz {

// One way into a family of parsers, chosen by an input's first byte. `run` says whether the parser accepted the rest.
struct Entry {
  char letter;
  bool (*run)(std::string_view input);
};

// A global one adds a target to the program. libFuzzer's programs have one each, and fuzz_replay has them all.
struct Registration {
  Registration(std::string_view target, std::initializer_list<Entry> entries);
};

bool Run(std::string_view target, std::string_view input);

// Aborts unless the property holds.
void Require(bool holds, std::string_view detail = "", std::source_location where = std::source_location::current());

// A refusal must blame the input, in words that can be sent.
void CheckRefusal(const Error& error);
template <class T>
bool Accepted(const Result<T>& result) {
  if (!result) CheckRefusal(result.error());
  return result.has_value();
}

// With the NaN and Infinity that tensors may hold.
bool IsJson(std::string_view text);

// Small, so that short inputs reach them and no input takes long.
const Limits& SmallLimits();

// Takes a byte, as a number below `count`. The digits and then the letters stand for 0, 1, 2 and so on.
size_t TakeChoice(std::string_view& input, size_t count);
// Takes all before the next ASCII record separator.
std::string_view TakePart(std::string_view& input);

// A folder of this process's own, which goes when it ends.
const std::filesystem::path& Scratch();
// Writes a file under it, or removes the file if there is no content.
std::filesystem::path Put(const std::filesystem::path& name, std::string_view content);

}  // namespace portent::fuzz
