#include "service/gate.h"

#include <boost/algorithm/string/predicate.hpp>

namespace portent {
namespace {

std::string_view BearerToken(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!boost::istarts_with(authorization, kScheme)) return "";
  return authorization.substr(std::min(authorization.find_first_not_of(' ', kScheme.size()), authorization.size()));
}

}  // namespace

Result<void> Gate::Admit(Access access, std::string_view authorization, Visit& visit) {
  if (visit.name.project.empty()) visit.name.project = project_;
  if (access == Access::kAnyone) return {};
  visit.key = PORTENT_TRY(keys_.Find(BearerToken(authorization), visit.start));
  if (!visit.key || access == Access::kAnyKey) return {};

  const Key& key = *visit.key;
  const Role needed = access == Access::kEditor ? Role::kEditor : Role::kViewer;
  if (key.Covers(visit.name.project) && key.role >= needed) return {};
  return Fail(Code::kForbidden, "this needs the role {} on project {}, but the key is {} on {}", NameOf(needed),
              Quoted(visit.name.project), NameOf(key.role), Quoted(key.project));
}

}  // namespace portent
