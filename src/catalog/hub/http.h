#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"

namespace portent {

struct HubSettings {
  std::string endpoint = "https://huggingface.co";  // With no slash at the end.
  std::string token;
  std::string ca_file;
  std::chrono::seconds stall_limit{30};  // How long a connection may stay silent.
  std::stop_token stop;                  // Ends a transfer, with kCancelled.
  bool offline = false;

  // From HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE, HF_HUB_DOWNLOAD_TIMEOUT, and CURL_CA_BUNDLE or SSL_CERT_FILE.
  static Result<HubSettings> FromEnvironment();
};

// Whether the fault lies with the network or the hub's health, rather than with what was asked for.
inline bool IsOutage(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kTimedOut || error.code == Code::kBusy;
}

// GET requests over a reused connection, for one thread. Follows redirects, and shows the token to the endpoint alone.
class HubConnection {
 public:
  // Receives the body piece by piece, each with its position in the whole resource. An error ends the transfer.
  using Sink = std::function<Result<void>(uint64_t position, std::string_view bytes)>;

  explicit HubConnection(HubSettings settings);

  [[nodiscard]] const HubSettings& Settings() const { return settings_; }

  // Asks for the bytes from `from` onwards; the server may send them all regardless. Makes one try, and fails with
  // kUnavailable if there is no connection, kTimedOut if it stalls, and kBusy if it breaks or the server is unwell.
  Result<void> Get(const std::string& url, uint64_t from, const Sink& sink);

  // Sleeps before another try: as long as the hub asked, or longer after each failure in a row. Returns false when it
  // is time to give up.
  [[nodiscard]] bool WaitToRetry(int failures) const;

  // The address of the page after the one last fetched, or nothing.
  [[nodiscard]] std::string NextPage() const;

 private:
  HubSettings settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace portent
