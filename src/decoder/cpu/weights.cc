#include "decoder/cpu/weights.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/text.h"

namespace portent {
namespace {

template <class... Args>
std::unexpected<Error> Lack(fmt::format_string<Args...> what, Args&&... args) {
  return Fail(Code::kRejected, "ours does not implement {}", fmt::format(what, std::forward<Args>(args)...));
}

// The architecture's settings. It remembers which were asked for, since any other might change the arithmetic.
class Settings {
 public:
  Settings(const GgufFile& file, std::string_view architecture) : file_(file), architecture_(architecture) {}

  double Number(std::string_view name, double fallback = 0) {
    const std::string key = Key(name);
    const auto number = file_.Number(key);
    if (number) understood_.insert(key);
    return number.value_or(fallback);
  }

  size_t Size(std::string_view name, size_t fallback = 0) {
    const double number = Number(name, static_cast<double>(fallback));
    return number >= 0 && number < 1e9 ? static_cast<size_t>(number) : 0;
  }

  std::string_view Text(std::string_view name, std::string_view fallback) {
    return file_.Text(*understood_.insert(Key(name)).first).value_or(fallback);
  }

  [[nodiscard]] Result<void> CheckAllUnderstood() const {
    for (const std::string_view key : file_.Keys()) {
      const bool matters = key.starts_with(Key("")) || key.starts_with("split.");
      if (matters && !understood_.contains(key)) return Lack("the setting {}", Quoted(key));
    }
    return {};
  }

 private:
  [[nodiscard]] std::string Key(std::string_view name) const { return fmt::format("{}.{}", architecture_, name); }

  const GgufFile& file_;
  std::string_view architecture_;
  std::set<std::string, std::less<>> understood_;
};

Result<ModelSizes> ReadSizes(const GgufFile& file, Settings& settings) {
  ModelSizes sizes{.layers = settings.Size("block_count"),
                   .hidden = settings.Size("embedding_length"),
                   .feed_forward = settings.Size("feed_forward_length"),
                   .heads = settings.Size("attention.head_count"),
                   .context = settings.Size("context_length")};
  sizes.kv_heads = settings.Size("attention.head_count_kv", sizes.heads);
  sizes.head_size = settings.Size("attention.key_length", sizes.hidden / std::max<size_t>(sizes.heads, 1));
  const ggml_tensor* embedding = file.Find("token_embd.weight");
  sizes.vocabulary = settings.Size("vocab_size", embedding != nullptr ? embedding->ne[1] : 0);

  for (const size_t size : {sizes.hidden, sizes.feed_forward, sizes.head_size}) {
    if (size == 0 || size % kGroup != 0) return Lack("a layer or head of size {}, not a multiple of {}", size, kGroup);
  }
  if (std::min({sizes.layers, sizes.heads, sizes.kv_heads, sizes.vocabulary, sizes.context}) == 0 ||
      sizes.heads % sizes.kv_heads != 0 || sizes.layers > file.Tensors().size()) {
    return Lack("a model with these counts of layers, heads and tokens");
  }
  if (settings.Size("attention.value_length", sizes.head_size) != sizes.head_size ||
      settings.Size("rope.dimension_count", sizes.head_size) != sizes.head_size) {
    return Lack("values or rotations of another size than the keys");
  }
  return sizes;
}

// Checks every tensor before any matrix is read, so that a file for libllama costs no time here.
class TensorLoader {
 public:
  explicit TensorLoader(const GgufFile& file) : file_(file) {}

  Result<std::vector<float>> ReadVector(const std::string& name, size_t size) {
    const ggml_tensor* tensor = PORTENT_TRY(Take(name, 1, size));
    if (tensor->type != GGML_TYPE_F32) return Lack("{} in {}", name, ggml_type_name(tensor->type));
    std::vector<float> values(size);
    if (!file_.Read(*tensor, 0, std::as_writable_bytes(std::span(values)))) return ReadFailed();
    return values;
  }

  [[nodiscard]] bool Has(const std::string& name) const { return file_.Find(name) != nullptr; }

  Result<void> Plan(const std::string& name, size_t rows, size_t columns, Matrix& matrix) {
    const ggml_tensor* tensor = PORTENT_TRY(Take(name, rows, columns));
    const WeightFormat* format = FindWeightFormat(tensor->type);
    if (format == nullptr) return Lack("the type {}", ggml_type_name(tensor->type));
    matrix = {.format = format, .rows = rows, .columns = columns};
    matrix.group_data.resize(matrix.row_groups());
    planned_.emplace_back(tensor, &matrix);
    return {};
  }

  [[nodiscard]] bool PlansFloats() const {
    return std::ranges::any_of(planned_, [](const auto& entry) { return entry.second->format->is_float(); });
  }

  // The matrices planned since the last call are read in one loop of the team. Each of its tasks takes `task_groups`
  // groups of rows: of one matrix after another, or with `together`, of every matrix.
  void EndLoop(size_t task_groups = 1, bool together = false) {
    std::vector<Task>& tasks = loops_.emplace_back();
    for (Matrix* matrix : planned_ | std::views::drop(std::exchange(in_loops_, planned_.size())) | std::views::values) {
      const size_t first = together ? 0 : tasks.size();
      tasks.resize(first + matrix->row_groups() / task_groups);
      for (size_t group = 0; group < matrix->row_groups(); ++group) {
        tasks[first + group / task_groups].emplace_back(matrix, group);
      }
    }
  }

  // All that a member reads lies in one run, in the order of use, so its prefetching goes on from loop to loop.
  Result<Pages> PackAll(const Kernels& kernels, Team& team, bool trial) {
    for (const ggml_tensor* tensor : file_.Tensors()) {
      if (!taken_.contains(tensor)) return Lack("the tensor {}", Quoted(tensor->name));
    }
    size_t total = 0;
    for (const auto& [tensor, matrix] : planned_) total += matrix->row_groups() * matrix->group_bytes();
    Pages memory(total);
    std::byte* next = memory.data();
    for (size_t member = 0; member < team.size(); ++member) {
      for (const std::vector<Task>& tasks : loops_) {
        for (size_t task = team.FirstTask(tasks.size(), member); task < team.FirstTask(tasks.size(), member + 1);
             ++task) {
          for (const auto& [matrix, group] : tasks[task]) {
            matrix->group_data[group] = std::exchange(next, next + matrix->group_bytes());
          }
        }
      }
    }

    if (trial) return memory;
    std::atomic<bool> failed = false;
    team.For(planned_.size(), [&](size_t index, size_t) {
      if (!Pack(*planned_[index].first, *planned_[index].second, kernels)) failed = true;
    });
    if (failed) return ReadFailed();
    return memory;
  }

 private:
  using Task = std::vector<std::pair<Matrix*, size_t>>;

  static std::unexpected<Error> ReadFailed() {
    return Fail(Code::kInvalid, "the file changed or failed while being read");
  }

  Result<const ggml_tensor*> Take(const std::string& name, size_t rows, size_t columns) {
    const ggml_tensor* tensor = file_.Find(name);
    if (tensor == nullptr || !std::cmp_equal(tensor->ne[0], columns) || !std::cmp_equal(ggml_nrows(tensor), rows)) {
      return Lack("a model with no {} of {} by {}", name, rows, columns);
    }
    taken_.insert(tensor);
    return tensor;
  }

  [[nodiscard]] bool Pack(const ggml_tensor& tensor, const Matrix& matrix, const Kernels& kernels) const {
    std::vector<std::byte> rows(kGroup * tensor.nb[1]);
    for (size_t group = 0; group < matrix.row_groups(); ++group) {
      const size_t bytes = std::min(kGroup, matrix.rows - group * kGroup) * tensor.nb[1];
      if (!file_.Read(tensor, group * rows.size(), std::span(rows).first(bytes))) return false;
      std::ranges::fill(std::span(rows).subspan(bytes), std::byte{0});
      PackRows(rows.data(), matrix, group, kernels.panel_shape);
    }
    return true;
  }

  const GgufFile& file_;
  std::set<const ggml_tensor*> taken_;
  std::vector<std::pair<const ggml_tensor*, Matrix*>> planned_;
  size_t in_loops_ = 0;
  std::vector<std::vector<Task>> loops_;
};

Result<std::vector<double>> ReadRopeFrequencies(const GgufFile& file, size_t head_size, Settings& settings,
                                                TensorLoader& loader) {
  const std::string_view scaling = settings.Text("rope.scaling.type", "linear");
  if (scaling != "linear" && scaling != "none") return Lack("RoPE scaling of the kind {}", Quoted(scaling));
  const double factor = settings.Number("rope.scaling.factor");
  const double stretch = scaling == "linear" && factor > 0 ? factor : 1;
  const double base = settings.Number("rope.freq_base", 10'000);

  // Llama 3 stretches each frequency by a factor of its own.
  std::vector<float> stretches(head_size / 2, 1);
  if (file.Find("rope_freqs.weight")) stretches = PORTENT_TRY(loader.ReadVector("rope_freqs.weight", head_size / 2));
  std::vector<double> frequencies(stretches.size());
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double exponent = -2 * static_cast<double>(pair) / static_cast<double>(head_size);
    frequencies[pair] = std::pow(base, exponent) / (stretch * stretches[pair]);
  }
  return frequencies;
}

// What sets an architecture apart. Mistral and SmolLM2 are stored as "llama".
struct Architecture {
  std::string_view name;
  HeadSteps::Pairs rope_pairs;
  bool may_have_biases;
  bool normalizes_heads;
};

constexpr Architecture kArchitectures[] = {
    {"llama", HeadSteps::Pairs::kNeighbours, /*may_have_biases=*/true, /*normalizes_heads=*/false},
    {"qwen2", HeadSteps::Pairs::kHalves, /*may_have_biases=*/true, /*normalizes_heads=*/false},
    {"qwen3", HeadSteps::Pairs::kHalves, /*may_have_biases=*/false, /*normalizes_heads=*/true},
};

Result<void> PlanLayer(size_t index, const Architecture& architecture, const ModelSizes& sizes, TensorLoader& loader,
                       LayerWeights& layer) {
  const auto name = [&](std::string_view part) { return fmt::format("blk.{}.{}.weight", index, part); };
  const size_t queries = sizes.heads * sizes.head_size;
  const size_t keys = sizes.kv_heads * sizes.head_size;
  layer.attention_norm = PORTENT_TRY(loader.ReadVector(name("attn_norm"), sizes.hidden));
  layer.feed_forward_norm = PORTENT_TRY(loader.ReadVector(name("ffn_norm"), sizes.hidden));
  for (const auto& [part, projection] :
       {std::pair("attn_q", &layer.query), {"attn_k", &layer.key}, {"attn_v", &layer.value}}) {
    const size_t rows = projection == &layer.query ? queries : keys;
    PORTENT_TRY(loader.Plan(name(part), rows, sizes.hidden, projection->matrix));
    const std::string bias = fmt::format("blk.{}.{}.bias", index, part);
    if (architecture.may_have_biases && loader.Has(bias)) projection->bias = PORTENT_TRY(loader.ReadVector(bias, rows));
    if (architecture.normalizes_heads && projection != &layer.value) {
      projection->head_norm = PORTENT_TRY(loader.ReadVector(name(fmt::format("{}_norm", part)), sizes.head_size));
    }
  }
  loader.EndLoop(sizes.head_size / kGroup);
  PORTENT_TRY(loader.Plan(name("attn_output"), sizes.hidden, queries, layer.attention_output));
  loader.EndLoop();
  PORTENT_TRY(loader.Plan(name("ffn_gate"), sizes.feed_forward, sizes.hidden, layer.gate));
  PORTENT_TRY(loader.Plan(name("ffn_up"), sizes.feed_forward, sizes.hidden, layer.up));
  loader.EndLoop(1, /*together=*/true);
  PORTENT_TRY(loader.Plan(name("ffn_down"), sizes.hidden, sizes.feed_forward, layer.down));
  loader.EndLoop();
  return {};
}

}  // namespace

Result<Weights> LoadWeights(const GgufFile& file, const Kernels& kernels, Team& team, bool trial) {
  const std::string_view name = file.Text("general.architecture").value_or("");
  const auto* architecture = std::ranges::find(kArchitectures, name, &Architecture::name);
  if (architecture == std::end(kArchitectures)) return Lack("the architecture {}", Quoted(name));

  Settings settings(file, name);
  TensorLoader loader(file);
  const ModelSizes sizes = PORTENT_TRY(ReadSizes(file, settings));
  Weights weights{.sizes = sizes,
                  .norm_epsilon = static_cast<float>(settings.Number("attention.layer_norm_rms_epsilon"))};
  if (!(weights.norm_epsilon > 0)) return Lack("a norm with no epsilon");

  for (const ggml_tensor* tensor : file.Tensors()) weights.parameters += ggml_nelements(tensor);
  weights.layers.resize(sizes.layers);
  for (size_t i = 0; i < sizes.layers; ++i) PORTENT_TRY(PlanLayer(i, *architecture, sizes, loader, weights.layers[i]));
  weights.rope_pairs = architecture->rope_pairs;
  weights.rope_frequencies = PORTENT_TRY(ReadRopeFrequencies(file, sizes.head_size, settings, loader));
  PORTENT_TRY(settings.CheckAllUnderstood());

  const bool tied = file.Find("output.weight") == nullptr;
  weights.output_norm = PORTENT_TRY(loader.ReadVector("output_norm.weight", sizes.hidden));
  if (!tied) PORTENT_TRY(loader.Plan("output.weight", sizes.vocabulary, sizes.hidden, weights.output));
  loader.EndLoop();
  PORTENT_TRY(loader.Plan("token_embd.weight", sizes.vocabulary, sizes.hidden, weights.embedding));
  loader.EndLoop();
  weights.memory = PORTENT_TRY(loader.PackAll(kernels, team, trial));
  weights.has_float_matrices = loader.PlansFloats();
  if (tied) weights.output = weights.embedding;
  return weights;
}

}  // namespace portent
