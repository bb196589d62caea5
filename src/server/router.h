#pragma once

#include <vector>

#include "server/route.h"
#include "server/site_policy.h"

namespace portent {

// Checks where a request comes from and who sends it, and hands it to the route that its method and path name.
class Router final : public HttpHandler {
 public:
  // Vertex AI names no model in a request. Empty paths are not served.
  struct Vertex {
    std::string health_path;
    std::string predict_path;
    std::string model;  // Taken if there is such a model. Otherwise there must be only one.
  };

  Router(Service& service, SitePolicy policy, const Vertex& vertex);

  void Handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override;
  Result<void> Screen(const HttpRequest& request) override;
  HttpResponse Refuse(const HttpRequest& request, const Error& error) override;

 private:
  struct Entry {
    const Route* route;
    std::string pattern;
    RouteCounts* counts;

    [[nodiscard]] bool is_vertex() const { return route == &kVertexHealthRoute || route == &kVertexPredictRoute; }
  };

  [[nodiscard]] Result<void> CheckSite(const HttpRequest& request) const;
  // Finds the route, fills in the visit and `id`, and admits the caller. Null if only other methods have the path.
  Result<const Route*> Admit(const HttpRequest& request, Visit& visit, std::string& id);
  Result<void> Serve(Call& call);
  void InflateAndServe(const Route& route, Call call);
  [[nodiscard]] HttpResponse OtherMethodResponse(const HttpRequest& request) const;
  [[nodiscard]] bool MayHaveVerb(const HttpRequest& request, std::string_view path) const;

  Service& service_;
  const SitePolicy policy_;
  const std::string vertex_model_;
  std::vector<Entry> entries_;
  RouteCounts& unrouted_;
  Workers compressors_{2};
};

}  // namespace portent
