#include "storage/stores/s3_signature.h"

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>
#include <openssl/hmac.h>

#include <string>

#include "storage/crypto/openssl_support.h"

namespace cipherfs {
namespace {

constexpr absl::string_view kAlgorithm = "AWS4-HMAC-SHA256";

Digest Hmac(std::string_view key, std::string_view message) {
  Digest mac;
  RequireOpenSsl(
      HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Unsigned(message.data()),
           message.size(), Unsigned(mac.bytes.data()), nullptr) != nullptr,
      "sign a request");
  return mac;
}

Digest KeyForScope(const std::string& secret, std::string_view day, std::string_view region) {
  Digest key = Hmac("AWS4" + secret, day);
  key = Hmac(key.view(), region);
  key = Hmac(key.view(), "s3");
  return Hmac(key.view(), "aws4_request");
}

}  // namespace

void SignS3Request(HttpRequest& request, const Digest& body_sha256,
                   const S3Credentials& credentials, std::string_view region, int64_t now_seconds) {
  const std::string time =
      absl::FormatTime("%E4Y%m%dT%H%M%SZ", absl::FromUnixSeconds(now_seconds), absl::UTCTimeZone());
  const std::string day = time.substr(0, time.find('T'));
  request.headers["host"] = request.host;
  request.headers["x-amz-content-sha256"] = body_sha256.Hex();
  request.headers["x-amz-date"] = time;
  if (!credentials.session_token.empty()) {
    request.headers["x-amz-security-token"] = credentials.session_token;
  }

  std::string canonical =
      absl::StrCat(request.method, "\n", request.path, "\n", request.query, "\n");
  std::string names;
  for (const auto& [name, value] : request.headers) {
    absl::StrAppend(&canonical, name, ":", value, "\n");
    absl::StrAppend(&names, names.empty() ? "" : ";", name);
  }
  absl::StrAppend(&canonical, "\n", names, "\n", body_sha256.Hex());

  const std::string scope = absl::StrCat(day, "/", ToAbsl(region), "/s3/aws4_request");
  const Digest signature =
      Hmac(KeyForScope(credentials.secret_access_key, day, region).view(),
           absl::StrCat(kAlgorithm, "\n", time, "\n", scope, "\n", Sha256::Of(canonical).Hex()));
  request.headers["authorization"] =
      absl::StrCat(kAlgorithm, " Credential=", credentials.access_key_id, "/", scope,
                   ", SignedHeaders=", names, ", Signature=", signature.Hex());
}

}  // namespace cipherfs
