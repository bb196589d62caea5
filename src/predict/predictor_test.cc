#include "predict/predictor.h"

#include <gmock/gmock.h>

#include <future>
#include <semaphore>

namespace portent {
namespace {

constexpr float kWaits = 1000;
constexpr float kFails = 2000;

// Returns its input, plus `drift` for each row in the run.
class FakeEngine final : public Engine {
 public:
  [[nodiscard]] const Signature& signature() const override { return signature_; }
  [[nodiscard]] bool HasSteadyCost() const override { return true; }

  Result<Tensors> Run(const Tensors& inputs, const Patience* /*patience*/) override {
    const auto values = inputs[0].elements<float>();
    runs.push_back(values.size());
    Tensor output{.shape = inputs[0].shape};
    for (const float value : values) {
      if (value == kFails) return Fail(Code::kRejected, "bad row");
      if (value == kWaits) {
        waiting.release();
        go.acquire();
      }
      output.Append(value + drift * static_cast<float>(values.size()));
    }
    return Tensors{output};
  }

  float drift = 0;
  std::vector<size_t> runs;
  std::binary_semaphore waiting{0}, go{0};

 private:
  TensorSpec spec_{.name = "x", .shape = Shape{kAnySize}, .has_batch_axis = true};
  Signature signature_{{spec_}, {spec_}, /*stacks=*/true, /*independent_rows=*/true};
};

class PredictorTest : public testing::Test {
 protected:
  // Leaves the engine busy, so that what is submitted next has to wait.
  void StartBusy(float drift = 0, size_t max_queued = 100) {
    auto owned = std::make_unique<FakeEngine>();
    engine = owned.get();
    engine->drift = drift;
    predictor.emplace(std::move(owned), Pipeline{engine->signature()},
                      Predictor::Options{max_queued, std::chrono::hours(1)});
    Submit(kWaits);
    engine->waiting.acquire();
    engine->runs.clear();
  }

  std::future<Result<float>> Submit(float value, Patience patience = {}, Clock::duration decoding = {}) {
    Tensor row{.shape = {1}};
    row.Append(value);
    auto answer = std::make_shared<std::promise<Result<float>>>();
    const auto done = [answer](const Result<Batches>& outputs) {
      answer->set_value(outputs.transform([](const Batches& all) { return all[0].tensors[0].elements<float>()[0]; }));
    };
    if (auto ticket = predictor->Admit()) {
      predictor->Submit(*std::move(ticket), {{{row}, 1}}, std::move(patience), done, decoding);
    } else {
      done(std::unexpected(ticket.error()));
    }
    return answer->get_future();
  }

  FakeEngine* engine = nullptr;
  std::optional<Predictor> predictor;
};

TEST_F(PredictorTest, WaitingRequestsShareOneRunAndGetTheirOwnRows) {
  StartBusy();
  std::array answers = {Submit(1), Submit(2), Submit(3)};
  engine->go.release();
  for (size_t i = 0; i < answers.size(); ++i) EXPECT_EQ(answers[i].get(), i + 1);
  EXPECT_THAT(engine->runs, testing::ElementsAre(3));
}

TEST_F(PredictorTest, NothingIsSharedIfTheBatchSizeChangesTheBits) {
  StartBusy(/*drift=*/0.5F);
  std::array answers = {Submit(1), Submit(2)};
  engine->go.release();
  EXPECT_EQ(answers[0].get(), 1.5F);
  EXPECT_EQ(answers[1].get(), 2.5F);
}

TEST_F(PredictorTest, OneCallersFaultIsNotAnothers) {
  StartBusy();
  std::array answers = {Submit(kFails), Submit(2)};
  engine->go.release();
  EXPECT_THAT(answers[0].get().error().message, testing::HasSubstr("instances[0]: bad row"));
  EXPECT_EQ(answers[1].get(), 2);
}

TEST_F(PredictorTest, AFullQueueRefusesAndUnwantedRequestsNeverRun) {
  StartBusy(0, /*max_queued=*/2);
  std::stop_source hang_up;
  auto cancelled = Submit(1, {.stop = hang_up.get_token()});
  auto late = Submit(2, {.deadline = Clock::now()});
  EXPECT_EQ(Submit(3).get().error().code, Code::kBusy);
  hang_up.request_stop();
  engine->go.release();
  EXPECT_EQ(cancelled.get().error().code, Code::kCancelled);
  EXPECT_EQ(late.get().error().code, Code::kTimedOut);
  EXPECT_THAT(engine->runs, testing::IsEmpty());
}

TEST_F(PredictorTest, OnceCallersGiveUpWaitingTheNewestGoesFirst) {
  StartBusy(/*drift=*/0.5F);
  Submit(1, {.deadline = Clock::now()});
  const auto older = Submit(2);
  Submit(kWaits);
  engine->go.release();
  engine->waiting.acquire();
  EXPECT_EQ(older.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  engine->go.release();
  older.wait();
}

TEST_F(PredictorTest, AQueueThatWouldTakeTooLongRefusesUnlessOneRequestWasToBlame) {
  StartBusy(/*drift=*/0.5F);
  const auto hold_after = [&](std::initializer_list<std::chrono::hours> costs) {
    for (const auto cost : costs) Submit(1, {}, cost);
    Submit(kWaits);
    engine->go.release();
    engine->waiting.acquire();
  };
  constexpr std::chrono::hours kDear(10);
  hold_after({kDear});
  EXPECT_TRUE(predictor->Admit().and_then([&](auto /*first*/) { return predictor->Admit(); }).has_value());
  hold_after({kDear, kDear});
  EXPECT_FALSE(predictor->Admit().and_then([&](auto /*first*/) { return predictor->Admit(); }).has_value());
  EXPECT_TRUE(predictor->Admit().has_value());
  engine->go.release();
}

}  // namespace
}  // namespace portent
