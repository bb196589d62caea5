#include "server/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/json_file.h"

namespace portent {

void FreeTls::operator()(SSL* session) const { SSL_free(session); }
void FreeTls::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }

Result<TlsContext> TlsContext::Load(const std::filesystem::path& certificate, const std::filesystem::path& key) {
  TlsContext tls;
  tls.certificate = PORTENT_TRY(ReadTextFile(certificate));
  tls.key = PORTENT_TRY(ReadTextFile(key));
  tls.context_.reset(SSL_CTX_new(TLS_server_method()));
  SSL_CTX* context = tls.context_.get();
  if (context == nullptr) return Fail(Code::kInternal, "cannot start OpenSSL");
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context,
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_default_passwd_cb(context,
                                [](char* /*password*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; });

  if (SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1) {
    return Fail(Code::kInvalid, "--tls-cert {:?} is not a certificate chain in PEM", certificate.string());
  }
  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Fail(Code::kInvalid, "--tls-key {:?} is not that certificate's private key, in PEM and with no password",
                key.string());
  }
  return tls;
}

TlsSession TlsContext::Accept(int descriptor) const {
  TlsSession session(SSL_new(context_.get()));
  if (!session || SSL_set_fd(session.get(), descriptor) != 1) throw std::bad_alloc();
  SSL_set_accept_state(session.get());
  return session;
}

}  // namespace portent
