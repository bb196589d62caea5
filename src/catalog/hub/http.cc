#include "catalog/hub/http.h"

#include <curl/curl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>
#include <optional>
#include <ranges>
#include <utility>

#include "base/environment.h"
#include "base/numbers.h"
#include "base/workers.h"

namespace portent {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kMaxRedirects = 10;

// Of the last response, when there were redirects.
std::string_view Header(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : "";
}

long Status(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

// The hub says it as in RateLimit: "api";r=0;t=55, and others as Retry-After.
std::chrono::seconds AskedWait(CURL* curl) {
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  constexpr std::string_view kNoneLeft = "r=0;t=";
  const std::string_view limit = Header(curl, "RateLimit");
  if (const size_t at = limit.find(kNoneLeft); at != std::string_view::npos && Status(curl) == 429) {
    std::from_chars(limit.begin() + at + kNoneLeft.size(), limit.end(), seconds);
  }
  return std::chrono::seconds(std::max<curl_off_t>(seconds, 0));
}

Result<uint64_t> BodyStart(CURL* curl) {
  const long status = Status(curl);
  if (status == 200) return 0;
  constexpr std::string_view kUnit = "bytes ";
  const std::string_view range = Header(curl, "Content-Range");
  uint64_t start = 0;
  if (status == 206 && range.starts_with(kUnit) &&
      std::from_chars(range.begin() + kUnit.size(), range.end(), start).ec == std::errc{}) {
    return start;
  }
  return Fail(Code::kUnavailable, "the hub sent an HTTP {} reply that makes no sense here; check HF_ENDPOINT", status);
}

struct Transfer {
  CURL* curl;
  const HubConnection::Sink& sink;
  std::optional<uint64_t> position;
  Result<void> outcome;

  Result<void> Deliver(std::string_view bytes) {
    if (!position) position = PORTENT_TRY(BodyStart(curl));
    return sink(std::exchange(*position, *position + bytes.size()), bytes);
  }

  static size_t Write(char* bytes, size_t /*always_one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.outcome = transfer.Deliver({bytes, count});
    return transfer.outcome ? count : CURL_WRITEFUNC_ERROR;
  }
};

int IsStopped(void* stop, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  return static_cast<std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

std::unexpected<Error> Refusal(CURL* curl, const std::string& url, bool has_token) {
  const long status = Status(curl);
  if (long proxy = 0; status == 0 && curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &proxy) == CURLE_OK) {
    return Fail(Code::kUnavailable, "the proxy answered HTTP {} for {:?}; check https_proxy and no_proxy", proxy, url);
  }
  std::string what = fmt::format("HTTP {} for {:?}", status, url);
  if (const auto reason = Header(curl, "X-Error-Message"); !reason.empty()) what += fmt::format(" ({:?})", reason);
  // The hub answers a stranger with 401 whether a repository is private or does not exist.
  if (status == 401) {
    return Fail(Code::kForbidden, "{}: check the repository's name, and {}", what,
                has_token ? "that HF_TOKEN is valid and may read it" : "set HF_TOKEN if it is private or gated");
  }
  if (status == 403) {
    return Fail(Code::kForbidden, "{}: ask for access on the model's page, and set HF_TOKEN to a token that has it",
                what);
  }
  if (status == 404) {
    return Fail(Code::kNotFound, "{}: check the repository's name, and HF_TOKEN if it is private", what);
  }
  if (status == 408 || status == 429 || status >= 500) return Fail(Code::kBusy, "{}: try again later", what);
  return Fail(Code::kInvalid, "{}: check HF_ENDPOINT", what);
}

std::unexpected<Error> NetworkFault(CURLcode code, std::string_view detail, const std::string& endpoint) {
  switch (code) {
    case CURLE_ABORTED_BY_CALLBACK:
      return Fail(Code::kCancelled, "the download was cancelled");
    case CURLE_OPERATION_TIMEDOUT:
      return Fail(Code::kTimedOut, "the connection to {} timed out ({:?}); check the network", endpoint, detail);
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
      return Fail(Code::kBusy, "the connection to {} broke ({:?}); try again", endpoint, detail);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return Fail(Code::kUnavailable, "cannot verify {} ({:?}); set SSL_CERT_FILE to the certificates to trust",
                  endpoint, detail);
    default:
      return Fail(Code::kUnavailable, "cannot reach {} ({:?}); if you are not offline, check HF_ENDPOINT and any proxy",
                  endpoint, detail);
  }
}

}  // namespace

Result<HubSettings> HubSettings::FromEnvironment() {
  HubSettings settings{.token = Variable("HF_TOKEN"), .ca_file = Variable("CURL_CA_BUNDLE")};
  const std::string offline = boost::to_lower_copy(Variable("HF_HUB_OFFLINE"));
  settings.offline = offline == "1" || offline == "on" || offline == "yes" || offline == "true";
  if (settings.ca_file.empty()) settings.ca_file = Variable("SSL_CERT_FILE");
  // libcurl's own default is a path on the machine that built it.
  for (const char* bundle :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (settings.ca_file.empty() && access(bundle, R_OK) == 0) settings.ca_file = bundle;
  }
  if (const std::string endpoint = Variable("HF_ENDPOINT"); !endpoint.empty()) {
    settings.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
    if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
      return Fail(Code::kInvalid, "HF_ENDPOINT is {:?}, but must start with https:// or http://", endpoint);
    }
  }
  if (std::ranges::any_of(settings.token, [](char c) { return c <= ' '; })) {
    return Fail(Code::kInvalid, "HF_TOKEN has a space or a line break in it; set it to the token alone");
  }
  if (const std::string limit = Variable("HF_HUB_DOWNLOAD_TIMEOUT"); !limit.empty()) {
    const uint16_t seconds = ParseNumber<uint16_t>(limit).value_or(0);
    if (seconds == 0) {
      return Fail(Code::kInvalid, "HF_HUB_DOWNLOAD_TIMEOUT is {:?}, but must be from 1 to 65535 seconds", limit);
    }
    settings.stall_limit = std::chrono::seconds(seconds);
  }
  return settings;
}

bool HubConnection::WaitToRetry(int failures) const {
  constexpr int kMaxTries = 4;
  constexpr std::chrono::seconds kLongestWait(300);  // The hub's window for its limits.
  const std::chrono::seconds asked = AskedWait(curl_.get());
  if (failures >= kMaxTries || asked > kLongestWait) return false;
  if (asked.count() > 0) spdlog::warn("the hub limits our rate; waiting {} s", asked.count());
  Rest(asked + std::chrono::milliseconds(125) * (1 << failures), settings_.stop);
  return true;
}

HubConnection::HubConnection(HubSettings settings)
    : settings_(std::move(settings)), curl_(curl_easy_init(), curl_easy_cleanup) {}

Result<void> HubConnection::Get(const std::string& url, uint64_t from, const Sink& sink) {
  CURL* curl = curl_.get();
  if (curl == nullptr) return Fail(Code::kInternal, "cannot start libcurl");
  if (settings_.offline) return Fail(Code::kUnavailable, "cannot reach the hub while HF_HUB_OFFLINE is set");
  curl_easy_reset(curl);  // Keeps the connection.
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "portent");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, settings_.endpoint.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings_.stall_limit.count()));
  if (!settings_.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, settings_.ca_file.c_str());
  }
  if (from > 0) curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", from).c_str());

  // libcurl drops this header when a redirect changes the scheme, host or port.
  const bool with_token = !settings_.token.empty() && url.starts_with(settings_.endpoint + "/");
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      with_token ? curl_slist_append(nullptr, ("Authorization: Bearer " + settings_.token).c_str()) : nullptr,
      curl_slist_free_all);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());

  Transfer transfer{curl, sink};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::Write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, IsStopped);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &settings_.stop);
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);

  if (code == CURLE_OK || !transfer.outcome) return transfer.outcome;
  if (code == CURLE_HTTP_RETURNED_ERROR) return Refusal(curl, url, with_token);
  return NetworkFault(code, detail.data(), settings_.endpoint);
}

std::string HubConnection::NextPage() const {
  // Link: <address>; rel="next", <address>; rel="last"
  for (const auto part : Header(curl_.get(), "Link") | std::views::split('<')) {
    const std::string_view link(part);
    const size_t end = link.find('>');
    if (end != std::string_view::npos && link.substr(end).contains(R"(rel="next")")) {
      return std::string(link.substr(0, end));
    }
  }
  return "";
}

}  // namespace portent
