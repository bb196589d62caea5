#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/http.h"

namespace portent {

// Keeps the pages of other sites from using the server through a visitor's browser.
struct SitePolicy {
  // A site can point its own name at 127.0.0.1, so a server on loopback answers only to loopback's names.
  bool loopback = true;
  std::vector<std::string> allowed_hosts;  // Trusted like localhost, in Host and in Origin.

  // Such a site has no key, so any Host will do if `needs_keys()`.
  [[nodiscard]] Result<void> Check(const HttpRequest& request, const std::function<bool()>& needs_keys) const;
};

}  // namespace portent
