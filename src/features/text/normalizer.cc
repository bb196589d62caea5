#include "base/text.h"
#include "features/text/pattern.h"
#include "features/text/stages.h"
#include "features/text/unicode.h"

namespace portent {
namespace {

Normalizer Chain(std::vector<Normalizer> steps) {
  return [steps = std::move(steps)](std::string_view text) {
    std::string result(text);
    for (const Normalizer& step : steps) result = step(result);
    return result;
  };
}

Normalizer Replace(Pattern pattern, std::string replacement) {
  return [pattern = std::move(pattern), replacement = std::move(replacement)](std::string_view text) {
    return pattern.Replace(text, replacement);
  };
}

Normalizer UnicodeForm(int options) {
  return [options](std::string_view text) {
    uint8_t* mapped = nullptr;
    const ssize_t size = utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &mapped,
                                      static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
    const std::unique_ptr<uint8_t, decltype(&std::free)> owner(mapped, std::free);
    if (size < 0) throw std::runtime_error(utf8proc_errmsg(size));
    return std::string(mapped, mapped + size);
  };
}

std::string Lowercase(std::string_view text) {
  std::string lower;
  ForEachCharacter(text, [&](int32_t point, std::string_view /*bytes*/) {
    lower += point == U'İ' ? "i\u0307" : SpellCharacter(utf8proc_tolower(point));  // The one that becomes two.
  });
  return lower;
}

std::string SpaceOutChinese(std::string_view text) {
  static const Pattern ideograph(R"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF})"
                                 R"(\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])");
  std::string spaced;
  ideograph.Split(text,
                  [&](std::string_view part, bool is_match) { spaced += is_match ? fmt::format(" {} ", part) : part; });
  return spaced;
}

Normalizer Bert(const Json& settings) {
  std::vector<Normalizer> steps;
  if (settings.at("clean_text") == true) {
    steps.push_back(Replace(Pattern(R"((?![\t\n\r])[\x{FFFD}\p{Cc}\p{Cf}\p{Co}])"), ""));
    steps.push_back(Replace(Pattern(R"((?! )\p{White_Space})"), " "));
  }
  if (settings.at("handle_chinese_chars") == true) steps.emplace_back(SpaceOutChinese);
  const Json& strip_accents = Member(settings, "strip_accents");
  if ((strip_accents.is_null() ? settings.at("lowercase") : strip_accents) == true) {
    steps.push_back(UnicodeForm(UTF8PROC_DECOMPOSE));
    steps.push_back(Replace(Pattern(R"(\p{Mn})"), ""));
  }
  if (settings.at("lowercase") == true) steps.emplace_back(Lowercase);
  return Chain(std::move(steps));
}

// SentencePiece's table: the size of a double-array trie, the trie, and the strings that its leaves point at.
// libsentencepiece takes the longest match anywhere; `tokenizers` takes the shortest, a grapheme at a time.
class CharacterMap {
 public:
  explicit CharacterMap(std::string_view table) {
    uint32_t size = 0;
    table.copy(reinterpret_cast<char*>(&size), sizeof size);
    replacements_ = table.substr(sizeof size + size);
    units_.resize(size / sizeof(uint32_t));
    table.copy(reinterpret_cast<char*>(units_.data()), units_.size() * sizeof(uint32_t), sizeof size);
  }

  std::string operator()(std::string_view text) const {
    std::string mapped;
    const char* start = text.begin();
    int32_t previous = 0;
    int32_t state = 0;
    ForEachCharacter(text, [&](int32_t point, std::string_view bytes) {
      if (!utf8proc_grapheme_break_stateful(std::exchange(previous, point), point, &state)) return;
      MapGrapheme({std::exchange(start, bytes.begin()), bytes.begin()}, mapped);
    });
    MapGrapheme({start, text.end()}, mapped);
    return ToValidUtf8(mapped);
  }

 private:
  void MapGrapheme(std::string_view grapheme, std::string& out) const {
    constexpr size_t kLongestMappedWhole = 5;
    if (const char* whole = grapheme.size() <= kLongestMappedWhole ? Find(grapheme) : nullptr) {
      out += whole;
      return;
    }
    ForEachCharacter(grapheme, [&](int32_t /*point*/, std::string_view bytes) {
      const char* found = Find(bytes);
      out += found != nullptr ? found : bytes;
    });
  }

  [[nodiscard]] const char* Find(std::string_view key) const {
    const auto children = [&](uint32_t node) {
      return node ^ (units_.at(node) >> 10 << ((units_[node] & 0x200) >> 6));
    };
    uint32_t node = 0;
    for (const uint8_t byte : key) {
      node = children(node) ^ byte;
      if (byte == 0 || (units_.at(node) & 0x8000'00FF) != byte) break;
      if ((units_[node] & 0x100) != 0) return &replacements_.at(units_.at(children(node)) & 0x7FFF'FFFF);
    }
    return nullptr;
  }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Result<Normalizer> ReadNormalizer(const Json& normalizer) {
  if (normalizer.is_null()) return Chain({});
  const Json& type = normalizer.at("type");
  if (type == "Sequence") {
    std::vector<Normalizer> steps;
    for (const Json& step : normalizer.at("normalizers")) steps.push_back(PORTENT_TRY(ReadNormalizer(step)));
    return Chain(std::move(steps));
  }
  if (type == "BertNormalizer") return Bert(normalizer);
  if (type == "NFC") return UnicodeForm(UTF8PROC_COMPOSE);
  if (type == "NFD") return UnicodeForm(UTF8PROC_DECOMPOSE);
  if (type == "NFKC") return UnicodeForm(UTF8PROC_COMPOSE | UTF8PROC_COMPAT);
  if (type == "NFKD") return UnicodeForm(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);
  if (type == "Lowercase") return Lowercase;
  if (type == "StripAccents") return Replace(Pattern(R"(\p{M})"), "");
  if (type == "Replace") return Replace(Pattern::FromJson(normalizer.at("pattern")), normalizer.at("content"));
  if (type == "Strip") {
    return [left = normalizer.at("strip_left") == true, right = normalizer.at("strip_right") == true](
               std::string_view text) { return std::string(TrimSpace(text, left, right)); };
  }
  if (type == "Precompiled") {
    const Result<Bytes> table = DecodeBase64(normalizer.at("precompiled_charsmap").get<std::string>());
    if (!table) return Fail(Code::kRejected, "tokenizer.json: precompiled_charsmap {}", table.error().message);
    return CharacterMap(table->view());
  }
  return RefuseSetting("normalizer", type);
}

}  // namespace portent
