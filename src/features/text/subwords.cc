#include <boost/unordered/unordered_flat_map.hpp>
#include <queue>

#include "features/text/stages.h"
#include "features/text/unicode.h"

namespace portent {
namespace {

constexpr int32_t kNone = -1;

class Vocabulary {
 public:
  Vocabulary() = default;
  explicit Vocabulary(const Json& ids) {
    for (const auto& [piece, id] : ids.items()) Add(piece, id);
  }

  void Add(const std::string& piece, int32_t id) {
    ids_[piece] = id;
    longest_ = std::max(longest_, piece.size());
  }

  [[nodiscard]] int32_t Find(std::string_view piece) const {
    const auto found = ids_.find(piece);
    return found == ids_.end() ? kNone : found->second;
  }

  [[nodiscard]] int32_t At(std::string_view piece) const {
    if (Find(piece) == kNone) throw std::runtime_error(fmt::format("the vocabulary lacks {}", Shown(piece)));
    return Find(piece);
  }

  [[nodiscard]] size_t longest() const { return longest_; }

 private:
  struct Hash : boost::hash<std::string_view> {
    using is_transparent = void;
  };
  boost::unordered_flat_map<std::string, int32_t, Hash, std::equal_to<>> ids_;
  size_t longest_ = 0;
};

// Takes the longest known piece, again and again. A word that can't be finished that way is unknown as a whole.
class WordPiece {
 public:
  explicit WordPiece(const Json& model)
      : vocabulary_(model.at("vocab")),
        unknown_(vocabulary_.At(model.at("unk_token").get<std::string>())),
        prefix_(model.at("continuing_subword_prefix")),
        most_characters_(model.at("max_input_chars_per_word")) {}

  void operator()(std::string_view word, TextIds& ids) const {
    const size_t before = ids.size();
    size_t characters = 0;
    ForEachCharacter(word, [&](int32_t /*point*/, std::string_view /*bytes*/) { ++characters; });
    for (size_t start = 0; characters <= most_characters_ && start < word.size();) {
      std::string piece = std::string(start > 0 ? prefix_ : "").append(word.substr(start, vocabulary_.longest()));
      const size_t marked = start > 0 ? prefix_.size() : 0;
      while (piece.size() > marked && vocabulary_.Find(piece) == kNone) piece.pop_back();
      if (piece.size() == marked) break;
      ids.push_back(vocabulary_.Find(piece));
      start += piece.size() - marked;
      if (start == word.size()) return;
    }
    ids.resize(before);
    ids.push_back(unknown_);
  }

 private:
  Vocabulary vocabulary_;
  int32_t unknown_;
  std::string prefix_;
  size_t most_characters_;
};

// Joins neighbours, in the order that the merges were learnt, and from the left.
class BytePairs {
 public:
  explicit BytePairs(const Json& model)
      : vocabulary_(model.at("vocab")),
        unknown_(Member(model, "unk_token").is_null() ? kNone
                                                      : vocabulary_.At(model.at("unk_token").get<std::string>())),
        tries_whole_words_(Member(model, "ignore_merges") == true) {
    int32_t rank = 0;
    for (const Json& merge : model.at("merges")) {
      const std::string line = merge.is_string() ? merge.get<std::string>() : "";
      const std::string left = merge.is_string() ? line.substr(0, line.find(' ')) : merge.at(0).get<std::string>();
      const std::string right = merge.is_string() ? line.substr(left.size() + 1) : merge.at(1).get<std::string>();
      merges_[{vocabulary_.At(left), vocabulary_.At(right)}] = {rank++, vocabulary_.At(left + right)};
    }
  }

  void operator()(std::string_view word, TextIds& ids) const {
    if (tries_whole_words_ && vocabulary_.Find(word) != kNone) return ids.push_back(vocabulary_.Find(word));
    std::vector<Symbol> symbols;
    ForEachCharacter(word, [&](int32_t /*point*/, std::string_view bytes) {
      const int32_t id = vocabulary_.Find(bytes) != kNone ? vocabulary_.Find(bytes) : unknown_;
      if (id != kNone) symbols.push_back({id, symbols.size() - 1, symbols.size() + 1});
    });
    MergeAll(symbols);
    for (size_t at = 0; at < symbols.size(); at = symbols[at].next) ids.push_back(symbols[at].id);
  }

 private:
  struct Merge {
    int32_t rank;
    int32_t id;
  };
  struct Symbol {
    int32_t id;
    size_t previous, next;  // Out of range at the ends.
  };

  void MergeAll(std::vector<Symbol>& symbols) const {
    const auto merge_at = [&](size_t at) -> const Merge* {
      if (at >= symbols.size() || symbols[at].next >= symbols.size()) return nullptr;
      const auto found = merges_.find({symbols[at].id, symbols[symbols[at].next].id});
      return found == merges_.end() ? nullptr : &found->second;
    };
    using Candidate = std::pair<int32_t, size_t>;
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto consider = [&](size_t at) {
      if (const Merge* merge = merge_at(at)) candidates.emplace(merge->rank, at);
    };
    for (size_t at = 0; at < symbols.size(); ++at) consider(at);
    while (!candidates.empty()) {
      const auto [rank, at] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(at);
      if (merge == nullptr || merge->rank != rank) continue;
      Symbol& absorbed = symbols[symbols[at].next];
      symbols[at] = {merge->id, symbols[at].previous, absorbed.next};
      absorbed.id = kNone;
      if (absorbed.next < symbols.size()) symbols[absorbed.next].previous = at;
      consider(symbols[at].previous);
      consider(at);
    }
  }

  Vocabulary vocabulary_;
  int32_t unknown_;
  bool tries_whole_words_;
  boost::unordered_flat_map<std::pair<int32_t, int32_t>, Merge> merges_;
};

// Finds the cut whose pieces are likeliest together. Unknown characters in a row make one token.
class Unigram {
 public:
  explicit Unigram(const Json& model) : unknown_(model.at("unk_id")) {
    for (const Json& entry : model.at("vocab")) {
      vocabulary_.Add(entry.at(0), static_cast<int32_t>(scores_.size()));
      scores_.push_back(entry.at(1));
    }
    constexpr double kUnknownPenalty = 10;
    unknown_score_ = std::ranges::fold_left(scores_, scores_.at(unknown_), std::ranges::min) - kUnknownPenalty;
  }

  void operator()(std::string_view word, TextIds& ids) const {
    struct Path {
      double score = 0;
      size_t start = 0;  // Of its last piece.
      int32_t id = kNone;
    };
    std::vector<Path> best(word.size() + 1);
    for (size_t start = 0; start < word.size(); start += CharacterSize(word.substr(start))) {
      const size_t first_size = CharacterSize(word.substr(start));
      const size_t last_end = std::min(word.size(), start + std::max(first_size, vocabulary_.longest()));
      for (size_t end = start + first_size; end <= last_end; ++end) {
        const int32_t id = vocabulary_.Find(word.substr(start, end - start));
        if (id == kNone && end > start + first_size) continue;
        const double score = best[start].score + (id == kNone ? unknown_score_ : scores_[id]);
        if (best[end].id == kNone || score > best[end].score) best[end] = {score, start, id == kNone ? unknown_ : id};
      }
    }
    TextIds backwards;
    for (size_t end = word.size(); end > 0; end = best[end].start) {
      if (best[end].id != unknown_ || backwards.empty() || backwards.back() != unknown_) {
        backwards.push_back(best[end].id);
      }
    }
    ids.insert(ids.end(), backwards.rbegin(), backwards.rend());
  }

 private:
  Vocabulary vocabulary_;
  std::vector<double> scores_;
  int32_t unknown_;
  double unknown_score_;
};

// Early files don't say.
Json TypeOf(const Json& model) {
  if (model.contains("type")) return model.at("type");
  if (model.contains("merges")) return "BPE";
  return model.at("vocab").is_array() ? "Unigram" : "WordPiece";
}

}  // namespace

Result<Subwords> ReadSubwords(const Json& model) {
  const Json type = TypeOf(model);
  if (type == "WordPiece") return WordPiece(model);
  for (const char* setting :
       {"byte_fallback", "fuse_unk", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = Member(model, setting);
    if (!std::ranges::contains(std::initializer_list<Json>{nullptr, false, 0, ""}, value)) {
      return RefuseSetting(fmt::format("model's {}", setting), value);
    }
  }
  if (type == "BPE") return BytePairs(model);
  if (type == "Unigram") return Unigram(model);
  return RefuseSetting("model", type);
}

}  // namespace portent
