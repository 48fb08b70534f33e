#include "vault/members/epoch_keys.h"

#include <algorithm>
#include <set>
#include <utility>

#include "storage/crypto/kdf.h"

namespace cipherfs {
namespace {

// An epoch's id is a hash of its key, so the result seals only that key.
SecretKey CarryingKey(const SecretKey& epoch_key, const EpochId& carried) {
  return DeriveKey(epoch_key, carried.view(), "cipherfs carried epoch key");
}

}  // namespace

EpochKeys::EpochKeys(const Digest& vault_id, Recipients members, std::span<const Epoch> epochs,
                     size_t current, std::span<const Digest> own_grants,
                     const AgreementKey& own_key)
    : vault_id_(vault_id), members_(std::move(members)) {
  for (const Epoch& epoch : epochs.subspan(current)) OpenOwnWrap(epoch, own_grants, own_key);
  std::vector<EpochId> shared;
  for (const Epoch& epoch : epochs.first(current)) {
    const auto receives = [&](const auto& member) { return epoch.wraps.contains(member.first); };
    if (!OpenOwnWrap(epoch, own_grants, own_key) || !std::ranges::all_of(members_, receives)) {
      continue;
    }
    shared.push_back(epoch.id);
    if (epoch.wraps.size() == members_.size()) sealing_epoch_ = epoch.id;
  }
  FindUnshared(shared, OpenCarriedKeys(epochs));
}

const SecretKey* EpochKeys::KeyOf(const EpochId& epoch) const {
  const auto key = keys_.find(epoch);
  return key == keys_.end() ? nullptr : &key->second.get();
}

StatusOr<Epoch> EpochKeys::NewEpoch(Random& random) const {
  const SecretKey key = random.NewKey();
  CFS_ASSIGN_OR_RETURN(Epoch epoch, WrapEpoch(key, vault_id_, members_, random));
  for (const EpochId& id : std::span(unshared_).first(std::min(unshared_.size(), kMaxCarried))) {
    epoch.carried[id] = SealKey(keys_.at(id).get(), CarryingKey(key, id), vault_id_.view());
  }
  return epoch;
}

bool EpochKeys::OpenOwnWrap(const Epoch& epoch, std::span<const Digest> own_grants,
                            const AgreementKey& own_key) {
  for (const Digest& grant : own_grants) {
    const auto wrap = epoch.wraps.find(grant);
    if (wrap == epoch.wraps.end()) continue;
    const std::optional<SecretKey> key = own_key.Unwrap(wrap->second, vault_id_.view());
    if (!key || EpochIdOf(*key) != epoch.id) continue;
    keys_.try_emplace(epoch.id, *key);
    return true;
  }
  return false;
}

EpochKeys::Carried EpochKeys::OpenCarriedKeys(std::span<const Epoch> epochs) {
  std::map<EpochId, std::vector<const Epoch*>> by_id;
  for (const Epoch& epoch : epochs) by_id[epoch.id].push_back(&epoch);
  std::vector<EpochId> unvisited;
  unvisited.reserve(keys_.size());
  for (const auto& [id, key] : keys_) unvisited.push_back(id);

  Carried carried;
  while (!unvisited.empty()) {
    const EpochId carrier = unvisited.back();
    unvisited.pop_back();
    for (const Epoch* epoch : by_id[carrier]) {
      for (const auto& [id, sealed] : epoch->carried) {
        const std::optional<SecretKey> key =
            OpenKey(sealed, CarryingKey(keys_.at(carrier).get(), id), vault_id_.view());
        if (!key || EpochIdOf(*key) != id) continue;
        carried[carrier].push_back(id);
        if (keys_.try_emplace(id, *key).second) unvisited.push_back(id);
      }
    }
  }
  return carried;
}

void EpochKeys::FindUnshared(std::span<const EpochId> shared, const Carried& carried) {
  std::set<EpochId> reached;
  // Returns whether `start` was out of reach before.
  const auto reach = [&](const EpochId& start) {
    const bool is_new = !reached.contains(start);
    for (std::vector<EpochId> unvisited = {start}; !unvisited.empty();) {
      const EpochId id = unvisited.back();
      unvisited.pop_back();
      const auto next = carried.find(id);
      if (!reached.insert(id).second || next == carried.end()) continue;
      unvisited.append_range(next->second);
    }
    return is_new;
  };
  for (const EpochId& id : shared) reach(id);

  std::set<EpochId> has_carrier;
  for (const auto& [carrier, ids] : carried) has_carrier.insert(ids.begin(), ids.end());
  for (const auto& [id, key] : keys_) {
    if (!has_carrier.contains(id) && reach(id)) unshared_.push_back(id);
  }
  // Only epochs that a dishonest writer made carry each other are left.
  for (const auto& [id, key] : keys_) {
    if (reach(id)) unshared_.push_back(id);
  }
}

StatusOr<Epoch> WrapEpoch(const SecretKey& key, const Digest& vault_id, const Recipients& members,
                          Random& random) {
  Epoch epoch{.id = EpochIdOf(key)};
  for (const auto& [grant, recipient] : members) {
    CFS_ASSIGN_OR_RETURN(epoch.wraps[grant], WrapKey(key, recipient, vault_id.view(), random));
  }
  return epoch;
}

}  // namespace cipherfs
