// The console's files, and the two documents that it needs beyond what other protocols offer.
#include "server/embedded_files.h"
#include "server/route.h"
#include "service/model_documents.h"

namespace portent {
namespace {

std::string_view ContentTypeOf(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

Result<void> SendFile(Call& call, std::string_view name) {
  const std::optional<std::string_view> text = EmbeddedFile(fmt::format("console/{}", name));
  if (!text) return Fail(Code::kNotFound, "the console has no file {}", Quoted(name));
  call.answer.Send({.body = Bytes(*text),
                    .content_type = ContentTypeOf(name),
                    .headers = "Content-Security-Policy: default-src 'self'; img-src 'self' blob: data:; "
                               "frame-ancestors 'none'; base-uri 'none'; form-action 'none'\r\n"
                               "X-Content-Type-Options: nosniff\r\nCache-Control: no-cache\r\nVary: Accept\r\n"});
  return {};
}

// KServe's clients ask here whether the server is alive.
Result<void> Home(Call& call) {
  if (call.request.wants_html) return SendFile(call, "index.html");
  call.answer.Send({.body = Bytes(R"({"status":"alive"})"), .headers = "Vary: Accept\r\n"});
  return {};
}

Result<void> File(Call& call) { return SendFile(call, call.id); }

Result<void> ListModels(Call& call) {
  const std::string& project = call.visit().name.project;
  return call.Reply(CatalogDocument(project, call.service.catalog().List(project)));
}

Result<void> Signature(Call& call) { return call.service.Inspect(call.visit(), call.answer.AsDocument()); }

constexpr Route kRoutes[] = {
    {"GET", "/", Access::kAnyone, Home, "The console for a browser, and otherwise KServe's liveness check", "",
     "Health"},
    {"GET", "/console/{file}", Access::kAnyone, File, "Get a file of the console", "", "File"},
    {"GET", "/v1/catalog", Access::kViewer, ListModels, "List models of both kinds, with their versions", "", "Catalog",
     /*takes_project=*/true},
    {"GET", "/v1/models/{model}[/versions/{version}]/signature", Access::kViewer, Signature,
     "Get what a model takes and gives", "", "Signature", /*takes_project=*/true},
};

}  // namespace

std::span<const Route> ConsoleRoutes() { return kRoutes; }

}  // namespace portent
