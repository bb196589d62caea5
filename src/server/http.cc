#include "server/http.h"

#include <boost/url/parse_query.hpp>

#include "base/text.h"

namespace portent {

Result<std::string> HttpRequest::QueryValue(std::initializer_list<std::string_view> names) const {
  const auto parsed = boost::urls::parse_query(query);
  if (!parsed) return Fail(Code::kInvalid, "the query {} is not properly %-encoded", Quoted(query));
  for (const std::string_view name : names) {
    const boost::urls::encoding_opts as_in_forms(/*space_as_plus_=*/true);
    if (const auto found = parsed->find(name); found != parsed->end()) return (*found).value.decode(as_in_forms);
  }
  return "";
}

}  // namespace portent
