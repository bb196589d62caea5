#include "formats/resources.h"

#include <algorithm>
#include <boost/algorithm/hex.hpp>

#include "base/numbers.h"
#include "base/text.h"
#include "formats/resource_fields.h"

namespace portent {
namespace {

constexpr KeptField kModelFields[] = {{"name", kText},
                                      {"description", kText},
                                      {"labels", kLabels},
                                      {"regions", kTexts},
                                      {"onlinePredictionLogging", kFlag},
                                      {"onlinePredictionConsoleLogging", kFlag}};
constexpr KeptField kVersionFields[] = {{"name", kText},         {"deploymentUri", kText},  {"description", kText},
                                        {"labels", kLabels},     {"runtimeVersion", kText}, {"pythonVersion", kText},
                                        {"framework", kText},    {"machineType", kText},    {"manualScaling", kObject},
                                        {"autoScaling", kObject}};

std::string Take(Json& details, const char* key) {
  std::string value = details.value(key, "");
  details.erase(key);
  return value;
}

Result<NewResource> Decode(const Bytes& body, std::span<const KeptField> fields) {
  NewResource resource{.details = PORTENT_TRY(DecodeResource(body, fields))};
  resource.name = Take(resource.details, "name");
  resource.deployment_uri = Take(resource.details, "deploymentUri");
  PORTENT_TRY(CheckResourceName("name", resource.name));
  return resource;
}

}  // namespace

Result<NewResource> DecodeNewModel(const Bytes& body) { return Decode(body, kModelFields); }
Result<NewResource> DecodeNewVersion(const Bytes& body) { return Decode(body, kVersionFields); }

Result<PageRequest> DecodePageRequest(std::string_view size, std::string_view token, std::string_view filter) {
  constexpr size_t kLargestPage = 100;
  PageRequest page{.filter = std::string(filter)};
  const std::optional<size_t> asked = size.empty() ? 0 : ParseNumber<size_t>(size);
  if (!asked) return Fail(Code::kInvalid, "pageSize is {}, but must be a whole number", Quoted(size));
  if (*asked > 0) page.size = std::min(*asked, kLargestPage);
  try {
    page.after = boost::algorithm::unhex(std::string(token));
  } catch (const boost::algorithm::hex_decode_error&) {
    return Fail(Code::kInvalid, "pageToken is not one that this server gave out; start again without it");
  }
  return page;
}

std::string EncodePageToken(std::string_view last_name) { return boost::algorithm::hex_lower(std::string(last_name)); }

}  // namespace portent
