// Prints an ONNX model's predictions for a request such as {"instances": [[5.1, 3.5, 1.4, 0.2]]}.
// Usage: classify MODEL REQUEST
#include <portent/tensor_model.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: classify MODEL REQUEST\n";
    return 2;
  }
  const auto reply = portent::TensorModel::Load(argv[1]).and_then(
      [&](const portent::TensorModel& model) { return model.Predict(argv[2]); });
  if (!reply) {
    std::cerr << reply.error().message << '\n';
    return 1;
  }
  std::cout << *reply << '\n';
}
