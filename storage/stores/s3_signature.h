#pragma once

#include <cstdint>
#include <string_view>

#include "storage/crypto/sha256.h"
#include "storage/stores/http.h"
#include "storage/stores/s3_credentials.h"

namespace cipherfs {

// Adds the headers of AWS Signature Version 4, covering those already there. The query's
// parameters must be sorted, each with an equals sign.
//
// libcurl's signer cannot correct a wrong clock: given a date, 7.88 sends that header twice, and
// servers refuse the request.
void SignS3Request(HttpRequest& request, const Digest& body_sha256,
                   const S3Credentials& credentials, std::string_view region, int64_t now_seconds);

}  // namespace cipherfs
