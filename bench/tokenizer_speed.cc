// Usage: tokenizer_speed tokenizer.json < TEXTS, a JSON list. Prints the seconds that they take, and their ids.
#include <iostream>

#include "base/clock.h"
#include "base/json_file.h"
#include "features/text/text_tokenizer.h"

int main(int argc, char** argv) {
  using namespace portent;
  if (argc != 2) return 2;
  const TextTokenizer tokenizer = TextTokenizer::Load(argv[1]).value();
  const std::vector<std::string> texts = Json::parse(std::cin);
  std::vector<TextTokenizer::Ids> ids;
  ids.reserve(texts.size());
  const auto start = Clock::now();
  for (const std::string& text : texts) ids.push_back(tokenizer.Frame(tokenizer.Encode(text).value()).ids);
  const std::chrono::duration<double> took = Clock::now() - start;
  std::cout << Json{{"seconds", took.count()}, {"ids", ids}} << '\n';
}
