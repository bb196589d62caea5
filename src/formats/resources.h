#pragma once

#include "base/bytes.h"
#include "base/json_file.h"

// The requests of Cloud ML's ModelService.
namespace portent {

struct NewResource {
  std::string name;
  std::string deployment_uri;  // Of a version.
  Json details;                // The fields that are only kept and given back.
};

// Fields that would change what is served, such as a container, are refused.
Result<NewResource> DecodeNewModel(const Bytes& body);
Result<NewResource> DecodeNewVersion(const Bytes& body);

struct PageRequest {
  size_t size = 20;
  std::string after;  // The name of the last entry of the page before.
  std::string filter;
};

// From the query's pageSize, pageToken and filter.
Result<PageRequest> DecodePageRequest(std::string_view size, std::string_view token, std::string_view filter);
std::string EncodePageToken(std::string_view last_name);

// `rest` has the entries after the page before, in order.
template <class Entry, class Describe>
Result<Json> EncodePage(const char* field, const std::vector<Entry>& rest, size_t size,
                        std::string (*name_of)(const Entry&), Describe describe) {
  Json page = {{field, Json::array()}};
  for (size_t i = 0; i < std::min(size, rest.size()); ++i) page[field].push_back(PORTENT_TRY(describe(rest[i])));
  if (rest.size() > size) page["nextPageToken"] = EncodePageToken(name_of(rest[size - 1]));
  return page;
}

}  // namespace portent
