#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/support/fakes.h"
#include "tests/support/simulated_disk.h"
#include "tests/vault/keys/scratch_vault.h"
#include "vault/members/roster.h"

namespace cipherfs {

// The devices of one vault, each in the directory "/NAME" of a simulated disk. The founder is
// "laptop". What a test only sets up with these throws if it fails.
class Household {
 public:
  explicit Household(uint64_t seed = 1);

  SimulatedDisk& disk() { return disk_; }
  Environment environment() { return {.disk = &disk_, .random = &random_}; }
  static CreateOptions OptionsFor(const std::string& name);
  RecoveryKey recovery_key() const { return RecoveryKey::Parse(recovery_text_.Reveal()).value(); }

  // Unlocks the device unless it is open.
  UnlockedVault& operator[](const std::string& name);
  // Unlocks it afresh.
  Status Reopen(const std::string& name);
  // Closes all devices, and loses what was not durable.
  void Reboot();

  Invitation Invite();
  // Makes a pending device.
  JoinRequest Join(const std::string& name);
  // Joins, is approved, and gets the approver's objects.
  Member Admit(const std::string& name, Role role, const std::string& approver = "laptop",
               std::vector<Digest> frontier = {});

  // What the device would publish.
  std::vector<std::string> ObjectsOf(const std::string& name);
  Roster::Intake Send(const std::string& from, const std::string& to);
  // Removes both copies of a leaf from the device's `root` and its mirror.
  void LoseLeaf(const std::string& name, const std::string& root, const Digest& digest);

 private:
  SimulatedDisk disk_;
  SeededRandom random_;
  SecretBytes recovery_text_;
  std::map<std::string, std::unique_ptr<UnlockedVault>> open_;
};

}  // namespace cipherfs
