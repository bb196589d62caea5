// What a hub replies, the names that callers give, and what pulls and jobs leave on the disk.
#include <netinet/in.h>
#include <sys/socket.h>

#include <mutex>
#include <thread>

#include "base/text.h"
#include "batch/job_folder.h"
#include "batch/shard_writer.h"
#include "catalog/hub/choice.h"
#include "catalog/hub/names.h"
#include "catalog/hub/pull.h"
#include "catalog/hub/record.h"
#include "tests/fuzz/harness.h"

namespace portent::fuzz {
namespace {

namespace fs = std::filesystem;

// Answers every request alike. It never redirects, so that no input can lead the client elsewhere.
class MockHub {
 public:
  MockHub() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    Require(bind(listener_.get(), generic, size) == 0 && listen(listener_.get(), 1) == 0 &&
            getsockname(listener_.get(), generic, &size) == 0);
    setenv("no_proxy", "127.0.0.1", /*replace=*/1);
    client_.emplace(HubSettings{.endpoint = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port))});
    thread_ = std::jthread([this] { Serve(); });
  }
  ~MockHub() {
    client_.reset();
    shutdown(listener_.get(), SHUT_RDWR);
  }

  HubConnection& Replying(std::string_view body, int status = 200, std::string_view headers = "") {
    const std::lock_guard lock(mutex_);
    reply_ = fmt::format("HTTP/1.1 {} X\r\n{}Content-Length: {}\r\n\r\n{}", status, headers, body.size(), body);
    return *client_;
  }

 private:
  void Serve() {
    while (const Descriptor peer{accept(listener_.get(), nullptr, nullptr)}) {
      for (char request[4096]; TEMP_FAILURE_RETRY(recv(peer.get(), request, sizeof request, 0)) > 0;) {
        const std::lock_guard lock(mutex_);
        send(peer.get(), reply_.data(), reply_.size(), MSG_NOSIGNAL);
      }
    }
  }

  const Descriptor listener_{socket(AF_INET, SOCK_STREAM, 0)};
  std::optional<HubConnection> client_;
  std::mutex mutex_;
  std::string reply_;
  std::jthread thread_;
};

void CheckStaysInside(std::string_view path) {
  Require((fs::path("/inside") / path).lexically_normal().native().starts_with("/inside/"), path);
}

MockHub& TheHub() {
  static MockHub mock;
  return mock;
}

// The next page is read from its header, but not fetched.
bool HubHeaders(std::string_view input) {
  constexpr int kStatuses[] = {200, 206, 403, 429};
  constexpr int kPastRetrying = 100;
  const int status = kStatuses[TakeChoice(input, std::size(kStatuses))];
  if (input.find_first_of(std::string_view("\r\n\0", 3)) != std::string_view::npos) return false;
  std::string headers;
  for (const char* name : {"Link", "Content-Range", "RateLimit", "X-Error-Message"}) {
    headers += fmt::format("{}: {}\r\n", name, TakePart(input));
  }
  HubConnection& hub = TheHub().Replying("body", status, headers);
  const Result<void> got =
      hub.Get(hub.Settings().endpoint, 1, [](uint64_t, std::string_view) { return Result<void>(); });
  Require(headers.contains(hub.NextPage()) && !hub.WaitToRetry(kPastRetrying));
  Require(got || IsUtf8(got.error().message));
  return got || status >= 400;
}

bool HubReply(std::string_view input) {
  HubConnection& hub = TheHub().Replying(input);
  if (!input.starts_with('[')) {
    const Result<Revision> revision = LatestRevision(hub, "a/b");
    if (revision) CheckStaysInside(revision->commit);
    return Accepted(revision);
  }
  const Revision revision{"a/b", "c"};
  const Result<Listing> files = ListFiles(hub, revision);
  if (!Accepted(files)) return false;
  Accepted(ChooseModel(*files, "", kDefaultQuantization, {}));
  const Result<Choice> choice = ChooseModel(*files, "", std::nullopt, {});
  if (!Accepted(choice)) return false;
  Require(files->contains(choice->path) && FileUrl(hub, revision, choice->path).starts_with(hub.Settings().endpoint));
  for (const auto& [name, path] : ChooseSideFiles(*files, choice->path)) CheckStaysInside(name);
  return true;
}

bool Names(std::string_view input) {
  if (IsPlainName(input) || IsContainedPath(input)) CheckStaysInside(input);
  const std::optional<fs::path> path = Roots{.allowed = {"/inside"}}.Locate(input);
  Require(!path || !path->native().contains('\0'));
  return Accepted(CheckRepositoryName(input)) || path;
}

// Sorting by anything but a strict order is undefined.
bool Versions(std::string_view input) {
  const std::string a(TakePart(input));
  const std::string b(TakePart(input));
  const std::string c(input);
  const VersionOrder before;
  Require(a == b ? !before(a, b) : before(a, b) != before(b, a));
  Require(!before(a, b) || !before(b, c) || before(a, c));
  return before(a, b);
}

bool PullFile(std::string_view input) {
  const fs::path file = Put(fs::path("pulled") / kRecordName, input);
  const Result<std::optional<PullRecord>> record = ReadRecord(file.parent_path());
  if (!Accepted(record) || !*record) return false;
  Require(WriteRecord(file, **record) && ReadRecord(file.parent_path()).value()->origin == (*record)->origin);
  return true;
}

bool JobFiles(std::string_view input) {
  BatchSpec spec;
  spec.model_name = "m";
  spec.output = Scratch() / "job";
  std::vector<InputFile> inputs = {{"a.csv", 1, 2}, {"b.csv", 3, 4}};
  fs::remove_all(spec.output);
  Put("job/prediction.job", std::string(TakePart(input)) + "\n");
  Put(ShardFile("job", "progress", 0, 1), input);
  PinnedModel(spec);
  if (!Accepted(ClaimShard(spec, inputs, [](std::string_view /*note*/) {}))) return false;
  ShardWriter writer(spec, inputs);
  return Accepted(writer.Open()) && Accepted(writer.Finish());
}

// With no dots, a pattern can't leave the folder.
bool InputPattern(std::string_view input) {
  static const fs::path folder = [] {
    for (const char* name : {"in/a/b/c", "in/a/[d]", "in/{e,f}/g"}) Put(name, "1");
    return Put("in/h", "1").parent_path();
  }();
  if (input.contains('.') || input.contains('\0')) return false;
  BatchSpec spec;
  spec.inputs = {fmt::format("{}/{}", folder.native(), input)};
  spec.output = Scratch() / "out";
  const Result<std::vector<InputFile>> files = ListInputs(spec);
  Require(!files || (!files->empty() && files->size() <= 4));
  return Accepted(files);
}

const Registration kTarget("state", {{'h', HubReply},
                                     {'H', HubHeaders},
                                     {'n', Names},
                                     {'v', Versions},
                                     {'p', PullFile},
                                     {'j', JobFiles},
                                     {'i', InputPattern}});

}  // namespace
}  // namespace portent::fuzz
