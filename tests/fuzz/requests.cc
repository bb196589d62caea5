// HTTP from bytes to a route's answer, and the bodies that are not predictions.
#include <spdlog/spdlog.h>

#include <future>

#include "formats/job_request.h"
#include "formats/openai.h"
#include "formats/resources.h"
#include "formats/session.h"
#include "server/request_parser.h"
#include "server/router.h"
#include "tests/fuzz/harness.h"

namespace portent::fuzz {
namespace {

// The requests in `bytes`, if they arrive `step` at a time.
std::vector<HttpRequest> Parse(std::string_view bytes, size_t step) {
  std::vector<HttpRequest> requests;
  RequestParser parser(SmallLimits());
  for (size_t parsed = 0, received = 0; parser.done() || received < bytes.size();) {
    if (parser.done()) {
      requests.push_back(parser.Take());
    } else {
      received = std::min(received + step, bytes.size());
    }
    const std::expected<size_t, Refusal> used = parser.Feed(bytes.substr(parsed, received - parsed));
    if (!used) {
      CheckRefusal(used.error().error);
      break;
    }
    parsed += *used;
  }
  return requests;
}

// Where packets end must not change what a request says, or a proxy could be made to see another.
bool Framing(std::string_view input) {
  const size_t step = TakeChoice(input, 16) + 1;
  const std::vector<HttpRequest> whole = Parse(input, input.size());
  const std::vector<HttpRequest> trickled = Parse(input, step);
  Require(whole.size() == trickled.size() || input.size() >= SmallLimits().max_header_bytes);
  for (const auto& [a, b] : std::views::zip(whole, trickled)) {
    Require(std::tie(a.method, a.path, a.query, a.host, a.body) == std::tie(b.method, b.path, b.query, b.host, b.body));
    Require(a.body.size() <= SmallLimits().max_body_bytes);
  }
  return !whole.empty();
}

void CheckHeaders(std::string_view headers) {
  for (const auto line : std::views::split(headers, std::string_view("\r\n"))) {
    Require(std::string_view(line).find_first_of("\r\n") == std::string_view::npos, headers);
  }
  Require(!headers.contains("\r\n\r\n"), headers);
}

// A second answer throws.
struct OneAnswer final : Exchange {
  [[nodiscard]] std::stop_token stop() const override { return {}; }
  void SetHeaders(std::string headers) override { CheckHeaders(headers); }
  void Send(HttpResponse response) override { sent.set_value(std::move(response)); }
  void StartStream() override { Require(false, "there is no model to stream from"); }
  void Stream(Bytes /*events*/) override {}
  void EndStream(Bytes /*last_events*/) override {}
  [[nodiscard]] bool streaming() const override { return false; }
  [[nodiscard]] bool IsBackedUp() const override { return false; }

  std::promise<HttpResponse> sent;
};

std::unique_ptr<Service> EmptyService() {
  spdlog::set_level(spdlog::level::off);
  Service::Options options{.served = Scratch() / "served", .state = Scratch() / "state"};
  options.catalog.project = "p";
  options.catalog.load.limits = SmallLimits();
  std::filesystem::create_directory(options.served);
  return Service::Open(options).value();
}

// The only key is a viewer's, so that no input can start a download or a job.
bool Routing(std::string_view input) {
  static const std::string secret = AddKey(Scratch() / "state", Role::kViewer, "p").value();
  static const std::unique_ptr<Service> service = EmptyService();
  static Router router(*service, {.allowed_hosts = {"example.test"}}, {"/health", "/predict", "m"});
  std::vector<HttpRequest> requests = Parse(input, input.size());
  if (requests.empty()) return false;
  HttpRequest& request = requests[0];
  if (request.authorization.empty()) request.authorization = "Bearer " + secret;
  Accepted(SitePolicy().Check(request, [] { return false; }));
  Accepted(router.Screen(request));

  const auto exchange = std::make_shared<OneAnswer>();
  std::future<HttpResponse> answer = exchange->sent.get_future();
  router.Handle(std::move(request), exchange);
  const HttpResponse response = answer.get();
  CheckHeaders(response.headers);
  Require(response.status != 500, response.body.view());
  Require(response.status < 400 || response.body.empty() || IsJson(response.body.view()), response.body.view());
  return response.status < 400;
}

bool Compressed(std::string_view input) {
  const size_t most = SmallLimits().max_body_bytes;
  const Result<Bytes> plain = Inflate(input, most);
  if (!Accepted(plain)) return false;
  Require(plain->size() <= most && Inflate(Deflate(plain->view(), Coding::kGzip).view(), most).value() == *plain);
  return true;
}

bool SessionBody(std::string_view input) {
  const bool starts = Accepted(DecodeStartSession(Bytes(input), SmallLimits()));
  return Accepted(DecodeInputOptions(Bytes(input), SmallLimits())) || starts;
}

bool CompletionBody(std::string_view input) {
  const auto kind = static_cast<CompletionKind>(TakeChoice(input, 2));
  const Result<CompletionRequest> request = DecodeCompletionRequest(Bytes(input), kind, SmallLimits());
  if (request) Require(IsJson(CompletionWriter(*request, "id", 0).Whole(request->text, {}).view()));
  return Accepted(request);
}

bool ResourceBody(std::string_view input) {
  const bool is_model = Accepted(DecodeNewModel(Bytes(input)));
  const bool is_version = Accepted(DecodeNewVersion(Bytes(input)));
  return Accepted(DecodeNewJob(Bytes(input))) || is_model || is_version;
}

bool ListQuery(std::string_view input) {
  const std::string_view size = TakePart(input);
  const std::string_view token = TakePart(input);
  const bool filters_jobs = Accepted(DecodeJobFilter(input));
  return Accepted(DecodePageRequest(size, token, input)) && filters_jobs;
}

const Registration kTarget("requests", {{'h', Framing},
                                        {'r', Routing},
                                        {'z', Compressed},
                                        {'s', SessionBody},
                                        {'c', CompletionBody},
                                        {'m', ResourceBody},
                                        {'q', ListQuery}});

}  // namespace
}  // namespace portent::fuzz
