#pragma once

#include <absl/container/flat_hash_set.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "storage/crypto/sha256.h"
#include "vault/types.h"

namespace cipherfs {

// In a shared vault a pack is dropped in three steps. An admin condemns it. Every device that can
// write, and each of its registered replicas, answers after all its earlier records, and vetoes the
// pack if it is needed there. With all answers, and after a sync that follows the condemnation, the
// same admin drops it. No step has a time limit. PackReaper then deletes the bytes.

class Engine;
class Transaction;
namespace pb {
class Condemnation;
}

// How long the records of a pack that is in a store may take to follow it.
inline constexpr std::chrono::seconds kStrayGracePeriod = std::chrono::weeks(1);

// Adds the record. `replacements` hold those of their units that are needed.
pb::Condemnation& AddCondemnation(Engine& engine, Transaction& transaction,
                                  std::span<const Digest> packs,
                                  std::span<const Digest> replacements);

struct Settlement {
  bool made_records = false;
  bool awaits_sync = false;    // One of this device's condemnations is later than `synced_time`.
  uint64_t dropped_packs = 0;  // By this device.
  uint64_t dropped_bytes = 0;
};
// For a writer: takes every step that is this device's to take now. `synced_time` is
// StoreCopies::GetTimeSyncedWithAll. Quick if there is nothing to do. The caller must hold the
// engine's collection mutex.
StatusOr<Settlement> SettleCondemnations(Engine& engine, uint64_t synced_time,
                                         const ProgressSink& progress);

// For an admin: stops waiting for each replica that has not answered an open condemnation although
// another copy of the same device's directory has, or is this one.
Status ForgetAwaitedCopies(Engine& engine);

// Those that an open condemnation may yet drop.
using CondemnedPacks = absl::flat_hash_set<Digest>;
StatusOr<CondemnedPacks> FindCondemnedPacks(Engine& engine);

struct PendingCollection {
  uint64_t condemned_bytes = 0;  // Less those of their replacements.
  std::vector<std::string> awaited_devices;
  bool awaits_copy = false;  // ForgetAwaitedCopies would shorten that list.
};
// Leaves out those that also wait for a date.
StatusOr<PendingCollection> FindPendingCollection(Engine& engine);

}  // namespace cipherfs
