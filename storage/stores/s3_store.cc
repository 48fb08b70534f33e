#include "storage/stores/s3_store.h"

#include <absl/strings/str_cat.h>

#include <utility>

#include "storage/stores/object_receiver.h"
#include "storage/stores/s3_errors.h"
#include "storage/stores/url_escaping.h"
#include "storage/stores/write_errors.h"

namespace cipherfs {
namespace {

// A thousand of the longest keys, with every byte escaped.
constexpr size_t kMaxPageBytes = 8 * kMiB;
// A server that skips deleted objects may send some empty pages, but not without end.
constexpr int kMaxEmptyPages = 1000;

class PageReceiver final : public HttpReceiver {
 public:
  bool Start(const HttpResponse& /*response*/) override { return true; }
  bool Take(std::string_view bytes) override {
    text += bytes;
    return text.size() <= kMaxPageBytes;
  }

  std::string text;
};

// Notices a listing that would never end, in constant memory, by Brent's cycle detection.
class EndlessListingGuard {
 public:
  bool Allows(const S3ListPage& page) {
    empty_pages_ = page.objects.empty() ? empty_pages_ + 1 : 0;
    if (page.next_token == remembered_token_ || empty_pages_ > kMaxEmptyPages) return false;
    if (std::has_single_bit(++pages_)) remembered_token_ = page.next_token;
    return true;
  }

 private:
  uint64_t pages_ = 0;
  int empty_pages_ = 0;
  std::string remembered_token_;
};

}  // namespace

S3Store::S3Store(const StoreUrl& url, const StoreOptions& options)
    : Store(url.ToText()),
      prefix_(url.prefix.empty() ? "" : url.prefix + "/"),
      keys_per_page_(options.keys_per_page),
      retrier_(options.retry, *options.clock, *options.random, options.sleep),
      client_(url, options) {}

Status S3Store::DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
                      const StoreCall& call) {
  const S3Request request{
      .method = "PUT", .key = InBucket(key), .body = bytes, .body_sha256 = sha256};
  bool is_denied = false;
  bool is_full = false;
  const Status status = Persist(call, [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send(request, nullptr, call));
    if (response.succeeded()) return Ok();
    is_denied = ParseS3Error(response.body).code == "AccessDenied";
    is_full = SaysBucketFull(response);
    return client_.Refusal(response);
  });
  if (is_full && !status.ok()) return MarkStoreFull(status);
  return is_denied ? MarkWriteDenied(status) : status;
}

Store::ReadResult S3Store::DoGet(std::string_view key, MutableBytes out, const StoreCall& call) {
  return Read(key, std::nullopt, out, call);
}

Store::ReadResult S3Store::DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                                      const StoreCall& call) {
  return Read(key, offset, out, call);
}

Status S3Store::DoList(std::string_view prefix, const Visitor& visit, const StoreCall& call) {
  const std::string wanted = InBucket(prefix);
  EndlessListingGuard guard;
  S3ListPage page;
  while (true) {
    CFS_RETURN_IF_ERROR(Persist(call, [&]() -> Status {
      CFS_ASSIGN_OR_RETURN(page, FetchPage(wanted, page.next_token, call));
      return Ok();
    }));
    for (const S3ListPage::Object& object : page.objects) {
      CFS_RETURN_IF_ERROR(CheckNotStopped(call.stop));
      if (!object.key.starts_with(wanted)) {
        return Unreachable("the server lists keys that were not asked for; check the endpoint");
      }
      const std::string_view key = std::string_view(object.key).substr(prefix_.size());
      if (!IsKey(key)) continue;
      if (object.is_archived && call.on_archived) call.on_archived(key);
      CFS_RETURN_IF_ERROR(visit(key, object.size));
    }
    if (page.next_token.empty()) return Ok();
    if (!guard.Allows(page)) {
      return Unreachable("the server's listing does not end; check that it has ListObjectsV2");
    }
  }
}

Status S3Store::DoRemove(std::string_view key, const StoreCall& call) {
  const S3Request request{.method = "DELETE", .key = InBucket(key)};
  return Persist(call, [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send(request, nullptr, call));
    return response.succeeded() || SaysNoSuchKey(response) ? Ok() : client_.Refusal(response);
  });
}

Status S3Store::Persist(const StoreCall& call, const std::function<Status()>& attempt) const {
  Status status = retrier_.Run(call.stop, attempt);
  if (status.ok() || absl::IsCancelled(status) || FailureOf(status) == Failure::kDamage) {
    return status;
  }
  return Unreachable(MessageOf(status));
}

Store::ReadResult S3Store::Read(std::string_view key, std::optional<uint64_t> offset,
                                MutableBytes out, const StoreCall& call) {
  std::optional<size_t> count;
  CFS_RETURN_IF_ERROR(Persist(call, [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(count, ReadOnce(key, offset, out, call));
    return Ok();
  }));
  return count;
}

Store::ReadResult S3Store::ReadOnce(std::string_view key, std::optional<uint64_t> offset,
                                    MutableBytes out, const StoreCall& call) {
  ObjectReceiver receiver(offset, out);
  const S3Request request{.key = InBucket(key), .range = receiver.Range()};
  CFS_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send(request, &receiver, call));
  if (SaysNoSuchKey(response)) return std::nullopt;
  if (offset && response.status == HttpResponse::kRangeNotSatisfiable) return size_t{0};
  if (!response.succeeded()) {
    if (ParseS3Error(response.body).code != "InvalidObjectState") return client_.Refusal(response);
    return Damage(absl::StrCat(ToAbsl(key), " in the store ", name(),
                               " is archived; restore it to a storage class that can be read"));
  }

  // A server may answer so for a range that covers the whole object.
  if (offset > 0U) ignores_ranges_ = receiver.range_is_ignored();
  switch (receiver.verdict()) {
    case ObjectReceiver::Verdict::kComplete:
      break;
    case ObjectReceiver::Verdict::kTooLarge:
      return TooLarge(key, out.size());
    case ObjectReceiver::Verdict::kShort:
      return Transient("the server cut an object short; check the network");
    case ObjectReceiver::Verdict::kWrongRange:
      return Transient("the server sent other bytes than were asked for; check any proxy");
  }
  return receiver.received_bytes();
}

StatusOr<S3ListPage> S3Store::FetchPage(const std::string& prefix, const std::string& token,
                                        const StoreCall& call) {
  S3Request request;
  if (!token.empty()) request.query = absl::StrCat("continuation-token=", EscapeForUrl(token), "&");
  absl::StrAppend(&request.query, "list-type=2&max-keys=", keys_per_page_,
                  "&prefix=", EscapeForUrl(prefix));
  PageReceiver receiver;
  CFS_ASSIGN_OR_RETURN(const HttpResponse response,
                       client_.Send(request, &receiver, {.stop = call.stop}));
  if (!response.succeeded()) return client_.Refusal(response);
  std::optional<S3ListPage> page = ParseS3ListPage(receiver.text);
  if (!page) return Transient("the server's listing is malformed; check that the endpoint is S3's");
  return *std::move(page);
}

}  // namespace cipherfs
