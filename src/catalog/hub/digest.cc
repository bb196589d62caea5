#include "catalog/hub/digest.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <memory>
#include <span>

namespace portent {

Result<std::string> DigestFile(const std::filesystem::path& file, Hash hash) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!state || EVP_DigestInit(state.get(), hash == Hash::kSha256 ? EVP_sha256() : EVP_sha1()) != 1) {
    return Fail(Code::kInternal, "OpenSSL cannot start a hash");
  }
  if (hash == Hash::kGitBlob) {
    const std::string prefix = fmt::format("blob {}", std::filesystem::file_size(file));
    EVP_DigestUpdate(state.get(), prefix.c_str(), prefix.size() + 1);  // Git counts the NUL.
  }
  std::ifstream in(file, std::ios::binary);
  std::string block(size_t{1} << 20, '\0');
  while (in.read(block.data(), std::ssize(block)).gcount() > 0) {
    EVP_DigestUpdate(state.get(), block.data(), in.gcount());
  }
  if (!in.eof()) return Fail(Code::kInternal, "cannot read {:?}", file.string());

  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal(state.get(), digest.data(), &size);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), ""));
}

}  // namespace portent
