#include "base/log.h"

#include <spdlog/cfg/env.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "base/environment.h"
#include "base/json_file.h"

namespace portent {
namespace {

// Its messages are already members of a JSON object. Null while the log is text.
std::shared_ptr<spdlog::logger>& JsonEvents() {
  static std::shared_ptr<spdlog::logger> logger;
  return logger;
}

class JsonMembers final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm& /*time*/, spdlog::memory_buf_t& out) override {
    const std::string_view text(line.payload.data(), line.payload.size());
    out.append(line.logger_name == "events" ? std::string(text) : R"("message":)" + Dump(text));
  }
  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JsonMembers>();
  }
};

}  // namespace

void SetUpLog(LogFormat format) {
  const auto sink = std::make_shared<spdlog::sinks::stderr_color_sink_mt>(
      Variable("NO_COLOR").empty() ? spdlog::color_mode::automatic : spdlog::color_mode::never);
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("portent", sink));
  spdlog::cfg::load_env_levels("PORTENT_LOG");
  if (format == LogFormat::kText) return sink->set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");

  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<JsonMembers>('*').set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%*})");
  sink->set_formatter(std::move(formatter));
  JsonEvents() = spdlog::default_logger()->clone("events");
}

void LogEvent(spdlog::level::level_enum level, std::string_view event, std::initializer_list<LogField> fields) {
  spdlog::logger* as_json = JsonEvents().get();
  std::string line = as_json != nullptr ? R"("message":)" + Dump(event) : std::string(event);
  for (const auto& [name, value] : fields) {
    if (value == decltype(value)("")) continue;
    const std::string shown = std::visit([](auto plain) { return Dump(plain); }, value);
    line += as_json != nullptr ? fmt::format(R"(,"{}":{})", name, shown) : fmt::format(" {}={}", name, shown);
  }
  (as_json != nullptr ? as_json : spdlog::default_logger_raw())->log(level, "{}", line);
}

}  // namespace portent
