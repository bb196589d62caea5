#include "portent/tensor_model.h"

#include "base/text.h"
#include "formats/cloud_ml.h"
#include "formats/open_inference.h"
#include "formats/type_names.h"
#include "library/load_options.h"

namespace portent {

class TensorModel::Loaded {
 public:
  Loaded(std::shared_ptr<Predictor> predictor, const Limits& given) : limits(given), predictor_(std::move(predictor)) {}

  [[nodiscard]] const Pipeline& pipeline() const { return predictor_->pipeline(); }

  Result<Batches> Run(Batches inputs) {
    const std::lock_guard lock(mutex_);
    return predictor_->RunHere(std::move(inputs));
  }

  const Limits limits;

 private:
  std::mutex mutex_;
  const std::shared_ptr<Predictor> predictor_;
};

TensorModel::TensorModel(std::shared_ptr<Loaded> loaded) : loaded_(std::move(loaded)) {}

Result<TensorModel> TensorModel::Load(const std::filesystem::path& model, const ModelOptions& options) {
  const LoadOptions load = PORTENT_TRY(ToLoadOptions(options));
  return TensorModel(std::make_shared<Loaded>(PORTENT_TRY(LoadTensorModel(model, load)), load.limits));
}

Result<std::string> TensorModel::Predict(std::string_view request) const {
  const Patience endless;
  const Target target{loaded_->pipeline(), loaded_->limits, endless};
  CloudMl codec(Bytes(request), "b64");
  const Batches outputs = PORTENT_TRY(loaded_->Run(PORTENT_TRY(codec.Decode(target))));
  return std::string(codec.Encode(outputs, {.signature = target.model.graph}).body.view());
}

Result<std::vector<OutputTensor>> TensorModel::Run(const std::vector<InputTensor>& inputs) const {
  const Signature& graph = loaded_->pipeline().graph;
  if (const auto list = std::ranges::find(graph.outputs, Form::kSequence, &TensorSpec::form);
      list != graph.outputs.end()) {
    return Fail(Code::kRejected, "output {} is a {}; use Predict", Quoted(list->name), Describe(*list));
  }
  InferInputs gathered(graph, loaded_->limits);
  for (const auto& [index, input] : std::views::enumerate(inputs)) {
    const Place place = Place::Item("inputs", index);
    PORTENT_TRY(gathered.Declare(input.name, input.datatype, input.shape, place));
    PORTENT_TRY(
        gathered.FillFromBinary({reinterpret_cast<const char*>(input.bytes.data()), input.bytes.size()}, place));
  }
  const Batches answer = PORTENT_TRY(loaded_->Run(PORTENT_TRY(std::move(gathered).Finish())));

  std::vector<OutputTensor> outputs;
  for (const auto& [tensor, spec] : std::views::zip(answer[0].tensors, graph.outputs)) {
    if (tensor.form == Form::kAbsent) continue;
    Bytes binary;
    AppendBinary(tensor, binary);
    outputs.push_back({spec.name,
                       std::string(NamesOf(tensor.dtype).open_inference),
                       {tensor.shape.begin(), tensor.shape.end()},
                       {std::from_range, std::as_bytes(std::span(binary.view()))},
                       tensor.keys});
  }
  return outputs;
}

}  // namespace portent
