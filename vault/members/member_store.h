#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/base/status.h"
#include "storage/cas/mirrored_cas.h"
#include "vault/members/member_object.h"
#include "vault/members/membership.h"

namespace cipherfs {

// A vault's member objects on disk, each kept twice. Thread-safe.
class MemberStore {
 public:
  static constexpr MirroredCas::Kind kKind{.directories = {"members", "members.copy"},
                                           .noun = "member object",
                                           .max_bytes = MemberObject::kMaxBytes};

  static StatusOr<MemberStore> Open(const AnchoredDirectory& vault, Random& random);

  // Both are durable when they return.
  Status Put(std::string_view object) const { return leaves_->Put(object); }
  Status PutAll(const MemberObjects& objects) const;
  // Every object that has a good copy, whether or not it has a permission proof.
  StatusOr<MemberObjects> ReadAll() const;
  // Restores the bad copies of the objects that `membership` accepts, if the disk allows.
  void Heal(const Membership& membership) const;
  StatusOr<std::vector<Finding>> Verify(const Membership& membership, bool repair) const;

 private:
  explicit MemberStore(std::unique_ptr<MirroredCas> leaves) : leaves_(std::move(leaves)) {}

  std::unique_ptr<MirroredCas> leaves_;
};

}  // namespace cipherfs
