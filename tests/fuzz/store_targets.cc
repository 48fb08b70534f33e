// What users type to name a store, and what a server may answer.

#include <algorithm>

#include "storage/stores/object_receiver.h"
#include "storage/stores/s3_credentials.h"
#include "storage/stores/s3_errors.h"
#include "storage/stores/s3_xml.h"
#include "storage/stores/store_url.h"
#include "tests/fuzz/target.h"

namespace cipherfs {
namespace {

bool IsOneLine(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char c) { return c < ' '; });
}

FuzzTarget Url() {
  return {{"/a/directory/", "file:///a%0Ab/../c", "s3://bucket/a/b",
           "s3://bucket/a?b?endpoint=http://[::1]:9000/&region=eu-west-1"},
          [](std::string_view input) {
            const StatusOr<StoreUrl> url = StoreUrl::FromText(input);
            if (!url.ok()) return;
            const StatusOr<StoreUrl> again = StoreUrl::FromText(url->ToText());
            Require(again.ok() && *again == *url && IsOneLine(url->ToText()));
          }};
}

FuzzTarget Credentials() {
  return {{"\xEF\xBB\xBF[default]\r\naws_access_key_id = a # b\r\naws_secret_access_key='c'\r\n"
           "aws_session_token: d\r\n[profile other]\r\n"},
          [](std::string_view input) {
            const StatusOr<S3Credentials> found = ParseS3Credentials(input, "default");
            Require(!found.ok() || IsOneLine(found->access_key_id + found->session_token));
          }};
}

FuzzTarget Listing() {
  return {{"<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>t"
           "</NextContinuationToken><Contents><Key>a&amp;b</Key><Size>1</Size></Contents>"
           "</ListBucketResult>"},
          [](std::string_view input) {
            Require(!ParseS3ListPage(input) || input.contains("IsTruncated"));
          }};
}

FuzzTarget Refusal() {
  return {{"<Error><Code>AuthorizationHeaderMalformed</Code><Message>SECRET&#10;</Message>"
           "<Region>eu-west-1</Region></Error>"},
          [](std::string_view input) {
            const Status status =
                ExplainS3Refusal({.status = HttpResponse::kBadRequest, .body = std::string(input)},
                                 "region", {.access_key_id = "KEY", .secret_access_key = "SECRET"});
            const std::string_view message = MessageOf(status);
            Require(!status.ok() && IsOneLine(message) && message.size() < kKiB);
            const bool advises = message.contains("AWS_SECRET_ACCESS_KEY");
            Require(advises || !message.contains("SECRET"));
          }};
}

// The input is a Content-Range, a line break and a body.
FuzzTarget Range() {
  return {{"bytes 2-5/10\ncdef", "bytes 2-3/4\ncd", "bytes 2-3/*\ncd"}, [](std::string_view input) {
            const size_t end = std::min(input.find('\n'), input.size());
            const std::string_view body = input.substr(std::min(end + 1, input.size()));
            std::vector<char> out(4);
            ObjectReceiver receiver(2, out);
            if (receiver.Start({.status = HttpResponse::kPartialContent,
                                .content_range = std::string(input.substr(0, end))})) {
              receiver.Take(body);
            }
            Require(receiver.verdict() != ObjectReceiver::Verdict::kComplete ||
                    View(out).substr(0, receiver.received_bytes()) == body);
          }};
}

}  // namespace

FuzzTargets StoreTargets() {
  return {{"s3-credentials", Credentials},
          {"s3-listing", Listing},
          {"s3-range", Range},
          {"s3-refusal", Refusal},
          {"store-url", Url}};
}

}  // namespace cipherfs
