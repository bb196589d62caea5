// Usage: text_tokens tokenizer.json < TEXTS, a JSON list. Prints [ids, type ids] for each text, or an error.
#include <iostream>

#include "base/json_file.h"
#include "features/text/text_tokenizer.h"

namespace portent {
namespace {

Result<Json> EncodeAll(const char* file) {
  const TextTokenizer tokenizer = PORTENT_TRY(TextTokenizer::Load(file));
  Json results = Json::array();
  for (const Json& text : Json::parse(std::cin)) {
    const auto [ids, type_ids] = tokenizer.Frame(PORTENT_TRY(tokenizer.Encode(text.get<std::string>())));
    results.push_back({ids, type_ids});
  }
  return results;
}

}  // namespace
}  // namespace portent

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto results = portent::EncodeAll(argv[1]);
  std::cout << (results ? results->dump() : results.error().message) << '\n';
  return results ? 0 : 1;
}
