#include "catalog/convert/text_splitting.h"

#include "base/json_file.h"
#include "catalog/convert/unsupported.h"

namespace portent {
namespace {

constexpr std::string_view kFile = "tokenizer.json";

// A normalizer or pre-tokenizer as a flat list, less what has no bearing on token ids.
Json Steps(const Json& stage, std::string_view list_key) {
  if (stage.is_null()) return Json::array();
  Json steps = stage.at("type") == "Sequence" ? stage.at(list_key) : Json::array({stage});
  for (Json& step : steps) {
    if (step.at("type") != "ByteLevel") continue;
    step.erase("trim_offsets");
    step.emplace("use_regex", true);
  }
  return steps;
}

Json ByteLevel(bool use_regex) {
  return {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", use_regex}};
}

// Llama 3 and Qwen split text alike, except for how many digits they keep together.
Json WordsAndNumbers(std::string_view number) {
  const std::string pattern = fmt::format(
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
      number);
  const Json split{{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}, {"invert", false}};
  return Json::array({split, ByteLevel(false)});
}

Result<TextSplitting> RecognizeByteLevel(const Json& normalizers, const Json& splitters, bool ignore_merges) {
  TextSplitting splitting;
  const Json digits{{"type", "Digits"}, {"individual_digits", true}};
  if (splitters == Json::array({ByteLevel(true)})) {
    splitting.pre_tokenizer = "gpt-2";
  } else if (splitters == Json::array({digits, ByteLevel(true)})) {
    splitting.pre_tokenizer = "smollm";
  } else if (splitters == WordsAndNumbers(R"(\p{N})")) {
    splitting.pre_tokenizer = "qwen2";
  } else if (splitters == WordsAndNumbers(R"(\p{N}{1,3})")) {
    splitting.pre_tokenizer = ignore_merges ? "llama-bpe" : "smaug-bpe";
  } else {
    return Unsupported(kFile, "pre_tokenizer", splitters);
  }
  // libllama ties this option to the name of the rules.
  if (ignore_merges && splitting.pre_tokenizer != "llama-bpe") return Unsupported(kFile, "ignore_merges", true);

  if (normalizers == Json::parse(R"([{"type": "NFC"}])")) {
    splitting.caveats.emplace_back(
        "text is not normalized: send it in NFC to get the token ids that transformers gives");
  } else if (!normalizers.empty()) {
    return Unsupported(kFile, "normalizer", normalizers);
  }
  return splitting;
}

// Older files mark spaces with normalizers, newer ones with a Metaspace pre-tokenizer.
Result<TextSplitting> RecognizeSentencePiece(const Json& normalizers, const Json& splitters) {
  TextSplitting splitting{.sentencepiece = true, .pre_tokenizer = "default"};
  const Json prepend{{"type", "Prepend"}, {"prepend", "▁"}};
  const Json replace{{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", "▁"}};
  if (splitters.empty()) {
    splitting.space_prefix = splitting.prefix_by_normalizer = normalizers == Json::array({prepend, replace});
    if (!splitting.space_prefix && normalizers != Json::array({replace})) {
      return Unsupported(kFile, "normalizer", normalizers);
    }
    return splitting;
  }
  const Json& step = splitters.at(0);
  if (splitters.size() != 1 || step.at("type") != "Metaspace" || Member(step, "replacement") != "▁" ||
      Member(step, "split") != false) {
    return Unsupported(kFile, "pre_tokenizer", splitters);
  }
  if (!normalizers.empty()) return Unsupported(kFile, "normalizer", normalizers);
  splitting.space_prefix = Member(step, "prepend_scheme") != "never";
  if (splitting.space_prefix) {
    splitting.caveats.emplace_back(
        "a space is put before all text, as in SentencePiece; transformers may leave it out after a control token, "
        "or when the text starts with a space");
  }
  return splitting;
}

}  // namespace

Result<TextSplitting> RecognizeSplitting(const Json& tokenizer) {
  const Json& model = tokenizer.at("model");
  if (Member(model, "type") != "BPE") return Unsupported(kFile, "model.type", Member(model, "type"));
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = Member(model, key);
    if (!value.is_null() && value != Json("") && value != 0) return Unsupported(kFile, key, value);
  }
  const Json normalizers = Steps(Member(tokenizer, "normalizer"), "normalizers");
  const Json splitters = Steps(Member(tokenizer, "pre_tokenizer"), "pretokenizers");
  const bool ignore_merges = Member(model, "ignore_merges") == true;
  const bool byte_level = !splitters.empty() && splitters.back().at("type") == "ByteLevel";
  if (byte_level || Member(model, "byte_fallback") != true) {
    return RecognizeByteLevel(normalizers, splitters, ignore_merges);
  }
  if (ignore_merges) return Unsupported(kFile, "ignore_merges", true);
  return RecognizeSentencePiece(normalizers, splitters);
}

}  // namespace portent
