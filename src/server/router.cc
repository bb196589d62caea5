#include "server/router.h"

#include <fmt/ranges.h>

#include <boost/url/decode_view.hpp>
#include <boost/url/pct_string_view.hpp>

#include "base/memory_budget.h"
#include "base/text.h"

namespace portent {
namespace {

// What the {names} in a pattern stood for.
struct PathNames {
  std::string_view project, model, version, id;

  std::string_view& operator[](std::string_view name) {
    return name == "project" ? project : name == "model" ? model : name == "version" ? version : id;
  }
};

// `storage` is used only if there is something to decode.
Result<std::string_view> DecodePath(std::string_view path, std::string& storage) {
  std::string_view decoded = path;
  if (path.contains('%')) {
    const auto encoded = boost::urls::make_pct_string_view(path);
    if (!encoded) return Fail(Code::kInvalid, "the path {} has a bad %-escape", Quoted(path));
    decoded = storage = encoded->decode();
  }
  const bool hides_slash = !storage.empty() && std::ranges::count(decoded, '/') != std::ranges::count(path, '/');
  if (hides_slash ||
      (decoded.contains('.') && (decoded.contains("/../") || decoded.contains("/..:") || decoded.ends_with("/..")))) {
    return Fail(Code::kInvalid, R"(the path {} holds a name that is ".." or has a slash in it)", Quoted(path));
  }
  return decoded;
}

// A {name} runs to the next slash, less any ":verb" that follows it in the pattern. One that ends the path may have a
// colon, as Ollama's do, only if that is known not to start a verb.
std::optional<PathNames> Match(std::string_view pattern, std::string_view path, bool may_be_verb) {
  if (pattern.back() != '}' && !path.ends_with(pattern.back())) return std::nullopt;
  PathNames names;
  for (size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    if (!path.starts_with(pattern.substr(0, open))) return std::nullopt;
    path.remove_prefix(open);
    const size_t close = pattern.find('}');
    std::string_view& slot = names[pattern.substr(open + 1, close - open - 1)];
    pattern.remove_prefix(close + 1);
    const size_t length = std::min(path.find('/'), pattern.starts_with(':') ? path.rfind(':') : path.size());
    if (length == 0 || length > path.size() || (may_be_verb && pattern.empty() && path.contains(':')))
      return std::nullopt;
    slot = path.substr(0, length);
    path.remove_prefix(length);
  }
  return path == pattern ? std::optional(names) : std::nullopt;
}

std::string CommonHeaders(const HttpRequest& request, const Visit& visit, bool from_trusted_site) {
  std::string headers;
  headers.reserve(32 + visit.id.size());
  headers.append("X-Request-Id: ").append(visit.id).append("\r\n");
  if (from_trusted_site && request.origin) {
    headers += fmt::format("Access-Control-Allow-Origin: {}\r\nAccess-Control-Expose-Headers: *\r\nVary: Origin\r\n",
                           *request.origin);
  }
  return headers;
}

// A route that leaves the body has copied what it needs, and the copy is charged for as long as the request lasts.
Result<void> Follow(const Route& route, Call& call) {
  Result<void> served = route.serve(call);
  call.answer.Hold(call.request.body.TakeCharge());
  return served;
}

}  // namespace

Router::Router(Service& service, SitePolicy policy, const Vertex& vertex)
    : service_(service),
      policy_(std::move(policy)),
      vertex_model_(vertex.model),
      unrouted_(service.monitor().Register("none")) {
  const auto add = [&](const Route& route, const std::string& pattern) {
    if (!pattern.empty()) {
      entries_.push_back({&route, pattern, &service.monitor().Register(fmt::format("{} {}", route.method, pattern))});
    }
  };
  add(kVertexHealthRoute, vertex.health_path);
  add(kVertexPredictRoute, vertex.predict_path);
  for (const Route& route : AllRoutes()) {
    for (const std::string& pattern : Spellings(route.pattern)) add(route, pattern);
  }
}

void Router::Handle(HttpRequest request, std::shared_ptr<Exchange> exchange) {
  Answer answer(std::move(exchange), DialectOf(request.path), service_.monitor());
  Visit& visit = answer.visit();
  visit.id = service_.monitor().RequestId(request.request_id);
  visit.stop = answer.exchange().stop();
  visit.counts = &unrouted_;
  Call call{service_, compressors_, std::move(request), std::move(answer)};
  if (Result<void> served = Serve(call); !served) call.answer(std::unexpected(std::move(served).error()));
}

Result<void> Router::Screen(const HttpRequest& request) {
  PORTENT_TRY(CheckSite(request));
  Visit visit;
  std::string id;
  const Route* route = PORTENT_TRY(Admit(request, visit, id));
  if (route != nullptr && route->access != Access::kAnyone) return {};
  return Fail(Code::kTooLarge, "{} {} takes no large body", Quoted(request.method), Quoted(request.path));
}

HttpResponse Router::Refuse(const HttpRequest& request, const Error& error) {
  const Visit visit{.id = service_.monitor().RequestId(request.request_id), .counts = &unrouted_};
  service_.monitor().Finish(visit, &error);
  HttpResponse response = ErrorResponse(DialectOf(request.path), error);
  response.headers += CommonHeaders(request, visit, CheckSite(request).has_value());
  return response;
}

Result<void> Router::CheckSite(const HttpRequest& request) const {
  return policy_.Check(request, [this] { return service_.gate().NeedsKeys().value_or(false); });
}

bool Router::MayHaveVerb(const HttpRequest& request, std::string_view path) const {
  const auto matches = [&](const Entry& entry) { return Match(entry.pattern, path, /*may_be_verb=*/true).has_value(); };
  return request.method == "POST" || !path.contains(':') || std::ranges::any_of(entries_, matches);
}

Result<const Route*> Router::Admit(const HttpRequest& request, Visit& visit, std::string& id) {
  std::string storage;
  const std::string_view path = PORTENT_TRY(DecodePath(request.path, storage));
  const std::string_view method = request.method == "HEAD" ? "GET" : std::string_view(request.method);
  const bool may_be_verb = MayHaveVerb(request, path);
  bool has_other_method = false;
  for (const Entry& entry : entries_) {
    const std::optional<PathNames> names = Match(entry.pattern, path, may_be_verb);
    has_other_method = has_other_method || names;
    if (!names || entry.route->method != method) continue;

    visit.counts = entry.counts;
    visit.name.project = names->project;
    visit.name.model = names->model;
    visit.name.version = names->version;
    id = names->id;
    if (entry.route->takes_project) visit.name.project = PORTENT_TRY(request.QueryValue({"project"}));
    PORTENT_TRY(service_.gate().Admit(entry.route->access, request.authorization, visit));
    if (entry.is_vertex()) visit.name.model = PORTENT_TRY(service_.catalog().SoleModel(vertex_model_));
    return entry.route;
  }
  if (has_other_method) return nullptr;
  return Fail(Code::kNotFound,
              "there is no route {}; models answer at /v1/projects/PROJECT/models/MODEL:predict, "
              "/v1/models/MODEL:infer, /v1/models/MODEL/sessions and others that /openapi.json lists",
              Quoted(request.path));
}

Result<void> Router::Serve(Call& call) {
  const HttpRequest& request = call.request;
  const Result<void> trusted = CheckSite(request);
  call.answer.exchange().SetHeaders(CommonHeaders(request, call.visit(), trusted.has_value()));
  PORTENT_TRY(trusted);

  const Route* route = PORTENT_TRY(Admit(request, call.visit(), call.id));
  if (route == nullptr) {
    const Error failure{Code::kInvalid};
    call.answer.Send(OtherMethodResponse(request), request.method == "OPTIONS" ? nullptr : &failure);
  } else if (request.compressed && !request.body.empty() && route->access != Access::kAnyone) {
    compressors_.Post([this, route, call = std::move(call)] mutable { InflateAndServe(*route, std::move(call)); });
  } else {
    return Follow(*route, call);
  }
  return {};
}

void Router::InflateAndServe(const Route& route, Call call) {
  const Limits& limits = service_.limits();
  const auto serve = [&] -> Result<void> {
    PORTENT_TRY(Patience{.stop = call.visit().stop}.Check());
    call.request.body = PORTENT_TRY(
        WithinBudget(Stage::kReceiving, [&] { return Inflate(call.request.body.view(), limits.max_body_bytes); }));
    return Follow(route, call);
  };
  if (Result<void> served = serve(); !served) call.answer(std::unexpected(std::move(served).error()));
}

HttpResponse Router::OtherMethodResponse(const HttpRequest& request) const {
  std::string storage;
  const std::string_view path = *DecodePath(request.path, storage);
  const bool may_be_verb = MayHaveVerb(request, path);
  std::vector<std::string_view> methods;
  for (const Entry& entry : entries_) {
    if (Match(entry.pattern, path, may_be_verb) && !std::ranges::contains(methods, entry.route->method)) {
      methods.push_back(entry.route->method);
    }
  }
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

}  // namespace portent
