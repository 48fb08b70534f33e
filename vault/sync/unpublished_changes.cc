#include "vault/sync/unpublished_changes.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <variant>

#include "vault/ledger/journal.pb.h"
#include "vault/log/segment_log.h"
#include "vault/members/membership.h"
#include "vault/parse_message.h"
#include "vault/sync/remote.h"
#include "vault/tree/transaction.h"

namespace cipherfs {
namespace {

bool IsWrittenBySync(const pb::Record& record) {
  return record.has_log_start() || record.has_locator() || record.has_blocks() ||
         record.has_answer() || record.has_end_condemnation() || record.has_drop();
}

StatusOr<bool> HasUserRecords(std::string_view segment_bytes, const Membership& membership) {
  CFS_ASSIGN_OR_RETURN(const Segment segment, OpenSegment(segment_bytes, membership));
  pb::SegmentPayload payload;
  if (!ParseMessage(segment.payload, payload)) return Damage("cannot parse a segment's payload");
  pb::Record record;
  for (std::string_view records = payload.records(); !records.empty();) {
    CFS_RETURN_IF_ERROR(TakeRecord(records, record));
    if (!IsWrittenBySync(record)) return true;
  }
  return false;
}

}  // namespace

StatusOr<bool> LacksUserChanges(const Holdings& holdings, SegmentLog& segments,
                                const Membership& membership) {
  for (const auto& [digest, bytes] : membership.objects()) {
    if (holdings.Contains(digest, bytes.size())) continue;
    CFS_ASSIGN_OR_RETURN(const MemberObject object, MemberObject::Parse(bytes));
    if (!std::holds_alternative<Epoch>(object.content) &&
        !std::ranges::contains(membership.own_grants(), digest)) {
      return true;
    }
  }
  for (const SegmentPlace& segment : segments.AppliedInOrder()) {
    if (holdings.Contains(segment.digest, Holdings::kAnySize)) continue;
    const StatusOr<uint64_t> size = segments.StoredSize(segment.digest);
    if (size.ok() && holdings.Contains(segment.digest, *size)) continue;
    CFS_ASSIGN_OR_RETURN(const std::string bytes, segments.ReadStored(segment.digest));
    CFS_ASSIGN_OR_RETURN(const bool has_user_records, HasUserRecords(bytes, membership));
    if (has_user_records) return true;
  }
  return false;
}

}  // namespace cipherfs
