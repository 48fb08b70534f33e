#include "vault/sync/head.h"

#include <algorithm>
#include <utility>

#include "vault/keys/envelope.h"
#include "vault/members/statement.h"
#include "vault/parse_message.h"
#include "vault/sync/head.pb.h"

namespace cipherfs {
namespace {

constexpr std::string_view kTopic = "head";

}  // namespace

Head Head::Of(std::vector<Digest> tips, std::vector<StoredSegment> recent,
              const Membership& membership) {
  const std::vector<Digest>& all = membership.proof_order();
  return {std::move(tips),
          std::move(recent),
          {all.end() - std::min<ptrdiff_t>(std::ssize(all), kMaxMemberObjects), all.end()},
          membership.own()->grant};
}

StatusOr<std::string> Head::Sign(const Membership& membership, const Identity& self) const {
  pb::StoreHead message;
  for (const Digest& tip : tips) message.add_tips(std::string(tip.view()));
  for (const Digest& object : member_objects)
    message.add_member_objects(std::string(object.view()));
  for (const auto& [place, size] : recent) {
    pb::StoreHead::Segment& segment = *message.add_recent();
    segment.set_digest(std::string(place.digest.view()));
    segment.set_depth(place.depth);
    segment.set_size(static_cast<uint32_t>(size));
  }
  return Statement::Sign(kTopic, message.SerializeAsString(), membership, self);
}

StatusOr<Head> Head::Open(std::string_view bytes, const Membership& membership) {
  CFS_ASSIGN_OR_RETURN(const Statement statement, Statement::Open(kTopic, bytes, membership));
  // A reader could otherwise keep every device waiting for a segment that never was.
  if (membership.Find(statement.author)->role == Role::kReader) {
    return Fail(Failure::kNotPermitted, "a reader publishes nothing");
  }
  pb::StoreHead message;
  Head head{.author = statement.author};
  bool is_sound = ParseMessage(statement.message, message) &&
                  ReadFields(message.tips(), head.tips) &&
                  ReadFields(message.member_objects(), head.member_objects);
  for (const pb::StoreHead::Segment& segment : message.recent()) {
    SegmentPlace place{.depth = segment.depth()};
    is_sound = is_sound && ReadField(segment.digest(), place.digest);
    head.recent.push_back({place, segment.size()});
  }
  if (!is_sound) return Damage("a head is malformed");
  return head;
}

}  // namespace cipherfs
