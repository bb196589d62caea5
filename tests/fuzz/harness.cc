#include "tests/fuzz/harness.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <vector>

#include "base/files.h"
#include "base/json_file.h"
#include "base/text.h"

// Only libFuzzer has it, and only libFuzzer calls what needs it.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace portent::fuzz {
namespace {

namespace fs = std::filesystem;

std::map<std::string_view, std::vector<Entry>>& Targets() {
  static std::map<std::string_view, std::vector<Entry>> targets;
  return targets;
}

// The first value of JSON or TOML that starts after `from`, roughly.
std::string_view ValueAfter(std::string_view text, size_t from) {
  const size_t start = std::min(text.find_first_of(":=,[", from), text.size() - 1) + 1;
  size_t end = start;
  bool quoted = false;
  for (int depth = 0; end < text.size(); ++end) {
    const char c = text[end];
    if (c == '"' && text[end - 1] != '\\') quoted = !quoted;
    if (quoted) continue;
    if (depth == 0 && std::string_view(",]}\n\x1e").contains(c)) break;
    depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
  }
  return text.substr(start, end - start);
}

// Changing bytes seldom leaves a document well formed, so this changes a whole value.
std::string WithAnotherValue(std::string_view text, std::minstd_rand& random) {
  constexpr std::string_view kValues[] = {"null",
                                          "true",
                                          "false",
                                          "0",
                                          "1",
                                          "2",
                                          "-1",
                                          "-0.0",
                                          "0.5",
                                          "255",
                                          "65536",
                                          "1000000",
                                          "2147483647",
                                          "4294967296",
                                          "9223372036854775807",
                                          "-9223372036854775808",
                                          "18446744073709551615",
                                          "1e30",
                                          "1e300",
                                          "1e-300",
                                          "[]",
                                          "{}",
                                          "[[]]",
                                          "[null]",
                                          R"("")",
                                          R"(" ")",
                                          R"("\u0000")",
                                          R"("é")",
                                          R"("\"")",
                                          R"("\n")",
                                          R"("\\")"};
  const std::string_view value = ValueAfter(text, random() % text.size());
  const std::string_view choices[] = {kValues[random() % std::size(kValues)], ValueAfter(text, random() % text.size())};
  const std::string_view other = choices[random() % 3 / 2];
  const std::string forms[] = {std::string(other),
                               std::string(other),
                               std::string(other),
                               fmt::format("[{}]", value),
                               fmt::format("{},{}", value, other),
                               fmt::format("{0},{0}", value)};
  return std::string(text).replace(value.data() - text.data(), value.size(), forms[random() % std::size(forms)]);
}

}  // namespace

Registration::Registration(std::string_view target, std::initializer_list<Entry> entries) {
  Targets()[target] = entries;
}

bool Run(std::string_view target, std::string_view input) {
  for (const Entry& entry : Targets().at(target)) {
    if (input.starts_with(entry.letter)) return entry.run(input.substr(1));
  }
  return false;
}

void Require(bool holds, std::string_view detail, std::source_location where) {
  if (holds) return;
  fmt::println(stderr, "{}:{}: a property does not hold: {:?}", where.file_name(), where.line(), detail);
  std::abort();
}

void CheckRefusal(const Error& error) {
  Require(error.code != Code::kInternal && !error.message.empty() && IsUtf8(error.message), error.message);
}

bool IsJson(std::string_view text) { return text.contains("NaN") || text.contains("Infinity") || Json::accept(text); }

const Limits& SmallLimits() {
  static const Limits limits = [] {
    Limits small;
    small.max_header_bytes = kKiB;
    small.max_body_bytes = 16 * kKiB;
    small.max_text_bytes = 2 * kKiB;
    small.max_instances = 100;
    small.max_elements = 16 * kKiB;
    small.max_strings = 256;
    small.max_pixels = 16 * kKiB;
    return small;
  }();
  return limits;
}

size_t TakeChoice(std::string_view& input, size_t count) {
  if (input.empty()) return 0;
  const auto byte = static_cast<uint8_t>(input[0]);
  input.remove_prefix(1);
  return static_cast<uint8_t>(byte >= 'a' ? byte - 'a' + 10 : byte - '0') % count;
}

std::string_view TakePart(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\x1e'));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

const fs::path& Scratch() {
  static const struct Folder {
    fs::path path;
    Folder() {
      std::string name = fs::temp_directory_path() / "portent-fuzz-XXXXXX";
      Require(mkdtemp(name.data()) != nullptr, name);
      path = name;
    }
    ~Folder() { fs::remove_all(path); }
  } folder;
  return folder.path;
}

fs::path Put(const fs::path& name, std::string_view content) {
  fs::path file = Scratch() / name;
  if (content.empty()) {
    fs::remove(file);
  } else {
    if (name.has_parent_path()) fs::create_directories(file.parent_path());
    Require(WriteAll(Descriptor(file, O_WRONLY | O_CREAT | O_TRUNC), content, file).has_value(), file.native());
  }
  return file;
}

}  // namespace portent::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  portent::fuzz::Run(portent::fuzz::Targets().begin()->first, {reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 3 != 0) return LLVMFuzzerMutate(data, size, most);
  char* text = reinterpret_cast<char*>(data);
  return portent::fuzz::WithAnotherValue({text, size}, random).copy(text, most);
}
