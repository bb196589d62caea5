#pragma once

#include "base/json_file.h"
#include "formats/codec.h"
#include "tensor/json_document.h"

// The Open Inference Protocol: the rules that its HTTP and gRPC forms share, and the HTTP form.
namespace portent {

// `json_size` is the header Inference-Header-Content-Length, which says that binary tensors follow the JSON.
std::unique_ptr<Codec> OpenInferenceCodec(Bytes body, std::optional<size_t> json_size);

// Gathers the inputs of one request.
class InferInputs {
 public:
  InferInputs(const Signature& model, const Limits& limits);

  // Checks what an input says of itself, before any of its values are read. Follow it with Fill or FillFromBinary.
  Result<const TensorSpec*> Declare(std::string_view name, std::string_view datatype, ShapeView shape,
                                    const Place& place);
  Result<void> Fill(Tensor values, const Place& place);
  // Little-endian elements, or for BYTES each after its length.
  Result<void> FillFromBinary(std::string_view bytes, const Place& place);

  Result<Batches> Finish() &&;

 private:
  const Signature& model_;
  const Limits& limits_;
  Tensors inputs_;
  Tensor* declared_ = nullptr;
};

// The outputs that a request asks for.
class InferOutputs {
 public:
  struct Wanted {
    size_t index;
    std::optional<bool> binary;
  };

  Result<void> Add(std::string_view name, std::optional<bool> binary, const Signature& model, const Place& place);
  // Asking for none means all.
  Result<void> Finish(const Signature& model);

  [[nodiscard]] std::span<const Wanted> all() const { return {wanted_.data(), wanted_.size()}; }

 private:
  boost::container::small_vector<Wanted, 4> wanted_;
};

// Refuses the parameters of Triton's extensions that would change the answer. Others are the caller's own business.
Result<void> CheckInferParameter(std::string_view name);

void AppendBinary(const Tensor& tensor, Bytes& out);

// The class names of a ZipMap output, as a JSON list. They go in the output's parameter "keys".
std::string KeysParameter(const Tensor& tensor);

// The replies to GET /v2/models/{m} and to .../config.
Json OpenInferenceMetadata(const Answerer& model);
Json TritonConfig(const Answerer& model);

}  // namespace portent
