#pragma once

#include <algorithm>
#include <ranges>
#include <string_view>

namespace portent {

// Whether `name` can be an organization, a repository or a model's folder.
inline bool IsPlainName(std::string_view name) {
  constexpr size_t kLongest = 128;
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  return !name.empty() && name.size() <= kLongest && !name.starts_with('.') &&
         name.find_first_not_of(kAllowed) == std::string_view::npos;
}

// Whether `path`, joined to a folder, names something inside it that is not hidden and has no control character.
inline bool IsContainedPath(std::string_view path) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  const auto is_visible_step = [](auto step) { return !step.empty() && step.front() != '.'; };
  return !path.empty() && std::ranges::none_of(path, is_control) &&
         std::ranges::all_of(path | std::views::split('/'), is_visible_step);
}

}  // namespace portent
