#include "generate/batch_loop.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <future>
#include <numeric>

namespace portent {
namespace {

using Tokens = std::vector<Token>;

// Depends on every token and its place, so any mix-up in a cache shows. With so few values, guesses are often made.
Token Next(std::span<const Token> tokens) {
  return static_cast<Token>(
      std::accumulate(tokens.begin(), tokens.end(), 7U,
                      [](uint32_t hash, Token token) { return (hash ^ hash >> 13) * 2654435761U + token; }) /
      7 % 3);
}

// Its one logit is the next token.
class FakeDecoder final : public Decoder {
 public:
  FakeDecoder(size_t sequences, size_t capacity)
      : info_{"fake", 1, capacity, sequences, /*batch_invariant=*/true}, held_(sequences) {}

  [[nodiscard]] const DecoderInfo& info() const override { return info_; }
  [[nodiscard]] std::span<const float> Logits(size_t output) const override { return {&logits_[output], 1}; }

  Result<void> Decode(std::span<const Input> inputs) override {
    before_step();
    size_t total = 0;
    for (const Tokens& tokens : held_) total += tokens.size();
    for (const Input& input : inputs) total += input.tokens.size();
    if (total > info_.context_size) return Fail(Code::kBusy, "full");
    logits_.clear();
    for (const Input& input : inputs) {
      Tokens& held = held_[input.sequence];
      held.append_range(input.tokens);
      tokens_read += input.tokens.size();
      for (size_t i = input.outputs; i > 0; --i) {
        logits_.push_back(static_cast<float>(next(std::span(held).first(held.size() + 1 - i))));
      }
    }
    return {};
  }

  size_t Fork(SequenceId from, SequenceId to, size_t length) override {
    held_[to] = held_[from];
    return Trim(to, length);
  }

  size_t Trim(SequenceId sequence, size_t length) override {
    held_[sequence].resize(std::min(length, held_[sequence].size()));
    return held_[sequence].size();
  }

  Token (*next)(std::span<const Token>) = Next;
  std::function<void()> before_step = [] {};
  std::atomic<size_t> tokens_read = 0;

 private:
  DecoderInfo info_;
  std::vector<Tokens> held_;
  std::vector<float> logits_;
};

class FakeJob final : public Job {
 public:
  FakeJob(Tokens prompt, size_t count, Patience patience)
      : length_(prompt.size() + count), patience_(std::move(patience)) {
    cache_length = context_length = prompt.size();
    tokens = std::move(prompt);
    generates = count > 0;
    speculates = true;
  }

  [[nodiscard]] Result<void> CheckWanted(Clock::time_point now) const override { return patience_.Check(now); }
  [[nodiscard]] Pause CheckPause() const override {
    return paused != nullptr && *paused && tokens.size() > cache_length ? Pause::kForReader : Pause::kNone;
  }
  Result<bool> Continue(std::span<const float> logits) override {
    tokens.push_back(static_cast<Token>(logits[0]));
    return tokens.size() < length_;
  }
  void Finish(Result<void> outcome) override {
    result.set_value(outcome.transform([&] { return tokens; }));
  }

  std::promise<Result<Tokens>> result;
  const std::atomic<bool>* paused = nullptr;  // After its first token.

 private:
  size_t length_;
  Patience patience_;
};

struct Rig {
  Rig(size_t sequences, size_t capacity) : decoder(new FakeDecoder(sequences, capacity)) {}

  std::future<Result<Tokens>> Submit(Tokens prompt, size_t count, Patience patience = {},
                                     const std::atomic<bool>* paused = nullptr) {
    auto job = std::make_unique<FakeJob>(std::move(prompt), count, std::move(patience));
    job->paused = paused;
    auto result = job->result.get_future();
    loop.Submit(std::move(job));
    return result;
  }

  FakeDecoder* decoder;
  BatchLoop loop{std::unique_ptr<Decoder>(decoder)};
};

Tokens Continued(Tokens tokens, size_t count) {
  for (; count > 0; --count) tokens.push_back(Next(tokens));
  return tokens;
}

RC_GTEST_PROP(BatchLoop, EveryJobGetsItsOwnAnswerHoweverTightTheCache, ()) {
  Rig rig(*rc::gen::inRange(1, 6), *rc::gen::inRange(200, 600));
  std::vector<std::pair<Tokens, size_t>> jobs(*rc::gen::inRange(1, 12));
  for (auto& [prompt, count] : jobs) {
    prompt = Continued({*rc::gen::inRange(0, 2)}, *rc::gen::inRange(0, 120));
    prompt.append_range(Continued({*rc::gen::inRange(0, 3)}, *rc::gen::inRange(0, 30)));
    count = *rc::gen::inRange(0, 40);
  }
  std::vector<std::future<Result<Tokens>>> answers;
  answers.reserve(jobs.size());
  for (const auto& [prompt, count] : jobs) answers.push_back(rig.Submit(prompt, count));
  for (size_t i = 0; i < jobs.size(); ++i) EXPECT_EQ(answers[i].get(), Continued(jobs[i].first, jobs[i].second));
}

TEST(BatchLoop, AContextIsReadOnceEvenIfItsUsersArriveTogether) {
  Rig rig(16, 100'000);
  std::vector<std::future<Result<Tokens>>> answers;
  for (Token question = 0; question < 8; ++question) {
    Tokens prompt = Continued({1}, 1999);
    prompt.push_back(question);
    answers.push_back(rig.Submit(prompt, 1));
  }
  for (auto& answer : answers) EXPECT_TRUE(answer.get());
  EXPECT_EQ(rig.decoder->tokens_read, 2008);
}

TEST(BatchLoop, APausedJobYieldsItsSequenceAndItsMemoryAndGoesOnLater) {
  for (const size_t sequences : {1, 4}) {
    Rig rig(sequences, 100);
    std::atomic<bool> paused = true;
    auto slow = rig.Submit(Tokens(60, 1), 10, {}, &paused);
    EXPECT_EQ(rig.Submit(Tokens(60, 2), 10).get(), Continued(Tokens(60, 2), 10));
    EXPECT_EQ(slow.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
    paused = false;
    EXPECT_EQ(slow.get(), Continued(Tokens(60, 1), 10));
  }
}

TEST(BatchLoop, AnAnswerThatCopiesTheContextTakesFarFewerSteps) {
  Rig rig(4, 1000);
  size_t steps = 0;
  rig.decoder->before_step = [&] { ++steps; };
  rig.decoder->next = [](std::span<const Token> tokens) { return (tokens.back() + 1) % 200; };
  Tokens counted(400);
  std::ranges::generate(counted, [token = 0] mutable { return token++ % 200; });
  EXPECT_EQ(rig.Submit({counted.begin(), counted.begin() + 200}, 200).get(), counted);
  EXPECT_LT(steps, 40);
}

TEST(BatchLoop, AStopEndsReadingAndGeneratingWithinOneStep) {
  for (const size_t prompt_size : {1, 5000}) {
    Rig rig(4, 100'000);
    std::stop_source hang_up;
    size_t steps = 0;
    rig.decoder->before_step = [&] {
      if (++steps == 2) hang_up.request_stop();
    };
    EXPECT_EQ(rig.Submit(Tokens(prompt_size), 1000, {.stop = hang_up.get_token()}).get().error().code,
              Code::kCancelled);
    EXPECT_EQ(steps, 2);
  }
}

}  // namespace
}  // namespace portent
