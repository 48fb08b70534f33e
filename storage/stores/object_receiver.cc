#include "storage/stores/object_receiver.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

#include "storage/base/status.h"

namespace cipherfs {

ObjectReceiver::ObjectReceiver(std::optional<uint64_t> offset, MutableBytes out)
    : offset_(offset), out_(out) {}

std::string ObjectReceiver::Range() const {
  return offset_ ? absl::StrCat("bytes=", *offset_, "-", *offset_ + out_.size() - 1) : "";
}

bool ObjectReceiver::Start(const HttpResponse& response) {
  if (offset_ && response.status == HttpResponse::kPartialContent) {
    return StartPartial(response.content_range);
  }
  if (response.status != HttpResponse::kOk) return Reject(Verdict::kWrongRange);
  // Some servers honour a range and still say 200.
  if (offset_ && !response.content_range.empty()) return StartPartial(response.content_range);

  range_is_ignored_ = offset_.has_value();
  bytes_to_skip_ = offset_.value_or(0);
  if (const std::optional<uint64_t> length = response.content_length) {
    if (!offset_ && *length > out_.size()) return Reject(Verdict::kTooLarge);
    expected_bytes_ = std::min<uint64_t>(out_.size(), *length - std::min(*length, bytes_to_skip_));
  }
  return true;
}

// "bytes FIRST-LAST/SIZE", where SIZE may be "*".
bool ObjectReceiver::StartPartial(std::string_view content_range) {
  const std::vector<absl::string_view> parts =
      absl::StrSplit(ToAbsl(content_range), absl::ByAnyChar(" -/"));
  uint64_t first = 0;
  uint64_t last = 0;
  if (parts.size() != 4 || parts[0] != "bytes" || !absl::SimpleAtoi(parts[1], &first) ||
      !absl::SimpleAtoi(parts[2], &last) || first != offset_ || last < first ||
      last - first >= out_.size()) {
    return Reject(Verdict::kWrongRange);
  }
  expected_bytes_ = last - first + 1;
  uint64_t size = 0;
  const bool ends_early =
      expected_bytes_ < out_.size() && absl::SimpleAtoi(parts[3], &size) && size != last + 1;
  return !ends_early || Reject(Verdict::kWrongRange);
}

bool ObjectReceiver::Take(std::string_view bytes) {
  const size_t skipped = std::min<uint64_t>(bytes_to_skip_, bytes.size());
  bytes_to_skip_ -= skipped;
  bytes.remove_prefix(skipped);

  const size_t room = expected_bytes_.value_or(out_.size()) - received_bytes_;
  received_bytes_ += bytes.copy(out_.data() + received_bytes_, room);
  if (bytes.size() <= room) return true;
  if (range_is_ignored_) return false;
  return Reject(offset_ ? Verdict::kWrongRange : Verdict::kTooLarge);
}

ObjectReceiver::Verdict ObjectReceiver::verdict() const {
  if (rejection_) return *rejection_;
  return received_bytes_ < expected_bytes_.value_or(0) ? Verdict::kShort : Verdict::kComplete;
}

bool ObjectReceiver::Reject(Verdict verdict) {
  rejection_ = verdict;
  return false;
}

}  // namespace cipherfs
