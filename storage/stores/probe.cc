#include "storage/stores/probe.h"

#include <absl/strings/str_cat.h>

#include <optional>
#include <string>

#include "storage/stores/write_errors.h"

namespace cipherfs {
namespace {

constexpr std::string_view kPrefix = "probe/";
constexpr size_t kObjectBytes = 1000;
constexpr size_t kRangeOffset = 300;
constexpr size_t kRangeBytes = 100;

class Probe {
 public:
  Probe(Store& store, Random& random, const StoreCall& call)
      : store_(store),
        call_(call),
        key_(std::string(kPrefix) + ToHex(random.NewSalt())),
        bytes_(kObjectBytes, '\0') {
    random.Fill(bytes_);
  }

  Status Write() { return Step("writing", Put(bytes_.substr(0, kObjectBytes / 2))); }

  Status Use() {
    CFS_RETURN_IF_ERROR(Step("replacing", Put(bytes_)));
    CFS_RETURN_IF_ERROR(Step("listing", ExpectListed(kObjectBytes)));
    CFS_RETURN_IF_ERROR(Step("reading", ExpectRead(store_.Get(key_, buffer_, call_), bytes_)));
    const MutableBytes range = MutableBytes(buffer_).first(kRangeBytes);
    return Step("reading part of", ExpectRead(store_.GetRange(key_, kRangeOffset, range, call_),
                                              bytes_.substr(kRangeOffset, kRangeBytes)));
  }

  Status Remove() {
    CFS_RETURN_IF_ERROR(Step("deleting", store_.Remove(key_, call_)));
    CFS_RETURN_IF_ERROR(Step("deleting", ExpectListed(std::nullopt)));
    return Step("noticing the absence of",
                ExpectRead(store_.Get(key_, buffer_, call_), std::nullopt));
  }

 private:
  static Status Step(absl::string_view action, const Status& status) {
    if (status.ok() || absl::IsCancelled(status)) return status;
    const Status failure = Fail(Failure::kUnreachable,
                                absl::StrCat(action, " a test object failed: ", status.message()));
    return IsWriteDenied(status) ? MarkWriteDenied(failure) : failure;
  }

  Status Wrong(absl::string_view what) const {
    return Fail(Failure::kUnreachable, absl::StrCat("the store ", store_.name(), " ", what));
  }

  Status Put(std::string_view bytes) { return store_.Put(key_, bytes, Sha256::Of(bytes), call_); }

  Status ExpectListed(std::optional<uint64_t> expected) {
    std::optional<uint64_t> listed;
    const auto look = [&](std::string_view key, uint64_t size) {
      if (key == key_) listed = size;
      return Ok();
    };
    CFS_RETURN_IF_ERROR(store_.List(kPrefix, look, call_));
    if (listed == expected) return Ok();
    if (!expected) return Wrong("still lists it");
    return Wrong(listed ? "lists it with the wrong size" : "does not list it");
  }

  Status ExpectRead(const Store::ReadResult& read,
                    const std::optional<std::string>& expected) const {
    CFS_RETURN_IF_ERROR(read.status());
    if (!read->has_value()) return expected ? Wrong("does not find it") : Ok();
    if (!expected) return Wrong("still returns it");
    return buffer_.substr(0, **read) == *expected ? Ok() : Wrong("returns the wrong bytes");
  }

  Store& store_;
  const StoreCall& call_;
  const std::string key_;
  std::string bytes_;
  std::string buffer_ = std::string(kObjectBytes, '\0');
};

}  // namespace

Status ProbeStore(Store& store, Random& random, const StoreCall& call) {
  Probe probe(store, random, call);
  CFS_RETURN_IF_ERROR(probe.Write());
  Status status = probe.Use();
  status.Update(probe.Remove());
  return status;
}

}  // namespace cipherfs
