#include "server/router.h"

#include <fmt/ranges.h>

#include <boost/url/decode_view.hpp>
#include <boost/url/pct_string_view.hpp>

#include "base/text.h"

namespace portent {
namespace {

Result<void> Health(Call& call) {
  call.answer(Bytes(R"({"status":"ok"})"));
  return {};
}

Result<void> Readiness(Call& call) {
  if (!call.service.IsReady()) return Fail(Code::kUnavailable, "the models are still loading");
  return Health(call);
}

constexpr Route kHealthRoutes[] = {{"GET", "/healthz", Health}, {"GET", "/readyz", Readiness}};

Dialect DialectOf(std::string_view path) {
  if (path.ends_with("/completions") || path == "/v1/models") return Dialect::kOpenAi;
  return path.starts_with("/v1/projects/") || path.starts_with("/v1beta1/") ? Dialect::kGoogle : Dialect::kPlain;
}

Result<std::string> DecodePath(std::string_view path) {
  const auto encoded = boost::urls::make_pct_string_view(path);
  if (!encoded) return Fail(Code::kInvalid, "the path {} has a bad %-escape", Quoted(path));
  std::string decoded = path.contains('%') ? encoded->decode() : std::string(path);
  const bool hides_slash = std::ranges::count(decoded, '/') != std::ranges::count(path, '/');
  if (hides_slash || decoded.contains("/../") || decoded.contains("/..:") || decoded.ends_with("/..")) {
    return Fail(Code::kInvalid, R"(the path {} holds a name that is ".." or has a slash in it)", Quoted(path));
  }
  return decoded;
}

std::string& Slot(std::string_view name, PathNames& names) {
  if (name == "project") return names.project;
  if (name == "model") return names.model;
  return name == "version" ? names.version : names.session;
}

// A {name} runs to the next slash, less any ":verb" that follows it in the pattern.
std::optional<PathNames> Match(std::string_view pattern, std::string_view path) {
  PathNames names;
  for (size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    if (!path.starts_with(pattern.substr(0, open))) return std::nullopt;
    path.remove_prefix(open);
    const size_t close = pattern.find('}');
    std::string& slot = Slot(pattern.substr(open + 1, close - open - 1), names);
    pattern.remove_prefix(close + 1);
    const size_t length = std::min(path.find('/'), pattern.starts_with(':') ? path.rfind(':') : path.size());
    if (length == 0 || length > path.size() || (pattern.empty() && path.contains(':'))) return std::nullopt;
    slot = path.substr(0, length);
    path.remove_prefix(length);
  }
  return path == pattern ? std::optional(std::move(names)) : std::nullopt;
}

HttpResponse OtherMethodResponse(const HttpRequest& request, std::vector<std::string_view> methods) {
  if (std::ranges::contains(methods, "GET")) methods.emplace_back("HEAD");
  const std::string allowed = fmt::format("{}", fmt::join(methods, ", "));
  HttpResponse response{.status = 204};
  if (request.method != "OPTIONS") {
    const auto error =
        Fail(Code::kInvalid, "{} takes {}, not {}", Quoted(request.path), allowed, Quoted(request.method));
    response = ErrorResponse(DialectOf(request.path), error.error());
    response.status = 405;
  } else if (request.origin) {
    response.headers = fmt::format("Access-Control-Allow-Methods: {}\r\nAccess-Control-Allow-Headers: {}\r\n", allowed,
                                   request.asked_headers);
  }
  response.headers += fmt::format("Allow: {}, OPTIONS\r\n", allowed);
  return response;
}

}  // namespace

Router::Router(Service& service, SitePolicy policy) : service_(service), policy_(std::move(policy)) {
  for (const auto routes :
       {PredictionRoutes(), SessionRoutes(), OpenAiRoutes(), std::span<const Route>(kHealthRoutes)}) {
    routes_.append_range(routes);
  }
}

void Router::Handle(HttpRequest request, std::shared_ptr<Exchange> exchange) {
  Call call{
      .service = service_, .body = std::move(request.body), .answer = {std::move(exchange), DialectOf(request.path)}};
  if (Result<void> served = Serve(request, call); !served) call.answer(std::unexpected(std::move(served).error()));
}

HttpResponse Router::Refuse(const HttpRequest& request, const Error& error) const {
  return ErrorResponse(DialectOf(request.path), error);
}

Result<void> Router::Serve(const HttpRequest& request, Call& call) const {
  PORTENT_TRY(policy_.Check(request));
  if (request.origin) {
    call.answer.exchange->SetHeaders(
        fmt::format("Access-Control-Allow-Origin: {}\r\nVary: Origin\r\n", *request.origin));
  }
  const std::string path = PORTENT_TRY(DecodePath(request.path));
  const std::string_view method = request.method == "HEAD" ? "GET" : std::string_view(request.method);
  std::vector<std::string_view> other_methods;
  for (const Route& route : routes_) {
    std::optional<PathNames> names = Match(route.pattern, path);
    if (names && route.method == method) {
      call.names = *std::move(names);
      return route.serve(call);
    }
    if (names) other_methods.push_back(route.method);
  }
  if (other_methods.empty()) {
    return Fail(Code::kNotFound,
                "there is no route {}; models answer at /v1/projects/PROJECT/models/MODEL:predict, "
                "/v1/models/MODEL:infer, /v1/models/MODEL/sessions and /v1/chat/completions",
                Quoted(request.path));
  }
  call.answer.exchange->Send(OtherMethodResponse(request, std::move(other_methods)));
  return {};
}

}  // namespace portent
