#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "vault/tree/packs.h"
#include "vault/tree/replicas.h"

namespace cipherfs {

// Tells whose Answer a condemnation still needs: that of every writer, and of each of its
// registered replicas.
class DeletionVotes {
 public:
  struct Awaited {
    std::string device_name;
    uint64_t replica = 0;  // Zero if any directory of the device may answer.
    bool is_this_replica = false;
    bool is_copy = false;  // Another directory of the device has answered, or is this one.
  };

  // `own_replica` is zero if this directory is not registered.
  DeletionVotes(std::shared_ptr<const Membership> membership,
                std::vector<RegisteredReplica> replicas, uint64_t own_replica)
      : membership_(std::move(membership)),
        replicas_(std::move(replicas)),
        own_replica_(own_replica) {}

  const Membership& membership() const { return *membership_; }
  bool HasOwnAnswer(const OpenCondemnation& open) const;
  std::vector<Awaited> ListAwaited(const OpenCondemnation& open) const;

 private:
  // With `replica` zero, an answer from any of the member's directories counts.
  bool HasAnswer(const OpenCondemnation& open, const Member& member, uint64_t replica) const;

  std::shared_ptr<const Membership> membership_;
  std::vector<RegisteredReplica> replicas_;
  uint64_t own_replica_;
};

}  // namespace cipherfs
