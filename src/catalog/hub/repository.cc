#include "catalog/hub/repository.h"

#include <curl/curl.h>

#include "base/json_file.h"
#include "catalog/hub/names.h"

namespace portent {
namespace {

constexpr size_t kMaxReplyBytes = size_t{64} << 20;
constexpr int kMaxPages = 1000;

Result<Json> GetJson(HubConnection& hub, const std::string& url) {
  for (int failures = 1;; ++failures) {
    std::string body;
    const Result<void> got = hub.Get(url, 0, [&](uint64_t, std::string_view bytes) -> Result<void> {
      body += bytes;
      if (body.size() <= kMaxReplyBytes) return {};
      return Fail(Code::kTooLarge, "the reply to {:?} is over {} bytes; check HF_ENDPOINT", url, kMaxReplyBytes);
    });
    if (got) {
      // What answers in place of the hub is most often a network's sign-in page, so this counts as being offline.
      return ParseJson(body, url).or_else([&](const Error&) -> Result<Json> {
        return Fail(Code::kUnavailable, "the reply to {:?} is not JSON; check the network and HF_ENDPOINT", url);
      });
    }
    // With no connection at all, more tries would only keep an offline user waiting.
    if (got.error().code != Code::kBusy || !hub.WaitToRetry(failures)) return std::unexpected(got.error());
  }
}

void AddFiles(const Json& page, Listing& files) {
  for (const Json& entry : page.get_ref<const Json::array_t&>()) {
    if (entry.at("type") != "file") continue;
    const Json& lfs = Member(entry, "lfs");
    const Json& content = lfs.is_null() ? entry : lfs;
    files[entry.at("path")] = {content.at("size"), lfs.is_null() ? Hash::kGitBlob : Hash::kSha256, content.at("oid")};
  }
}

}  // namespace

Result<Revision> LatestRevision(HubConnection& hub, const std::string& repository) {
  const std::string url = fmt::format("{}/api/models/{}/revision/main", hub.Settings().endpoint, repository);
  const Json reply = PORTENT_TRY(GetJson(hub, url));
  const Json& commit = Member(reply, "sha");
  if (!commit.is_string() || !IsPlainName(commit.get<std::string>())) {
    return Fail(Code::kRejected, "the hub gives {} as the commit of {}; check HF_ENDPOINT", Shown(commit), repository);
  }
  return Revision{repository, commit};
}

Result<Listing> ListFiles(HubConnection& hub, const Revision& revision) {
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true", hub.Settings().endpoint, revision.repository,
                                revision.commit);
  return ReadingJson("the hub's list of files", [&]() -> Result<Listing> {
    Listing files;
    for (int page = 0; page < kMaxPages; ++page) {
      AddFiles(PORTENT_TRY(GetJson(hub, url)), files);
      url = hub.NextPage();
      if (url.empty()) return files;
    }
    return Fail(Code::kTooLarge, "the list of files in {} runs past {} pages", revision.repository, kMaxPages);
  });
}

std::string FileUrl(const HubConnection& hub, const Revision& revision, const std::string& path) {
  std::string url = fmt::format("{}/{}/resolve/{}/", hub.Settings().endpoint, revision.repository, revision.commit);
  for (const auto step : path | std::views::split('/')) {
    const std::string_view text(step);
    const std::unique_ptr<char, decltype(&curl_free)> escaped(
        curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
    url += fmt::format("{}/", escaped.get());
  }
  url.pop_back();
  return url;
}

}  // namespace portent
