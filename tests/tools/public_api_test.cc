// Uses only the public headers. tests/test_library.py runs it, and names the models in variables.
#include <gmock/gmock.h>
#include <portent/on_device_model.h>
#include <portent/tensor_model.h>

#include <functional>
#include <future>
#include <semaphore>

namespace portent {
namespace {

using namespace std::chrono_literals;

const InputOptions kEndless{.text = "Once", .ignore_eos = true};

struct Recorder : StreamingResponder, ContextClient {
  void OnResponse(ResponseChunk chunk) override {
    EXPECT_FALSE(summary || error) << "a chunk came after the end";
    text += chunk.text;
    if (chunk.ts_scores) ++scored_chunks;
    if (++chunks == 1) {
      started.release();
      on_first_chunk();
    }
  }
  void OnComplete(ResponseSummary result) override { summary = std::move(result); }
  void OnComplete(uint32_t count) override { tokens_processed = count; }
  void OnError(Error failure) override { error = std::move(failure); }

  std::function<void()> on_first_chunk = [] {};
  std::binary_semaphore started{0};
  std::string text;
  size_t chunks = 0;
  size_t scored_chunks = 0;
  uint32_t tokens_processed = 0;
  std::optional<ResponseSummary> summary;
  std::optional<Error> error;
};

class PublicApi : public testing::Test {
 protected:
  static std::string Answer(Session& on, std::string text) {
    Recorder recorder;
    EXPECT_TRUE(on.Execute({.text = std::move(text), .max_output_tokens = 4}, recorder).Wait());
    return recorder.text;
  }

  OnDeviceModel model = OnDeviceModel::Load(std::getenv("CHAT_MODEL")).value();
  Session session = model.StartSession();
  Recorder recorder;
};

TEST_F(PublicApi, CallsMadeAtOnceRunInOrder) {
  const PendingCall first = session.AddContext({.text = "one, two, three,", .max_tokens = 2}, &recorder);
  const PendingCall second = session.AddContext({.text = "one, two, three,", .token_offset = 2});
  EXPECT_EQ(Answer(session, " four,"), " five, six,");
  ASSERT_TRUE(first.Wait());
  EXPECT_EQ(recorder.tokens_processed, 2);
  EXPECT_EQ(session.CountTokens({.text = "one, two,"}), 4);
  EXPECT_GT(session.Clone().value().Score({.text = " four"}).value(), 0.5);
}

TEST_F(PublicApi, ChunksAreWholeCharactersAndHoldBackOnlyWhatMayBeAStopString) {
  const auto forced = [&](const std::string& text, std::vector<std::string> stop) {
    Recorder heard;
    EXPECT_TRUE(
        session.Execute({.text = "A", .stop = std::move(stop), .grammar = "root ::= \"" + text + '"'}, heard).Wait());
    return std::pair(heard.text, heard.chunks);
  };
  EXPECT_THAT(forced("🦩", {}), testing::Pair("🦩", 1));
  EXPECT_EQ(forced("one two three four", {"two three"}).first, "one ");
  EXPECT_EQ(forced("red green", {"green!"}).first, "red green");
}

TEST_F(PublicApi, ABadOrDeepGrammarAndAnOverlongPromptAreRefusedBeforeAnyText) {
  std::string overlong;
  for (int word = 0; word < 9000; ++word) overlong += " word";
  const std::pair<InputOptions, const char*> cases[] = {
      {{.text = "A", .grammar = "root ::= ["}, "line 1"},
      {{.text = "A", .grammar = "root ::= " + std::string(60'000, '(')}, "64 levels"},
      {{.text = overlong}, "9000 tokens"}};
  for (const auto& [input, words] : cases) {
    Recorder heard;
    EXPECT_THAT(session.Execute(input, heard).Wait().error().message, testing::HasSubstr(words));
    EXPECT_EQ(heard.chunks, 0);
  }
}

TEST_F(PublicApi, ANewSessionCancelsItsHandlesLastInMidStream) {
  Session beside = model.NewHandle().StartSession();
  const PendingCall call = session.Execute(kEndless, recorder);
  recorder.started.acquire();
  const Session next = model.StartSession();
  EXPECT_EQ(call.Wait().error().code, Code::kCancelled);
  EXPECT_TRUE(recorder.error && !recorder.summary);
  EXPECT_EQ(Answer(beside, "one, two, three,"), " four, five,");
}

TEST_F(PublicApi, DroppingACallCancelsItWhetherQueuedOrRunning) {
  {
    const PendingCall running = session.Execute(kEndless, recorder);
    recorder.started.acquire();
    std::ignore = session.AddContext({.text = "Never added. "});
    EXPECT_FALSE(running.WaitFor(0ms));
  }
  EXPECT_FALSE(recorder.summary || recorder.error);
  Recorder after;
  ASSERT_TRUE(session.Execute({.text = "a", .max_output_tokens = 1}, after).Wait());
  EXPECT_EQ(after.summary->context_tokens, 0);
}

TEST_F(PublicApi, ACallMayBeDroppedInItsOwnCallback) {
  std::optional<PendingCall> call;
  std::binary_semaphore stored{0};
  std::binary_semaphore dropped{0};
  recorder.on_first_chunk = [&] {
    stored.acquire();
    call.reset();
    dropped.release();
  };
  call = session.Execute(kEndless, recorder);
  stored.release();
  dropped.acquire();
  EXPECT_EQ(Answer(session, "one, two, three,"), " four, five,");
  EXPECT_EQ(recorder.chunks, 1);
}

TEST_F(PublicApi, ASlowResponderPausesOnlyItself) {
  std::binary_semaphore go{0};
  recorder.on_first_chunk = [&] { go.acquire(); };
  const PendingCall slow = session.Execute(kEndless, recorder);
  recorder.started.acquire();
  Recorder quick;
  EXPECT_TRUE(model.NewHandle()
                  .StartSession()
                  .Execute({.text = "Twice", .max_output_tokens = 200, .ignore_eos = true}, quick)
                  .Wait());
  session = model.StartSession();
  go.release();
  EXPECT_FALSE(slow.Wait());
  EXPECT_LT(recorder.chunks, 50);
}

TEST_F(PublicApi, ASessionKeepsItsModelLoaded) {
  Session orphan = OnDeviceModel::Load(std::getenv("CHAT_MODEL"))->StartSession();
  EXPECT_EQ(Answer(orphan, "one, two, three,"), " four, five,");
}

TEST_F(PublicApi, BadInputReachesOnError) {
  for (const InputOptions& input : {InputOptions{.text = "\xff"}, InputOptions{.text = "a", .ts_interval = 0}}) {
    const Error error = session.Execute(input, recorder).Wait().error();
    EXPECT_EQ(error.code, Code::kRejected);
    EXPECT_EQ(recorder.error, error);
  }
}

TEST_F(PublicApi, SafetyScoresComeWithTheirCategories) {
  auto guarded = OnDeviceModel::Load(std::getenv("CHAT_MODEL"), {.safety_model = std::getenv("SAFETY_MODEL")}).value();
  EXPECT_THAT(guarded.SafetyCategories(), testing::ElementsAre("NEGATIVE", "POSITIVE"));
  const InputOptions input{.text = "A", .ts_interval = 2, .grammar = R"(root ::= "I love it")"};
  ASSERT_TRUE(guarded.StartSession().Execute(input, recorder).Wait());
  EXPECT_EQ(recorder.scored_chunks, recorder.summary->output_tokens / 2);
  EXPECT_GT(recorder.summary->ts_scores->at(1), 0.99);
}

TEST_F(PublicApi, LoadingAndMeasuringSayWhyTheyFail) {
  const char* file = std::getenv("CHAT_MODEL");
  EXPECT_EQ(ToLoadModelResult(OnDeviceModel::Load(file)), LoadModelResult::kSuccess);
  EXPECT_EQ(ToLoadModelResult(OnDeviceModel::Load(file, {.device = Device::kGpu})), LoadModelResult::kGpuBlocked);
  EXPECT_EQ(ToLoadModelResult(OnDeviceModel::Load("no such model")), std::nullopt);
  EXPECT_EQ(GetEstimatedPerformance(file, {.device = Device::kGpu}).performance_class, PerformanceClass::kGpuBlocked);
  EXPECT_GT(GetEstimatedPerformance(file).output_tokens_per_second, 0);
}

class PublicTensorApi : public testing::Test {
 protected:
  Result<std::vector<OutputTensor>> Negate(std::span<const float> values, std::string datatype = "FP32") {
    return model.Run({{"x", std::move(datatype), {std::ssize(values)}, std::as_bytes(values)}});
  }

  TensorModel model = TensorModel::Load(std::getenv("NEGATING_MODEL")).value();
};

TEST_F(PublicTensorApi, EachThreadGetsItsOwnAnswers) {
  const auto count_wrong = [&](float start) {
    int wrong = 0;
    for (int step = 0; step < 200; ++step) {
      const std::array values = {start + static_cast<float>(step), 0.5F};
      const OutputTensor output = Negate(values).value().at(0);
      const std::array wanted = {-values[0], -0.5F};
      const bool right = output.datatype == "FP32" && output.shape == std::vector<int64_t>{2} &&
                         std::ranges::equal(output.bytes, std::as_bytes(std::span(wanted)));
      wrong += right ? 0 : 1;
    }
    return wrong;
  };
  auto other = std::async(std::launch::async, count_wrong, 1000.F);
  EXPECT_EQ(count_wrong(1), 0);
  EXPECT_EQ(other.get(), 0);
  EXPECT_EQ(model.Predict(R"({"instances": [1.5, -2.5]})"), R"({"predictions":[-1.5,2.5]})");
}

TEST_F(PublicTensorApi, AMistakeIsAnErrorThatSaysWhere) {
  using testing::HasSubstr;
  EXPECT_THAT(Negate(std::array{1.F}, "INT32").error().message, HasSubstr("inputs[0] has the datatype"));
  EXPECT_THAT(model.Run({{"x", "FP32", {2}, {}}}).error().message, HasSubstr("0 values"));
  EXPECT_THAT(model.Run({}).error().message, HasSubstr("lacks the input"));
  EXPECT_THAT(model.Predict(R"({"instances": [1, "a"]})").error().message, HasSubstr("instances[1]"));
  EXPECT_THAT(TensorModel::Load(std::getenv("CHAT_MODEL")).error().message, HasSubstr("is a language model"));
}

}  // namespace
}  // namespace portent
