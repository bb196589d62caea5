#include "service/predictions.h"

namespace portent {
namespace {

// Below these, a codec takes about as long as the hand-over to another thread.
constexpr size_t kLargeBody = 64 * kKiB;
constexpr size_t kLargeReplyElements = 8192;

template <class Work>
auto WithinMemory(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return Fail(Code::kBusy, "there is not enough memory for this request now; send less, or try again shortly");
  }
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

  static void Begin(Owned self, Result<Pin> acquired) {
    if (!acquired) return self->reply(std::unexpected(std::move(acquired).error()));
    self->pin = *std::move(acquired);
    // Another thread may finish the prediction, and let go of its pin, before this one has left the model's code.
    const Pin pin = self->pin;
    // A small image or text can be a lot of work.
    const Pipeline& model = pin->predictor().pipeline();
    if (self->codec->effort() < kLargeBody && !model.image && !model.text) return Decode(std::move(self));
    pin->predictor().codecs().Post([self = std::move(self)] mutable { Decode(std::move(self)); });
  }

  static void Decode(Owned self) {
    Prediction& call = *self;
    Predictor& model = call.pin->predictor();
    Result<Batches> inputs = WithinMemory([&] {
      return call.patience.Check(call.start).and_then([&] {
        return call.codec->Decode({model.pipeline(), call.limits, call.patience});
      });
    });
    if (!inputs) return call.Finish(std::unexpected(std::move(inputs).error()));

    Predictor::Done done = [self = std::move(self)](Result<Batches> outputs) mutable {
      outputs ? Encode(std::move(self), *std::move(outputs))
              : self->Finish(std::unexpected(std::move(outputs).error()));
    };
    if (auto queued = model.Submit(*std::move(inputs), call.patience, std::move(done)); !queued) {
      call.Finish(std::unexpected(std::move(queued).error()));
    }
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
      self->Finish(
          WithinMemory([&] -> Result<Encoded> { return self->codec->Encode(outputs, AnswererOf(*self->pin)); }));
    };
    is_small ? encode() : codecs.Post(std::move(encode));
  }

  void Finish(Result<Encoded> outcome) {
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
