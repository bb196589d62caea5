#include "catalog/model_settings.h"

#include <toml++/toml.h>

#include "base/text.h"

namespace portent {

Result<ModelSettings> ReadModelSettings(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "portent.toml";
  const auto mistake = [](const toml::source_region& place, std::string_view what) {
    return Fail(Code::kInvalid, "portent.toml line {}: {}", place.begin.line, what);
  };
  ModelSettings settings;
  if (std::error_code unreadable; !std::filesystem::exists(file, unreadable)) return settings;
  try {
    for (const auto& [key, value] : toml::parse_file(file.native())) {
      if (key != "safety_model") {
        return mistake(key.source(), fmt::format("unknown key {}; the only one is safety_model", Quoted(key.str())));
      }
      if (!value.is_string()) return mistake(key.source(), "safety_model must be a quoted path or model name");
      settings.safety_model = value.as_string()->get();
    }
  } catch (const toml::parse_error& error) {
    return mistake(error.source(), error.description());
  }
  return settings;
}

}  // namespace portent
