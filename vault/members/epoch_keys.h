#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/locked_key.h"
#include "storage/crypto/random.h"
#include "vault/members/member_object.h"

namespace cipherfs {

// Every remaining member's agreement key, by grant.
using Recipients = std::map<Digest, RecipientKey>;

// The epoch keys that one member holds: those wrapped to it, and those that they carry in turn.
class EpochKeys {
 public:
  // Leaves an epoch room for the wraps of over 350 members.
  static constexpr size_t kMaxCarried = 256;

  // Holds no key.
  EpochKeys() = default;
  // `epochs` are those that have a permission proof. Only the first `current` of them can seal: a
  // revoked device may know the keys of the rest. `own_key` is the key of `own_grants`.
  EpochKeys(const Digest& vault_id, Recipients members, std::span<const Epoch> epochs,
            size_t current, std::span<const Digest> own_grants, const AgreementKey& own_key);

  bool empty() const { return keys_.empty(); }
  // Null if this member does not hold it.
  const SecretKey* KeyOf(const EpochId& epoch) const;
  // An epoch whose recipients are exactly the members, if there is one. No other may seal.
  const std::optional<EpochId>& sealing_epoch() const { return sealing_epoch_; }
  // Any one, of a member that holds some. For what will never leave a revoked device.
  const EpochId& any_epoch() const { return keys_.begin()->first; }
  // Whether there is no epoch to seal under, or some member may lack a key that this one holds.
  bool NeedsNewEpoch() const { return !sealing_epoch_ || !unshared_.empty(); }

  // An epoch for exactly the members, which leads to the keys that not all of them have. If that
  // takes carrying more than kMaxCarried, NeedsNewEpoch() is still true after it.
  StatusOr<Epoch> NewEpoch(Random& random) const;

 private:
  using Carried = std::map<EpochId, std::vector<EpochId>>;

  bool OpenOwnWrap(const Epoch& epoch, std::span<const Digest> own_grants,
                   const AgreementKey& own_key);
  Carried OpenCarriedKeys(std::span<const Epoch> epochs);
  void FindUnshared(std::span<const EpochId> shared, const Carried& carried);

  Digest vault_id_;
  Recipients members_;
  std::map<EpochId, LockedKey> keys_;
  std::optional<EpochId> sealing_epoch_;
  std::vector<EpochId> unshared_;  // The fewest keys that lead to all those that a member may lack.
};

// An epoch of `key` that carries nothing.
StatusOr<Epoch> WrapEpoch(const SecretKey& key, const Digest& vault_id, const Recipients& members,
                          Random& random);

}  // namespace cipherfs
