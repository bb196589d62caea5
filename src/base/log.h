#pragma once

#include <spdlog/common.h>

#include <initializer_list>
#include <string_view>
#include <variant>

namespace portent {

enum class LogFormat { kText, kJson };

// Sends the log to stderr, at the level in PORTENT_LOG. Call it before any other thread logs.
void SetUpLog(LogFormat format);

struct LogField {
  std::string_view name;
  std::variant<std::string_view, double> value;  // Empty text is left out.
};

// One line: `event name="value" ...`, or a JSON object with a member for each field.
void LogEvent(spdlog::level::level_enum level, std::string_view event, std::initializer_list<LogField> fields);

}  // namespace portent
