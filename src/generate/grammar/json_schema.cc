#include "generate/grammar/json_schema.h"

#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "base/json_file.h"
#include "base/text.h"
#include "generate/grammar/gbnf.h"
#include "generate/grammar/number_range.h"

namespace portent {
namespace {

using Schema = nlohmann::ordered_json;  // Properties are written in the order given.

constexpr size_t kDeepestReferences = 256;
constexpr size_t kMostMembers = 5000;  // Of one object, which ordered_json searches from end to end for each.

// Space is bounded, or a model could write it for ever.
constexpr std::string_view kBasicRules = R"(
space ::= | " " | "\n" [ \t]{0,20}
comma ::= "," space
character ::= [^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" ([0-9a-cA-CeEfF] hex | [dD] [0-7]) hex hex)
hex ::= [0-9a-fA-F]
string ::= "\"" character* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,17})
number ::= integer ("." [0-9]{1,17})? ([eE] [-+]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
member ::= string ":" " "? value
value ::= string | number | boolean | null | "[" space (value (comma value)* space)? "]" | "{" space (member (comma member)* space)? "}"
)";

constexpr std::string_view kAnnotations[] = {"$schema",  "$comment",    "$defs",     "definitions",
                                             "title",    "description", "default",   "examples",
                                             "readOnly", "writeOnly",   "deprecated"};
constexpr std::string_view kTypes[] = {"object", "array", "string", "number", "integer", "boolean", "null"};
constexpr std::string_view kTypeKeywords[] = {"type",
                                              "properties",
                                              "required",
                                              "additionalProperties",
                                              "items",
                                              "minItems",
                                              "maxItems",
                                              "minLength",
                                              "maxLength",
                                              "minimum",
                                              "maximum",
                                              "exclusiveMinimum",
                                              "exclusiveMaximum"};

std::string Literal(std::string_view text) {
  std::string literal = "\"";
  for (const char character : text) {
    literal.append(character == '"' || character == '\\' ? 1 : 0, '\\') += character;
  }
  return literal + '"';
}

bool HasType(const Schema& value, std::string_view type) {
  if (type == "integer") return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return type == value.type_name();
}

// One schema object and its place in the whole.
struct Node {
  const Schema& schema;
  std::string path;

  [[nodiscard]] bool Has(std::string_view key) const { return schema.contains(key); }
  Node operator[](std::string_view key) const { return Child(key, schema.at(key)); }
  [[nodiscard]] Node Item(size_t index) const { return Child(std::to_string(index), schema.at(index)); }
  [[nodiscard]] Node Child(std::string_view key, const Schema& child) const {
    constexpr size_t kLongestPath = 256;  // A message shows less.
    return {child, fmt::format("{}/{}", std::string_view(path).substr(0, kLongestPath), key)};
  }
  [[nodiscard]] std::unexpected<Error> Refuse(std::string_view why) const {
    return Fail(Code::kRejected, "json_schema at {} {}", Quoted(path), why);
  }

  [[nodiscard]] Result<void> AllowOnly(std::span<const std::string_view> keywords, std::string_view beside = "") const {
    for (const auto& [key, value] : schema.items()) {
      if (std::ranges::contains(keywords, key) || std::ranges::contains(kAnnotations, key) || key == beside) continue;
      return Refuse(fmt::format("has the keyword {}, which is not supported{}{}", Quoted(key),
                                beside.empty() ? "" : " beside ", beside));
    }
    return {};
  }

  [[nodiscard]] Result<std::vector<std::string>> Types() const {
    if (!Has("type")) return std::vector<std::string>(std::begin(kTypes), std::end(kTypes));
    std::vector<std::string> types;
    for (const Schema& type : schema["type"]) {
      if (!type.is_string() || !std::ranges::contains(kTypes, type.get<std::string>())) {
        return (*this)["type"].Refuse("names no JSON type");
      }
      if (!std::ranges::contains(types, type.get<std::string>())) types.push_back(type);
    }
    return types;
  }

  struct Counts {
    size_t least = 0;
    std::optional<size_t> most;

    [[nodiscard]] std::string Spell(size_t fewer = 0) const {
      return fmt::format("{{{},{}}}", std::max(least, fewer) - fewer, most ? std::to_string(*most - fewer) : "");
    }
  };

  [[nodiscard]] Result<Counts> ReadCounts(std::string_view least, std::string_view most) const {
    for (const std::string_view key : {least, most}) {
      if (Has(key) && (!schema[key].is_number_unsigned() || schema[key] > kMostRepeats)) {
        return (*this)[key].Refuse(fmt::format("must be a count of at most {}", kMostRepeats));
      }
    }
    Counts counts{schema.value(least, size_t{0})};
    if (Has(most)) counts.most = schema[most].get<size_t>();
    if (counts.most.value_or(SIZE_MAX) < counts.least) return Refuse("allows no value");
    return counts;
  }
};

Result<std::string> AnyOf(const std::vector<std::string>& choices, const Node& node) {
  if (choices.empty()) return node.Refuse("allows no value");
  return fmt::format("{}", fmt::join(choices, " | "));
}

// The JSON texts that an enum or a const allows, sorted.
Result<std::vector<std::string>> Listed(const Node& node, std::string_view keyword) {
  constexpr std::string_view kBeside[] = {"type"};
  PORTENT_TRY(node.AllowOnly(kBeside, keyword));
  const std::vector<std::string> types = PORTENT_TRY(node.Types());
  const Schema values = keyword == "const" ? Schema::array({node.schema[keyword]}) : node.schema[keyword];
  if (!values.is_array()) return node[keyword].Refuse("must be a list");
  std::set<std::string> texts;
  for (const Schema& value : values) {
    if (std::ranges::any_of(types, [&](const std::string& type) { return HasType(value, type); })) {
      texts.insert(value.dump());
    }
  }
  if (texts.empty()) return node.Refuse("allows no value");
  return std::vector(std::from_range, texts);
}

// In bytes, of the whole characters that both start with.
size_t SharedStart(std::string_view a, std::string_view b) {
  size_t length = std::ranges::mismatch(a, b).in1 - a.begin();
  while (length < a.size() && (a[length] & 0xC0) == 0x80) --length;
  return length;
}

size_t WidestObject(const Json& value) {
  size_t widest = value.is_object() ? value.size() : 0;
  if (!value.is_structured()) return widest;
  for (const Json& child : value) widest = std::max(widest, WidestObject(child));
  return widest;
}

Result<std::string> Number(const Node& node, const std::string& type) {
  int64_t least = -kLargestNumber;
  int64_t most = kLargestNumber;
  bool bounded = false;
  for (const std::string_view key : {"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"}) {
    if (!node.Has(key)) continue;
    const Schema& bound = node.schema[key];
    const int64_t step = key.starts_with("exclusive") ? 1 : 0;
    if (type == "number" && step > 0) return node[key].Refuse("is supported only for integers");
    if (!HasType(bound, "integer")) return node[key].Refuse("is supported only as a whole number");
    const double size = bound.get<double>();
    const int64_t whole =
        std::abs(size) < 2e18 ? bound.get<int64_t>() : static_cast<int64_t>(std::copysign(2e18, size));
    if (key.ends_with("inimum")) least = std::max(least, whole + step);
    if (key.ends_with("aximum")) most = std::min(most, whole - step);
    bounded = true;
  }
  if (least > most) return node.Refuse("allows no value of up to 18 digits");
  return bounded ? NumberRange(least, most, type == "number") : type;
}

class Translator {
 public:
  explicit Translator(const Schema& root) : root_(root) {}

  Result<std::string> Translate() {
    const std::string root = PORTENT_TRY(Rule({root_, "#"}));
    return fmt::format("root ::= {}\n{}{}", root, rules_, kBasicRules);
  }

 private:
  std::string NewName() { return fmt::format("r{}", names_++); }
  std::string Define(std::string name, std::string_view expression) {
    rules_ += fmt::format("{} ::= {}\n", name, expression);
    return name;
  }

  // Naming a schema before translating it lets it refer to itself.
  Result<std::string> Rule(const Node& node) {
    if (const auto known = rule_of_.find(&node.schema); known != rule_of_.end()) return known->second;
    if (++depth_ > kDeepestReferences) return node.Refuse(fmt::format("lies over {} schemas deep", kDeepestReferences));
    const std::string name = rule_of_[&node.schema] = NewName();
    const std::string expression = PORTENT_TRY(Expression(node));
    --depth_;
    return Define(name, expression);
  }

  // Sorted texts, less the `skipped` bytes that they share. As a tree, since each token is tried on every open choice.
  std::string OneOf(std::span<const std::string> texts, size_t skipped = 0) {
    const auto rest = [&](const std::string& text) { return std::string_view(text).substr(skipped); };
    const auto start_alike = [&](const auto& a, const auto& b) { return SharedStart(rest(a), rest(b)) > 0; };
    std::vector<std::string> choices;
    for (const std::span<const std::string> alike : std::views::chunk_by(texts, start_alike)) {
      const size_t shared = SharedStart(rest(alike.front()), rest(alike.back()));
      choices.push_back(Literal(rest(alike.front()).substr(0, shared)));
      if (alike.size() > 1) choices.back() += " " + Define(NewName(), OneOf(alike, skipped + shared));
    }
    return fmt::to_string(fmt::join(choices, " | "));
  }

  Result<std::string> RuleOrAnything(const Node& node, std::string_view key) {
    return node.Has(key) ? Rule(node[key]) : "value";
  }

  Result<std::string> Expression(const Node& node) {
    if (node.schema == true) return "value";
    if (!node.schema.is_object()) return node.Refuse("must be an object or true");
    if (node.Has("$ref")) return Reference(node);
    if (node.Has("const")) return OneOf(PORTENT_TRY(Listed(node, "const")));
    if (node.Has("enum")) return OneOf(PORTENT_TRY(Listed(node, "enum")));
    std::vector<std::string> choices;
    if (node.Has("anyOf")) {
      PORTENT_TRY(node.AllowOnly({}, "anyOf"));
      if (!node.schema["anyOf"].is_array()) return node["anyOf"].Refuse("must be a list");
      for (size_t i = 0; i < node.schema["anyOf"].size(); ++i) {
        choices.push_back(PORTENT_TRY(Rule(node["anyOf"].Item(i))));
      }
      return AnyOf(choices, node);
    }
    PORTENT_TRY(node.AllowOnly(kTypeKeywords));
    // With no type, one that the keywords speak of is surely what is wanted.
    if (!node.Has("type") && node.Has("properties")) return Object(node);
    if (!node.Has("type") && node.Has("items")) return Array(node);
    const std::vector<std::string> types = PORTENT_TRY(node.Types());
    for (const std::string& type : types) choices.push_back(PORTENT_TRY(OfType(node, type)));
    return AnyOf(choices, node);
  }

  Result<std::string> Reference(const Node& node) {
    PORTENT_TRY(node.AllowOnly({}, "$ref"));
    const std::string target = node.schema["$ref"].is_string() ? node.schema["$ref"].get<std::string>() : "";
    if (!(target == "#" || target.starts_with("#/")) || !root_.contains(Schema::json_pointer(target.substr(1)))) {
      return node["$ref"].Refuse(R"(must point into this schema, as "#/$defs/name" does)");
    }
    return Rule({root_.at(Schema::json_pointer(target.substr(1))), target});
  }

  Result<std::string> OfType(const Node& node, const std::string& type) {
    if (type == "object") return Object(node);
    if (type == "array") return Array(node);
    if (type == "number" || type == "integer") return Number(node, type);
    if (type != "string") return type;
    return fmt::format(R"("\"" character{} "\"")", PORTENT_TRY(node.ReadCounts("minLength", "maxLength")).Spell());
  }

  Result<std::string> Array(const Node& node) {
    const Node::Counts counts = PORTENT_TRY(node.ReadCounts("minItems", "maxItems"));
    const std::string item = PORTENT_TRY(RuleOrAnything(node, "items"));
    if (counts.most == 0) return R"("[]")";
    const std::string next = Define(NewName(), "comma " + item);
    return fmt::format(R"("[" space ({} {}{} space){} "]")", item, next, counts.Spell(1), counts.least == 0 ? "?" : "");
  }

  // If any property is named, only named ones are written.
  Result<std::string> Object(const Node& node) {
    const Schema listed = node.schema.value("required", Schema::array());
    if (!listed.is_array() || !std::ranges::all_of(listed, &Schema::is_string)) {
      return node["required"].Refuse("must be a list of names");
    }
    const auto required = listed.get<std::set<std::string>>();
    const Schema none = Schema::object();
    const Node properties = node.Has("properties") ? node["properties"] : Node{none};
    if (!properties.schema.is_object()) return properties.Refuse("must be an object");
    const bool closed = node.Has("additionalProperties") && node.schema["additionalProperties"] == false;
    const std::string other = closed ? "" : PORTENT_TRY(RuleOrAnything(node, "additionalProperties"));

    std::vector<std::pair<std::string, std::string>> rules;  // By name.
    std::set<std::string> unnamed = required;
    for (const auto& [name, schema] : properties.schema.items()) {
      rules.emplace_back(name, PORTENT_TRY(Rule(properties.Child(name, schema))));
      unnamed.erase(name);
    }
    for (const std::string name : listed) {
      if (unnamed.erase(name) == 0) continue;
      if (closed) return node.Refuse(fmt::format("requires {}, which it does not allow", Quoted(name)));
      rules.emplace_back(name, other);
    }
    if (rules.empty() && !closed) {
      return fmt::format(R"("{{" space ({0} (comma {0})* space)? "}}")", R"(string ":" " "? )" + other);
    }

    // From the last property back: what may come first from here on, and what may follow an earlier property.
    std::string first = R"("")";
    std::string later = "space";
    for (const auto& [name, rule] : std::views::reverse(rules)) {
      const std::string member = fmt::format(R"({} ":" " "? {})", Literal(Schema(name).dump()), rule);
      const bool optional = !required.contains(name);
      first = Define(NewName(), fmt::format("{} {}{}{}", member, later, optional ? " | " : "", optional ? first : ""));
      later = Define(NewName(), fmt::format("(comma {}){} {}", member, optional ? "?" : "", later));
    }
    return fmt::format(R"("{{" space {} "}}")", first);
  }

  const Schema& root_;
  std::map<const Schema*, std::string> rule_of_;
  std::string rules_;
  size_t names_ = 0;
  size_t depth_ = 0;
};

}  // namespace

Result<std::string> SchemaToGbnf(std::string_view schema) {
  if (const size_t widest = WidestObject(PORTENT_TRY(ParseJson(schema, "json_schema"))); widest > kMostMembers) {
    return Fail(Code::kRejected, "json_schema has an object of {} members, and may have {}", widest, kMostMembers);
  }
  return ReadingJson("json_schema", [&] { return Translator(Schema::parse(schema)).Translate(); });
}

}  // namespace portent
