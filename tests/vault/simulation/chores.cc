#include "tests/vault/simulation/chores.h"

#include <absl/strings/str_cat.h>

#include "tests/vault/simulation/shown_tree.h"
#include "vault/check/check.h"
#include "vault/config.h"
#include "vault/engine.h"
#include "vault/history/snapshots.h"
#include "vault/maintenance/collect.h"
#include "vault/maintenance/retire.h"
#include "vault/members/membership.h"
#include "vault/partial/partial.h"
#include "vault/sync/devices.h"

namespace cipherfs {
namespace {

Status Unless(std::initializer_list<Failure> fair, const Status& status) {
  return std::ranges::contains(fair, FailureOf(status)) ? Ok() : status;
}

Status ReadBack(Vault& vault, const Shown& shown, const Writes& writes) {
  if (!shown.version) return Ok();
  CFS_ASSIGN_OR_RETURN(const auto handle, vault.OpenFile(shown.node));
  std::string bytes(handle->size(), '\0');
  CFS_RETURN_IF_ERROR(handle->Read(0, bytes).status());
  return bytes == writes.at(*shown.version).bytes
             ? Ok()
             : Fail(Failure::kOther, "a read gave other bytes than were written");
}

Status UseAPath(Vault& vault, Dice& dice, const Writes& writes, std::string& trace) {
  CFS_ASSIGN_OR_RETURN(const ShownTree tree, ReadTree(vault));
  if (tree.empty()) return Ok();
  const auto& [path, shown] =
      *std::next(tree.begin(), static_cast<ptrdiff_t>(dice.Below(tree.size())));
  const std::string key = path.substr(1);
  const uint64_t roll = dice.Below(6);
  absl::StrAppend(&trace,
                  roll < 3    ? "read "
                  : roll == 3 ? "pin "
                  : roll == 4 ? "unpin "
                              : "evict ",
                  path);
  if (roll < 3) return Unless({Failure::kUnreachable}, ReadBack(vault, shown, writes));
  if (roll == 3) return Pin(vault, key);
  const Status status = roll == 4 ? Unpin(vault, key).status() : Evict(vault, key).status();
  const bool is_kept = MessageOf(status).contains("kept by the pin") ||
                       MessageOf(status).starts_with("this device keeps everything");
  return is_kept ? Ok() : Unless({Failure::kUnreachable}, status);
}

Status Free(Vault& vault, Dice& dice) {
  const Retention retention{.keep_last = 1, .deleted = true};
  if (dice.OneIn(6)) return SetStandingRetention(vault, retention);
  CFS_RETURN_IF_ERROR(Retire(vault, retention).status());
  // Without a sync first, it may judge by old news.
  const CollectOptions options{.thorough = dice.OneIn(2)};
  return (dice.OneIn(2) ? Collect(vault, options) : Collect(vault.engine(), options)).status();
}

// A run takes less than this, so it must retire nothing, whatever the clocks say.
Status RetireByAge(Vault& vault, Dice& dice) {
  const Retention retention{.keep_within = std::chrono::days(30), .deleted = true};
  return dice.OneIn(3) ? SetStandingRetention(vault, retention) : Retire(vault, retention).status();
}

Status ChangeSnapshots(Vault& vault, Dice& dice) {
  CFS_ASSIGN_OR_RETURN(const std::vector<SnapshotInfo> snapshots, ListSnapshots(vault));
  if (!snapshots.empty() && dice.OneIn(3)) return DeleteSnapshot(vault, dice.Pick(snapshots).name);
  return CreateSnapshot(vault, absl::StrCat("s", dice.Seed())).status();
}

Status SetRandomMode(Vault& vault, Dice& dice, std::string& trace) {
  const char* mode = dice.OneIn(4) ? "full" : "partial";
  absl::StrAppend(&trace, "turn ", mode);
  CFS_RETURN_IF_ERROR(SetConfig(vault, "device_mode", mode));
  return SetConfig(vault, "read_cache_max_bytes", dice.OneIn(2) ? "0" : "300K");
}

}  // namespace

Status RepairStore(Device& device) {
  const CheckOptions options{
      .read_data = true, .repair = true, .report = [](const Problem&) { return Ok(); }};
  const Status status = CheckVault(device.vault(), options).status();
  return MessageOf(status).starts_with("this device is sound") ? Ok() : status;
}

Status DoChore(Device& device, Device& other, Dice& dice, const Scenario& scenario,
               const Writes& writes, std::string& trace) {
  const auto kRefusals = {Failure::kNotPermitted, Failure::kUnreachable};
  Vault& vault = device.vault();
  const uint64_t roll = dice.Below(26);
  Status status;
  if (roll < 8 && scenario.collects) {
    trace += "retire and collect";
    status = Unless(kRefusals, Free(vault, dice));
  } else if (roll < 8 && scenario.jumps_clocks) {
    trace += "retire by age";
    status = Unless(kRefusals, RetireByAge(vault, dice));
  } else if (roll >= 8 && roll < 11 && scenario.revokes) {
    trace += "revoke " + other.name();
    const std::string& name = other.vault().engine().directory().device_name();
    status =
        Unless({Failure::kNotPermitted, Failure::kBadInput}, RevokeDevice(vault, name).status());
  } else if (roll >= 8 && roll < 11 && scenario.uses_peers && &other != &device) {
    trace += "add peer " + other.name();
    status = device.AddPeer(other);
  } else if (roll >= 11 && roll < 15) {
    status = SetRandomMode(vault, dice, trace);
  } else if (roll >= 15 && roll < 18) {
    trace += "make or delete a snapshot";
    status = Unless(kRefusals, ChangeSnapshots(vault, dice));
  } else if (roll == 18 && scenario.corrupts_store) {
    trace += "repair";
    status = Unless(kRefusals, RepairStore(device));
  } else {
    status = UseAPath(vault, dice, writes, trace);
  }
  trace += "\n";
  return status;
}

}  // namespace cipherfs
