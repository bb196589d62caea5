#pragma once

#include <vector>

#include "server/route.h"
#include "server/site_policy.h"

namespace portent {

// Checks where a request comes from, and hands it to the route that its method and path name.
class Router final : public HttpHandler {
 public:
  Router(Service& service, SitePolicy policy);

  void Handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override;
  [[nodiscard]] HttpResponse Refuse(const HttpRequest& request, const Error& error) const override;

 private:
  Result<void> Serve(const HttpRequest& request, Call& call) const;

  Service& service_;
  const SitePolicy policy_;
  std::vector<Route> routes_;
};

}  // namespace portent
