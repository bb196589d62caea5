#include "service/predictions.h"

#include "base/memory_budget.h"

namespace portent {
namespace {

// Below these, a codec takes about as long as the hand-over to another thread.
constexpr size_t kLargeBody = 64 * kKiB;
constexpr size_t kLargeReplyElements = 8192;

// Strings are not kept in Bytes, which charge for themselves.
size_t StringBytes(const Batches& batches) {
  size_t bytes = 0;
  for (const Batch& batch : batches) {
    for (const Tensor& tensor : batch.tensors) {
      for (const std::string& text : tensor.strings) bytes += sizeof(std::string) + text.size();
    }
  }
  return bytes;
}

// Each step takes the prediction over, and passes it to the next.
struct Prediction {
  using Owned = std::unique_ptr<Prediction>;

  PredictionReply reply;  // Freed last: a server may shut down after that.
  std::unique_ptr<Codec> codec;
  const Limits& limits;
  Clock::time_point start;
  Patience patience;
  Pin pin;
  Predictor::Ticket ticket;
  Charge strings;
  bool is_answered = false;
  std::optional<Alarm> overdue;

  static void Begin(Owned self, Result<Pin> acquired) {
    if (!acquired) return self->reply(std::unexpected(std::move(acquired).error()));
    self->pin = *std::move(acquired);
    // Another thread may finish the prediction, and let go of its pin, before this one has left the model's code.
    const Pin pin = self->pin;
    Result<Predictor::Ticket> ticket = pin->predictor().Admit(self->patience.stop, self->start);
    if (!ticket) return self->Finish(std::unexpected(std::move(ticket).error()));
    self->ticket = *std::move(ticket);
    // A small image or text can be a lot of work.
    const Pipeline& model = pin->predictor().pipeline();
    const bool is_light = self->codec->effort() < kLargeBody && !model.image && !model.text;
    if (!is_light || !pin->predictor().IsQuick()) self->AnswerWhenOverdue();
    if (is_light) return Decode(std::move(self), {});
    pin->predictor().codecs().Post([self = std::move(self)] mutable { Decode(std::move(self), Clock::now()); });
  }

  // `began` is given if the work is worth timing.
  static void Decode(Owned self, std::optional<Clock::time_point> began) {
    Prediction& call = *self;
    Predictor& model = call.pin->predictor();
    Result<Batches> inputs = WithinBudget(
        Stage::kDecoding,
        [&] -> Result<Batches> {
          PORTENT_TRY(call.patience.Check(began.value_or(call.start)));
          Batches decoded = PORTENT_TRY(call.codec->Decode({model.pipeline(), call.limits, call.patience}));
          call.strings.GrowTo(StringBytes(decoded));
          return decoded;
        },
        call.codec->effort());
    if (!inputs) return call.Finish(std::unexpected(std::move(inputs).error()));

    Predictor::Done done = [self = std::move(self)](Result<Batches> outputs) mutable {
      outputs ? Encode(std::move(self), *std::move(outputs))
              : self->Finish(std::unexpected(std::move(outputs).error()));
    };
    model.Submit(std::move(call.ticket), *std::move(inputs), call.patience, std::move(done),
                 began ? Clock::now() - *began : Clock::duration());
  }

  static void Encode(Owned self, Batches outputs) {
    const size_t elements = CountElements(outputs);
    if (elements > self->limits.max_elements) {
      return self->Finish(Fail(Code::kTooLarge, "the answer has {} values, and may have {}; send less at a time",
                               elements, self->limits.max_elements));
    }
    const bool is_small = elements < kLargeReplyElements * (self->codec->writes_text() ? 1 : kCopiedPerParsed);
    Workers& codecs = self->pin->predictor().codecs();
    auto encode = [self = std::move(self), outputs = std::move(outputs)] mutable {
      self->Finish(WithinBudget(
          Stage::kAnswering, [&] -> Result<Encoded> { return self->codec->Encode(outputs, AnswererOf(*self->pin)); }));
    };
    is_small ? encode() : codecs.Post(std::move(encode));
  }

  // A run stops only between two operators, and one operator may take hours. The callers needn't wait for that.
  void AnswerWhenOverdue() {
    constexpr auto kTimeToStop = std::chrono::milliseconds(500);
    overdue.emplace(patience.deadline + kTimeToStop, [this] { Answer(std::unexpected(patience.Check().error())); });
  }

  void Finish(Result<Encoded> outcome) {
    overdue.reset();
    Answer(std::move(outcome));
  }

  void Answer(Result<Encoded> outcome) {
    if (std::exchange(is_answered, true)) return;
    if (pin->metrics) pin->metrics->CountRequest(outcome.has_value(), start);
    reply(std::move(outcome));
  }
};

}  // namespace

void Predict(Catalog& catalog, const Visit& visit, std::unique_ptr<Codec> codec, PredictionReply reply) {
  const Limits& limits = catalog.limits();
  auto prediction = std::make_unique<Prediction>(std::move(reply), std::move(codec), limits, visit.start,
                                                 Patience{visit.start + limits.predict_timeout, visit.stop});
  catalog.Acquire(visit.name, ModelKind::kTensor, visit.start,
                  [prediction = std::move(prediction)](Result<Pin> pin) mutable {
                    Prediction::Begin(std::move(prediction), std::move(pin));
                  });
}

}  // namespace portent
