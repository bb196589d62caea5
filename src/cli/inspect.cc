#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "base/numbers.h"
#include "catalog/trial_load.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "formats/example_request.h"
#include "service/model_documents.h"

namespace portent {
namespace {

// The name in a folder that holds the model, where a folder such as 3 or v3 is taken for a version.
std::filesystem::path ServedName(const std::filesystem::path& given) {
  std::error_code absent;
  const bool is_file = is_regular_file(given, absent);
  const std::filesystem::path path = is_file ? absolute(given, absent).parent_path() : canonical(given, absent);
  if (absent) return given;
  const std::string folder = path.filename();
  if (ParseNumber<size_t>(folder.substr(folder.starts_with('v') ? 1 : 0))) return path.parent_path().filename();
  return is_file ? given.stem() : path.filename();
}

// For a server with the default flags.
std::string RequestToPaste(const std::filesystem::path& given, const Model& model) {
  const std::filesystem::path name = ServedName(given);
  const auto post = [](const std::string& path, const std::string& body) {
    return fmt::format("curl localhost:8080{} -d '{}'", path, boost::replace_all_copy(body, "'", R"('\'')"));
  };
  const auto* predictor = std::get_if<std::shared_ptr<Predictor>>(&model);
  if (predictor == nullptr) return post("/v1/chat/completions", ExampleChatRequest(name.native()));
  const std::string path =
      fmt::format("/v1/models/{}:predict", boost::urls::encode(name.native(), boost::urls::unreserved_chars));
  const Pipeline& pipeline = (*predictor)->pipeline();
  if (pipeline.image && pipeline.graph.inputs.size() == 1) {
    return fmt::format("curl localhost:8080{} --data-binary @photo.jpg", path);
  }
  return post(path, ExampleRequest(pipeline).value_or("@request.json"));
}

}  // namespace

Command DefineInspect(CLI::App& app) {
  auto flags = std::make_shared<ModelFlags>();
  flags->AddWithModelTo(app);
  const CLI::Option* trial = app.add_option("--trial")->group("");  // For TryInChildProcess.
  const CLI::Option* json = app.add_flag("--json", "Print what GET /v1/models/MODEL/signature would");
  AddExamples(app, {"inspect minilm", "inspect churn.onnx --json"});
  return [flags, trial, json]() -> Result<void> {
    LoadOptions options = flags->ToLoadOptions();
    options.trial = !trial->empty();
    if (options.trial) {
      BeginTrial(trial->as<size_t>());
      options.limits.kv_cache_bytes = 64 * kMiB;
    }
    const ModelFile file = PORTENT_TRY(FindOneModel(flags->model, options.models));
    const Model model = PORTENT_TRY(LoadModel(file, options));
    if (json->empty()) {
      fmt::println("{}\n\n{}", fmt::join(Describe(model), "\n"), RequestToPaste(flags->model, model));
    } else {
      fmt::println("{}", Dump(SignatureDocument(model)));
    }
    return {};
  };
}

}  // namespace portent
