#pragma once

#include <string_view>

#include "storage/base/status.h"
#include "storage/stores/http.h"
#include "storage/stores/s3_credentials.h"

namespace cipherfs {

// Whether the server said that the bucket exists and the key does not. No other refusal means so.
bool SaysNoSuchKey(const HttpResponse& response);
bool SaysBucketFull(const HttpResponse& response);

// Why a request signed for `region` was refused, and what to do: Transient or kUnreachable. What it
// quotes of the server is short, printable and free of the credentials.
Status ExplainS3Refusal(const HttpResponse& response, std::string_view region,
                        const S3Credentials& credentials);

}  // namespace cipherfs
