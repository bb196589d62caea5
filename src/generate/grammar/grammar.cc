#include "generate/grammar/grammar.h"

#include <simdutf.h>

#include <algorithm>
#include <bit>

namespace portent {
namespace {

using Symbol = GrammarRules::Symbol;

// This runs between steps of the loop, so a token gets some tenths of a second at most.
constexpr size_t kMostWork = 100'000'000;
constexpr size_t kMostItems = 8'000'000;
constexpr size_t kNone = SIZE_MAX;

size_t WholeCharacters(std::string_view text) { return simdutf::trim_partial_utf8(text.data(), text.size()); }

// The code points that the start of a character may turn out to be. The range is empty if there are none.
std::pair<char32_t, char32_t> Completions(std::string_view start) {
  constexpr char32_t kFirstOfLength[] = {0, 0, 0x80, 0x800, 0x1'0000, 0x11'0000};
  const size_t length = std::countl_one(static_cast<uint8_t>(start[0]));
  const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
  if (length < 2 || length > 4 || start.size() >= length || !std::ranges::all_of(start.substr(1), continues)) {
    return {1, 0};
  }
  char32_t known = start[0] & (0x7F >> length);
  for (const char byte : start.substr(1)) known = known << 6 | (byte & 0x3F);
  const size_t unknown_bits = 6 * (length - start.size());
  const char32_t first = std::max<char32_t>(known << unknown_bits, kFirstOfLength[length]);
  const char32_t last = std::min<char32_t>((known + 1) << unknown_bits, kFirstOfLength[length + 1]) - 1;
  return {first, last >= 0xD800 && last <= 0xDFFF ? 0xD7FF : last};  // Surrogates are not characters.
}

}  // namespace

Grammar::Grammar(GrammarRules rules) : grammar_(std::move(rules)), latest_(grammar_.symbols.size(), kNone) {
  for (const uint32_t start : grammar_.rules[GrammarRules::kRoot].alternatives) Add({start, 0});
  Close();
}

Result<bool> Grammar::Allows(std::string_view bytes) {
  const size_t sets = sets_.size();
  const size_t items = items_.size();
  const bool allowed = Read(partial_character_ + std::string(bytes));
  sets_.resize(sets);
  items_.resize(items);
  if (work_ <= kMostWork && items <= kMostItems) return allowed;
  return Fail(Code::kRejected, "the grammar has too many readings of this response; make it less ambiguous");
}

void Grammar::Accept(std::string_view bytes) {
  work_ = 0;
  partial_character_ += bytes;
  Read(partial_character_);
  partial_character_.erase(0, WholeCharacters(partial_character_));
}

std::span<const Grammar::Item> Grammar::ItemsOf(size_t set) const {
  return std::span(items_)
      .first(set + 1 < sets_.size() ? sets_[set + 1].first : items_.size())
      .subspan(sets_[set].first);
}

bool Grammar::Takes(Item item, char32_t first, char32_t last) {
  const Symbol next = grammar_.symbols[item.symbol];
  ++work_;
  if (next.kind != Symbol::kCharacter) return false;
  work_ += grammar_.classes[next.index].size();
  return std::ranges::any_of(grammar_.classes[next.index], [&](const auto& range) {
    return std::max(first, range.first) <= std::min(last, range.second);
  });
}

bool Grammar::Read(std::string_view text) {
  const size_t whole = WholeCharacters(text);
  std::u32string characters(whole, 0);
  characters.resize(simdutf::convert_utf8_to_utf32(text.substr(0, whole), std::span(characters)));
  if (characters.empty() && whole > 0) return false;
  if (!std::ranges::all_of(characters, [&](char32_t character) { return ReadCharacter(character); })) return false;
  if (whole == text.size()) return true;
  const auto [first, last] = Completions(text.substr(whole));
  return std::ranges::any_of(ItemsOf(sets_.size() - 1), [&](Item item) { return Takes(item, first, last); });
}

bool Grammar::ReadCharacter(char32_t character) {
  for (const Item item : ItemsOf(sets_.size() - 1)) {
    if (Takes(item, character, character)) Add({item.symbol + 1, item.origin});
  }
  if (pending_.empty()) return false;
  Close();
  return true;
}

void Grammar::Add(Item item) {
  if (work_ > kMostWork) return;
  for (size_t same = latest_[item.symbol]; same != kNone; same = pending_[same].earlier) {
    ++work_;
    if (pending_[same].item.origin == item.origin) return;
  }
  work_ += 4;
  pending_.push_back({item, std::exchange(latest_[item.symbol], pending_.size())});
}

// Adds what follows from the pending items, and makes a set of them.
void Grammar::Close() {
  const auto here = static_cast<uint32_t>(sets_.size());
  bool may_end = false;
  for (size_t i = 0; i < pending_.size() && work_ <= kMostWork; ++i) {
    const Item item = pending_[i].item;
    const Symbol next = grammar_.symbols[item.symbol];
    if (next.kind == Symbol::kRule) {
      for (const uint32_t start : grammar_.rules[next.index].alternatives) Add({start, here});
      if (grammar_.rules[next.index].may_be_empty) Add({item.symbol + 1, item.origin});
    }
    if (next.kind != Symbol::kEndOfRule) continue;
    may_end = may_end || (next.index == GrammarRules::kRoot && item.origin == 0);
    if (item.origin == here) continue;  // It is empty, and so was stepped over above.
    for (const Item waiting : ItemsOf(item.origin)) {
      const Symbol wanted = grammar_.symbols[waiting.symbol];
      ++work_;
      if (wanted.kind == Symbol::kRule && wanted.index == next.index) Add({waiting.symbol + 1, waiting.origin});
    }
  }
  sets_.push_back({items_.size(), may_end});
  for (const Pending& pending : pending_) {
    latest_[pending.item.symbol] = kNone;
    if (grammar_.symbols[pending.item.symbol].kind != Symbol::kEndOfRule) items_.push_back(pending.item);
  }
  pending_.clear();
}

}  // namespace portent
