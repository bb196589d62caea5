#include "features/text/text_input.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "features/settings.h"

namespace portent {
namespace {

constexpr std::string_view kInputNames[] = {"input_ids", "attention_mask", "token_type_ids", "position_ids"};

size_t MaxTokens(const Json& model, const Json& tokenizer, const Json& sentences) {
  constexpr double kUsual = 512;
  constexpr double kUnset = 1e6;  // transformers writes 1e30.
  double most = kUnset;
  for (const Json& limit : {Member(tokenizer, "model_max_length"), Member(sentences, "max_seq_length")}) {
    if (limit.is_number()) most = limit;
  }
  if (const Json& positions = Member(model, "max_position_embeddings"); positions.is_number()) {
    // These families number their positions from two.
    const std::string family = model.value("model_type", "");
    const bool skips_two = family.contains("roberta") || family == "camembert" || family == "mpnet";
    most = std::min(most, positions.get<double>() - (skips_two ? 2 : 0));
  }
  return static_cast<size_t>(most >= 1 && most < kUnset ? most : kUsual);
}

void AppendId(int64_t id, Tensor& tensor) {
  tensor.dtype == DType::kInt64 ? tensor.Append(id) : tensor.Append(static_cast<int32_t>(id));
}

}  // namespace

Result<void> TextInput::ReadInputs(const Signature& graph) {
  for (const TensorSpec& spec : graph.inputs) {
    const auto* name = std::ranges::find(kInputNames, spec.name);
    if (name == std::end(kInputNames) || (spec.dtype != DType::kInt64 && spec.dtype != DType::kInt32) ||
        !spec.has_batch_axis || (spec.shape && spec.shape->size() != 2)) {
      return Fail(Code::kUnsupported,
                  "its input {} is {}, but a text makes only input_ids, attention_mask, token_type_ids and "
                  "position_ids, as rows of integers",
                  Quoted(spec.name), portent::Describe(spec));
    }
    inputs_.push_back({static_cast<Role>(name - kInputNames), spec.dtype});
    if (spec.shape && spec.shape->back() != kAnySize) fixed_length_ = spec.shape->back();
  }
  if (fixed_length_ == 0 || graph.FindInput("attention_mask")) return {};
  return Fail(Code::kUnsupported, "it takes exactly {} tokens, and no attention_mask to hide padding", fixed_length_);
}

Result<void> TextInput::ReadSideFiles(const std::filesystem::path& folder) {
  if (std::error_code unreadable; !exists(folder / "tokenizer.json", unreadable)) {
    return Fail(Code::kUnsupported, "there is no tokenizer.json beside the model");
  }
  const Json model = PORTENT_TRY(ReadJsonObject(folder / "config.json"));
  const Json tokenizer = PORTENT_TRY(ReadJsonObject(folder / "tokenizer_config.json"));
  const Json sentences = PORTENT_TRY(ReadJsonObject(folder / "sentence_bert_config.json"));
  const Json prompts = PORTENT_TRY(ReadJsonObject(folder / "config_sentence_transformers.json"));
  tokenizer_ = PORTENT_TRY(TextTokenizer::Load(folder / "tokenizer.json", Member(sentences, "do_lower_case") == true));
  return ReadingJson("a side file", [&]() -> Result<void> {
    max_tokens_ = MaxTokens(model, tokenizer, sentences);
    if (Member(model, "pad_token_id").is_number()) padding_id_ = model.at("pad_token_id");
    if (const Json& name = Member(prompts, "default_prompt_name"); name.is_string()) {
      prefix_ = prompts.at("prompts").at(name.get<std::string>());
    }
    return {};
  });
}

Result<std::optional<TextInput>> TextInput::Load(const Signature& graph, const std::filesystem::path& folder,
                                                 const Settings& table) {
  PORTENT_TRY(table.AllowOnly({"max_tokens", "truncate", "prefix"}));
  if (!graph.FindInput("input_ids")) {
    if (!table) return std::nullopt;
    return table.Mistake("needs a model with the input input_ids; the inputs are {}", graph.InputNames());
  }
  TextInput input;
  if (Result<void> read = input.ReadInputs(graph).and_then([&] { return input.ReadSideFiles(folder); }); !read) {
    return table ? table.Mistake("cannot be used: {}", read.error().message) : std::unexpected(read.error());
  }
  PORTENT_TRY(table["max_tokens"].Into(input.max_tokens_));
  PORTENT_TRY(table["truncate"].Into(input.truncates_));
  PORTENT_TRY(table["prefix"].Into(input.prefix_));
  if (input.fixed_length_ > 0) input.max_tokens_ = std::min(input.max_tokens_, input.fixed_length_);
  const size_t special = std::max(input.tokenizer_.Frame({}).ids.size(), input.tokenizer_.FramePair({}, {}).ids.size());
  if (input.max_tokens_ > special) return input;
  return table["max_tokens"] ? table["max_tokens"].Mistake("leaves no room beside the special tokens")
                             : Fail(Code::kUnsupported, "it takes only {} tokens", input.max_tokens_);
}

Result<TextInput::Prepared> TextInput::Prepare(std::string_view text, std::optional<std::string_view> pair,
                                               std::optional<bool> truncate) const {
  const auto encode = [&](std::string_view some) {
    return prefix_.empty() ? tokenizer_.Encode(some) : tokenizer_.Encode(prefix_ + std::string(some));
  };
  // Of a text that is far too long, the start tells as much as the whole.
  constexpr size_t kAmpleBytesPerToken = 32;
  const std::string_view start = pair ? text : text.substr(0, text.find(' ', kAmpleBytesPerToken * max_tokens_));
  TextTokenizer::Ids first = PORTENT_TRY(encode(start));
  const bool is_partial = start.size() < text.size() && first.size() > 2 * max_tokens_ && IsUtf8(text);
  if (start.size() < text.size() && !is_partial) first = PORTENT_TRY(encode(text));
  TextTokenizer::Ids second = PORTENT_TRY(tokenizer_.Encode(pair.value_or("")));
  const auto frame = [&] { return pair ? tokenizer_.FramePair(first, second) : tokenizer_.Frame(first); };
  TextTokenizer::Framed framed = frame();
  const size_t tokens = framed.ids.size();
  if (tokens == 0) return Fail(Code::kRejected, "has no tokens; send some text");
  if (tokens > max_tokens_) {
    if (!truncate.value_or(truncates_)) {
      return Fail(Code::kRejected, R"(has {}{} tokens, but the model takes {}; shorten it, or ask for "truncate")",
                  is_partial ? "over " : "", tokens, max_tokens_);
    }
    // As in `tokenizers`, the longer text gives way first, and the shorter keeps up to half.
    const size_t room = first.size() + second.size() - (tokens - max_tokens_);
    auto [shorter, longer] = first.size() > second.size() ? std::tie(second, first) : std::tie(first, second);
    shorter.resize(std::min(shorter.size(), room / 2));
    longer.resize(room - shorter.size());
    framed = frame();
  }
  return Prepared{ToTensors(framed), framed.ids.size(), tokens > max_tokens_};
}

void TextInput::PadRow(const Input& input, size_t count, Tensor& tensor) const {
  for (size_t i = 0; i < count; ++i) AppendId(input.role == Role::kIds ? padding_id_ : 0, tensor);
}

Tensors TextInput::ToTensors(const TextTokenizer::Framed& text) const {
  const size_t length = std::max({text.ids.size(), fixed_length_, size_t{1}});
  Tensors tensors;
  tensors.reserve(inputs_.size());
  for (const Input& input : inputs_) {
    Tensor& tensor = tensors.emplace_back(Tensor{.dtype = input.dtype, .shape = {1, static_cast<int64_t>(length)}});
    for (const auto [position, id] : std::views::enumerate(text.ids)) {
      const int64_t by_role[] = {id, 1, text.type_ids[position], position};
      AppendId(by_role[std::to_underlying(input.role)], tensor);
    }
    PadRow(input, length - text.ids.size(), tensor);
  }
  return tensors;
}

Tensors TextInput::Pad(std::span<const Tensors* const> texts) const {
  int64_t longest = 0;
  for (const Tensors* text : texts) longest = std::max(longest, text->front().shape[1]);
  Tensors batch;
  for (const auto& [index, input] : std::views::enumerate(inputs_)) {
    Tensor& tensor = batch.emplace_back(Tensor{.dtype = input.dtype, .shape = {std::ssize(texts), longest}});
    for (const Tensors* text : texts) {
      tensor.bytes.Append((*text)[index].bytes.view());
      PadRow(input, longest - text->front().shape[1], tensor);
    }
  }
  return batch;
}

const Tensor* TextInput::MaskIn(const Tensors& inputs) const {
  const auto mask = std::ranges::find(inputs_, Role::kMask, &Input::role);
  return mask == inputs_.end() ? nullptr : &inputs[mask - inputs_.begin()];
}

std::string TextInput::Describe() const {
  return fmt::format("texts and pairs of up to {} tokens{}; longer ones are {}", max_tokens_,
                     prefix_.empty() ? "" : ", after " + Quoted(prefix_), truncates_ ? "truncated" : "refused");
}

}  // namespace portent
