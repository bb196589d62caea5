#include "predict/graph_facts.h"

#include <onnx_fields.pb.h>

#include <algorithm>
#include <fstream>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "tensor/tensor_proto.h"

namespace portent {
namespace {

// How an operator treats the first axis.
enum class Rule {
  kElementwise,  // Any input may hold rows; constants broadcast.
  kFirstInput,   // Only the first input holds rows, and the rank stays.
  kAlongAxis,    // The same, along an `axis` that must not be the first.
  kMatrix,       // Rows times a constant matrix.
  kConcat,
  kArgReduce,
  kFlatten,
  kReshape,
  kLookup,      // Rows of indices into a constant table.
  kClassifier,  // A label and scores for each row of a matrix.
  kTable,       // A matrix in, a matrix out.
  kSteadyOnly,  // May mix rows, but its cost doesn't depend on values.
};

std::optional<Rule> FindRule(const onnx::Node& node) {
  static const auto rules = [] {
    std::unordered_map<std::string_view, Rule> table;
    const auto add = [&](Rule rule, std::string_view names) {
      for (const auto name : std::views::split(names, ' ')) table.emplace(std::string_view(name), rule);
    };
    add(Rule::kElementwise,
        "Abs Add And Cast Ceil Clip Cos Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish "
        "Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Min Mul Neg Not Or PRelu Pow Reciprocal Relu Round "
        "Selu Sigmoid Sign Sin Softplus Softsign Sqrt Sub Sum Tanh Where Xor Binarizer");
    add(Rule::kFirstInput, "AveragePool Conv GlobalAveragePool GlobalMaxPool MaxPool BatchNormalization");
    add(Rule::kAlongAxis, "LayerNormalization LogSoftmax Softmax");
    add(Rule::kMatrix, "Gemm MatMul");
    add(Rule::kConcat, "Concat");
    add(Rule::kArgReduce, "ArgMax ArgMin");
    add(Rule::kFlatten, "Flatten");
    add(Rule::kReshape, "Reshape");
    add(Rule::kLookup, "Gather");
    add(Rule::kClassifier, "LinearClassifier SVMClassifier TreeEnsembleClassifier");
    add(Rule::kTable, "Imputer LinearRegressor Normalizer Scaler SVMRegressor TreeEnsembleRegressor ZipMap");
    add(Rule::kSteadyOnly,
        "ArrayFeatureExtractor Constant Dropout LabelEncoder OneHotEncoder ReduceL1 ReduceL2 ReduceMax ReduceMean "
        "ReduceMin ReduceSum ReduceSumSquare Shape Slice Split Squeeze Transpose Unsqueeze");
    return table;
  }();
  const std::string& domain = node.domain();
  const auto found = rules.find(node.op_type());
  if (found == rules.end() || !(domain.empty() || domain == "ai.onnx" || domain == "ai.onnx.ml")) return std::nullopt;
  return found->second;
}

int64_t Attribute(const onnx::Node& node, std::string_view name, int64_t fallback) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::Attribute::name);
  return found == node.attribute().end() ? fallback : found->i();
}

// Follows the rows from the inputs through each node. A value is either rows, of a known rank, or a constant.
class RowTracer {
 public:
  RowTracer(const onnx::Graph& graph, const std::vector<TensorSpec>& inputs) {
    for (const onnx::Tensor& tensor : graph.initializer()) constants_[tensor.name()] = &tensor;
    for (const TensorSpec& input : inputs) ranks_[input.name] = std::ssize(*input.shape);
  }

  // Whether the node keeps rows apart.
  bool Trace(const onnx::Node& node) {
    if (node.op_type() == "Constant" && node.attribute_size() == 1 && node.attribute(0).has_t() &&
        node.output_size() == 1) {
      constants_[node.output(0)] = &node.attribute(0).t();
      return true;
    }
    const auto rule = FindRule(node);
    const int64_t rank = rule && node.input_size() > 0 ? OutputRank(*rule, node) : kMixes;
    if (rank < 1 || node.output_size() != (rule == Rule::kClassifier ? 2 : 1)) return false;
    ranks_[node.output(0)] = rule == Rule::kClassifier ? 1 : rank;
    ranks_[node.output(node.output_size() - 1)] = rank;
    return true;
  }

 private:
  static constexpr int64_t kMixes = 0;

  [[nodiscard]] int64_t Rank(const std::string& name) const {
    const auto found = ranks_.find(name);
    return found == ranks_.end() ? kMixes : found->second;
  }

  [[nodiscard]] const onnx::Tensor* Constant(const std::string& name) const {
    const auto found = constants_.find(name);
    return found == constants_.end() ? nullptr : found->second;
  }

  // Whether every row meets the same part of this constant.
  [[nodiscard]] bool SameForAllRows(const std::string& name, int64_t rank) const {
    const onnx::Tensor* constant = Constant(name);
    return name.empty() ||
           (constant && (constant->dims_size() < rank || (constant->dims_size() == rank && constant->dims(0) == 1)));
  }

  [[nodiscard]] int64_t ElementwiseRank(const onnx::Node& node) const {
    int64_t rank = kMixes;
    for (const std::string& input : node.input()) rank = std::max(rank, Rank(input));
    const auto lines_up = [&](const std::string& input) { return Rank(input) == rank || SameForAllRows(input, rank); };
    return rank != kMixes && std::ranges::all_of(node.input(), lines_up) ? rank : kMixes;
  }

  // [0, ...] keeps the first axis. [-1, ...] may cut a row into several, but never joins two, or one row alone would
  // not fit; whether the outputs come back a row for a row is checked on every run.
  [[nodiscard]] int64_t ReshapeRank(const onnx::Node& node) const {
    const onnx::Tensor* constant = node.input_size() == 2 ? Constant(node.input(1)) : nullptr;
    if (constant == nullptr || Attribute(node, "allowzero", 0) != 0) return kMixes;
    const Result<Tensor> shape = FromProto(*constant);
    if (!shape || shape->dtype != DType::kInt64 || shape->size() == 0) return kMixes;
    return shape->elements<int64_t>()[0] <= 0 ? static_cast<int64_t>(shape->size()) : kMixes;
  }

  [[nodiscard]] int64_t OutputRank(Rule rule, const onnx::Node& node) const {
    const int64_t rank = Rank(node.input(0));
    const auto others = node.input() | std::views::drop(1);
    const auto off_first_axis = [&](int64_t fallback) {
      const int64_t axis = Attribute(node, "axis", fallback);
      return (axis < 0 ? axis + rank : axis) > 0;
    };
    const auto when = [](bool holds, int64_t result) { return holds ? result : kMixes; };
    const auto all_others = [&](auto test) { return std::ranges::all_of(others, test); };

    if (rule == Rule::kElementwise) return ElementwiseRank(node);
    if (rule == Rule::kConcat) {
      return when(off_first_axis(0) && all_others([&](const std::string& input) { return Rank(input) == rank; }), rank);
    }
    if ((rule == Rule::kLookup || rule == Rule::kMatrix) && (node.input_size() < 2 || node.input(1).empty())) {
      return kMixes;
    }
    if (rule == Rule::kLookup) {
      const onnx::Tensor* table = Constant(node.input(0));
      const int64_t index_rank = Rank(node.input(1));
      return table && index_rank != kMixes && Attribute(node, "axis", 0) == 0 ? index_rank + table->dims_size() - 1
                                                                              : kMixes;
    }
    if (rank == kMixes || !all_others([&](const std::string& input) { return input.empty() || Constant(input); })) {
      return kMixes;
    }
    switch (rule) {
      case Rule::kFirstInput:
        return when(Attribute(node, "training_mode", 0) == 0, rank);
      case Rule::kAlongAxis:
        return when(
            off_first_axis(-1) && all_others([&](const std::string& input) { return SameForAllRows(input, rank); }),
            rank);
      case Rule::kMatrix:
        return when(rank >= 2 && Constant(node.input(1))->dims_size() == 2 && Attribute(node, "transA", 0) == 0 &&
                        (node.input_size() < 3 || SameForAllRows(node.input(2), rank)),
                    rank);
      case Rule::kArgReduce:
        return when(off_first_axis(0), Attribute(node, "keepdims", 1) == 1 ? rank : rank - 1);
      case Rule::kFlatten:
        return when(Attribute(node, "axis", 1) == 1, 2);
      case Rule::kReshape:
        return ReshapeRank(node);
      case Rule::kClassifier:
      case Rule::kTable:
        return when(rank == 2, 2);
      default:
        return kMixes;
    }
  }

  std::unordered_map<std::string_view, const onnx::Tensor*> constants_;
  std::unordered_map<std::string_view, int64_t> ranks_;
};

bool FiltersValues(const onnx::Node& node) {
  constexpr std::string_view kFilters[] = {"Compress", "NonMaxSuppression", "NonZero", "Unique"};
  return std::ranges::contains(kFilters, node.op_type());
}

// Indices that ONNX Runtime is known to follow unchecked, and that a warm-up may well miss.
std::string_view FindHazard(const onnx::Graph& graph) {
  std::unordered_set<std::string_view> pooled;
  for (const onnx::Node& node : graph.node()) {
    if (node.op_type() == "MaxPool") pooled.insert(node.output().begin(), node.output().end());
    if (node.op_type() == "MaxUnpool" && node.input_size() > 1 && !pooled.contains(node.input(1))) {
      return "a MaxUnpool has indices that come from no MaxPool";
    }
    if (!node.op_type().starts_with("TreeEnsemble")) continue;
    for (const onnx::Attribute& list : node.attribute()) {
      const bool has_indices = list.name() == "nodes_featureids" || list.name() == "target_ids" ||
                               list.name() == "class_ids" || list.name() == "leaf_targetids";
      // Some exporters give a leaf the feature -1 or -2, which is never read.
      const auto is_wild = [](int64_t index) { return index < -2 || index > INT32_MAX; };
      if (has_indices && std::ranges::any_of(list.ints(), is_wild)) return "a tree has an index out of range";
    }
  }
  return {};
}

}  // namespace

GraphFacts StudyGraph(const std::filesystem::path& model, const std::vector<TensorSpec>& inputs) {
  onnx::Model proto;
  std::ifstream file(model, std::ios::binary);
  if (!proto.ParseFromIstream(&file)) return {};
  const auto& nodes = proto.graph().node();

  GraphFacts facts{
      .steady_cost = std::ranges::all_of(nodes, [](const auto& node) { return FindRule(node).has_value(); }),
      .filters_values = std::ranges::any_of(nodes, FiltersValues),
      .quantizes_whole_batch =
          std::ranges::any_of(nodes, [](const auto& node) { return node.op_type().starts_with("DynamicQuantize"); })};
  facts.hazard = FindHazard(proto.graph());
  if (std::ranges::all_of(inputs, [](const TensorSpec& input) { return input.has_batch_axis && input.shape; })) {
    RowTracer tracer(proto.graph(), inputs);
    facts.independent_rows = std::ranges::all_of(nodes, [&](const onnx::Node& node) { return tracer.Trace(node); });
  }
  return facts;
}

}  // namespace portent
