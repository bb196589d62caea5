#include "formats/errors.h"
#include "server/route.h"

namespace portent {
namespace {

template <TensorFormat kFormat>
Result<void> Predict(Call& call) {
  std::stop_token stop = call.answer.exchange->stop();
  call.service.Predict(call.names.model_name(), kFormat, std::move(call.body), std::move(stop),
                       [answer = call.answer](Result<Bytes> body) {
                         // Cloud ML reports a fault in an instance inside a successful response.
                         const bool bad_instance = !body && body.error().code == Code::kRejected;
                         if (bad_instance && kFormat != TensorFormat::kEdge) body = EncodePlainError(body.error());
                         answer(std::move(body));
                       });
  return {};
}

constexpr Route kRoutes[] = {
    {"POST", "/v1/projects/{project}/models/{model}:predict", Predict<TensorFormat::kCloudMlV1>},
    {"POST", "/v1/projects/{project}/models/{model}/versions/{version}:predict", Predict<TensorFormat::kCloudMlV1>},
    {"POST", "/v1beta1/projects/{project}/models/{model}:predict", Predict<TensorFormat::kCloudMlV1Beta1>},
    {"POST", "/v1beta1/projects/{project}/models/{model}/versions/{version}:predict",
     Predict<TensorFormat::kCloudMlV1Beta1>},
    {"POST", "/v1/models/{model}:infer", Predict<TensorFormat::kEdge>},
    {"POST", "/v1/models/{model}/versions/{version}:infer", Predict<TensorFormat::kEdge>},
};

}  // namespace

std::span<const Route> PredictionRoutes() { return kRoutes; }

}  // namespace portent
