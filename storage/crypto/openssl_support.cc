#include "storage/crypto/openssl_support.h"

#include <openssl/err.h>

#include <cstdlib>
#include <string>

#include "storage/base/log.h"

namespace cipherfs {

void AbortOnOpenSslFailure(std::string_view action) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  LogWarning("OpenSSL could not " + std::string(action) + ": " +
             (reason != nullptr ? reason : "no reason given") +
             "; check free memory and the OpenSSL configuration");
  std::abort();
}

OpenSslPointer<EVP_PKEY> LoadPrivateKey(int type, std::string_view bytes) {
  EVP_PKEY* key = EVP_PKEY_new_raw_private_key(type, nullptr, Unsigned(bytes.data()), bytes.size());
  RequireOpenSsl(key != nullptr, "load a private key");
  return {key, EVP_PKEY_free};
}

OpenSslPointer<EVP_PKEY> LoadPublicKey(int type, std::string_view bytes) {
  EVP_PKEY* key = EVP_PKEY_new_raw_public_key(type, nullptr, Unsigned(bytes.data()), bytes.size());
  RequireOpenSsl(key != nullptr, "load a public key");
  return {key, EVP_PKEY_free};
}

}  // namespace cipherfs
