#include "server/openapi.h"

#include "server/embedded_files.h"

namespace portent {
namespace {

Json Content(std::string_view schema, const char* type = "application/json") {
  Json content;
  content[type]["schema"]["$ref"] = fmt::format("#/components/schemas/{}", schema);
  return content;
}

Json Success(std::string_view schema) {
  if (schema == "Text") return Content(schema, "text/plain");
  if (schema == "File") return Content("Text", "*/*");
  if (schema == "Events") return Content(schema, "text/event-stream");
  Json content = Content(schema);
  if (schema == "Completion") content.update(Content("Events", "text/event-stream"));
  if (schema == "InferResponse") content.update(Content("BinaryTensors", "application/octet-stream"));
  return content;
}

Json Parameters(const Route& route, std::string_view path) {
  Json parameters = Json::array();
  const auto add = [&](std::string_view name) {
    parameters.push_back({{"$ref", fmt::format("#/components/parameters/{}", name)}});
  };
  for (size_t open = 0; (open = path.find('{')) != std::string_view::npos;) {
    path.remove_prefix(open + 1);
    add(path.substr(0, path.find('}')));
  }
  if (route.gives.ends_with("Page")) {
    add("pageSize");
    add("pageToken");
  }
  if (route.gives == "JobPage") add("filter");
  if (route.takes_project) add("inProject");
  return parameters;
}

Json Operation(const Route& route, std::string_view path) {
  constexpr std::string_view kErrors[] = {"PlainError", "GoogleError", "OpenAiError"};
  constexpr std::string_view kAccess[] = {"anyone", "any key", "viewer", "editor"};
  Json operation = {
      {"summary", route.summary}, {"parameters", Parameters(route, path)}, {"x-access", kAccess[route.access]}};
  operation["responses"] = {
      {"200", {{"description", "Success"}, {"content", Success(route.gives)}}},
      {"default", {{"description", "An error"}, {"content", Content(kErrors[std::to_underlying(DialectOf(path))])}}}};
  if (!route.takes.empty()) operation["requestBody"]["content"] = Content(route.takes);
  if (route.access == Access::kAnyone) operation["security"] = Json::array();
  return operation;
}

}  // namespace

Json OpenApiDocument(std::span<const Route> routes) {
  Json document = Json::parse(EmbeddedFile("openapi_schemas.json").value());
  document["info"]["version"] = PORTENT_VERSION;
  for (const Route& route : routes) {
    std::string method(route.method);
    for (char& letter : method) letter = static_cast<char>(std::tolower(letter));
    for (const std::string& path : Spellings(route.pattern)) document["paths"][path][method] = Operation(route, path);
  }
  return document;
}

}  // namespace portent
