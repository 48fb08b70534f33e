#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "tests/vault/core/simulated_vault.h"
#include "tests/vault/simulation/simulated_network.h"
#include "tests/vault/simulation/writes.h"
#include "vault/members/membership.h"
#include "vault/sync/sync.h"

namespace cipherfs {

// A machine with a vault directory. It keeps track of which of its writes the vault has promised
// to keep. Each call leaves the vault open, and fails only for what no fault excuses.
class Device {
 public:
  enum class Fault : uint8_t { kLineDown, kPowerCut, kKill };

  // One of Found, Join and CloneFrom must follow.
  Device(std::string name, uint64_t seed, SimulatedNetwork& network, Writes& writes);

  Status Found();
  // Both are asked in turn, and the second must be able to approve. The grant is published at once.
  Status Join(Device& asked_first, Device& founder, Role role);
  // Starts with a copy of the other's directory, and so with its identity.
  Status CloneFrom(Device& original);
  // `server` must outlive this device and its clones.
  Status AddPeer(Device& server);

  const std::string& name() const { return name_; }
  size_t site() const { return site_; }
  const VerifyingKey& key();
  Vault& vault() { return *vault_; }
  SimulatedVault& simulated_vault() { return vault_; }
  SimulatedDisk& disk() { return vault_.disk(); }
  FakeClock& clock() { return vault_.clock(); }

  void NoteWrite(VersionId version) { unflushed_.insert(version); }
  // Adds to the writes each current version that the vault made from an earlier one's content.
  Status NoteRevertedVersions();
  // For when this directory is sure not to be replaced any more.
  void PromiseDurableWrites();

  Status Flush();
  Status Reopen();
  // Both put up with a store that is incomplete. Poll does what a mount does in the background.
  Status Sync(SyncScope scope);
  Status Poll();
  // Runs `work`, with the fault striking in its course or at its end.
  Status Suffer(Fault fault, const std::function<Status()>& work);

  // Copies the directory as it is, while it is in use or closed.
  Status BackUp();
  // Goes back to the last backup, which must exist.
  Status RestoreBackup();
  bool has_backup() const { return backup_.has_value(); }

 private:
  struct Copy {
    std::unique_ptr<SimulatedDisk> disk;
    std::set<VersionId> durable;
  };

  std::unique_ptr<Store> OpenStore(const StoreUrl& url);
  bool IsConnected();
  bool is_doomed() { return killed_.has_value() || vault_.disk().power_is_cut(); }
  Copy CopyDirectory();
  Status StartFrom(const Copy& copy);
  Status NoteIfPublished();

  const std::string name_;
  Dice dice_;
  const size_t site_;
  SimulatedNetwork& network_;
  Writes& writes_;
  std::map<std::string, Device*> peers_;  // By URL.

  std::set<VersionId> unflushed_;
  std::set<VersionId> durable_;
  std::optional<Copy> backup_;

  std::optional<uint64_t> store_calls_left_;
  bool dies_with_line_ = false;
  std::optional<Copy> killed_;  // What the process left behind, though its call has yet to return.

  SimulatedVault vault_;  // Last, as its stores refer to the rest.
};

}  // namespace cipherfs
