#include "server/site_policy.h"

#include <algorithm>
#include <boost/url/authority_view.hpp>
#include <boost/url/grammar/ci_string.hpp>

#include "base/text.h"

namespace portent {
namespace {

namespace urls = boost::urls;

bool IsTrusted(std::string_view authority, const std::vector<std::string>& allowed_hosts) {
  const auto parsed = urls::parse_authority(authority);
  if (!parsed || parsed->has_userinfo()) return false;
  if (parsed->host_type() == urls::host_type::ipv4 && parsed->host_ipv4_address().is_loopback()) return true;
  if (parsed->host_type() == urls::host_type::ipv6 && parsed->host_ipv6_address().is_loopback()) return true;
  const auto is_named = [&](std::string_view name) { return urls::grammar::ci_is_equal(parsed->encoded_host(), name); };
  return is_named("localhost") || std::ranges::any_of(allowed_hosts, is_named);
}

}  // namespace

Result<void> SitePolicy::Check(const HttpRequest& request, const std::function<bool()>& needs_keys) const {
  if (loopback && request.host && !IsTrusted(*request.host, allowed_hosts) && !needs_keys()) {
    return Fail(Code::kForbidden, "the Host {} is not a name of this machine; use localhost, or add --allow-host",
                Quoted(*request.host));
  }
  if (!request.origin) return {};
  const size_t scheme = request.origin->find("://");
  const std::string_view site = scheme == std::string::npos ? "" : std::string_view(*request.origin).substr(scheme + 3);
  if (IsTrusted(site, allowed_hosts) || (!site.empty() && site == request.host)) return {};
  return Fail(Code::kForbidden, "pages from the Origin {} may not call this server; to let them, add --allow-host",
              Quoted(*request.origin));
}

}  // namespace portent
