#include "tests/vault/simulation/simulation.h"

#include <absl/strings/str_cat.h>

#include <array>
#include <deque>
#include <vector>

#include "storage/units/range_cache.h"
#include "tests/vault/simulation/chores.h"
#include "tests/vault/simulation/compaction_gate.h"
#include "tests/vault/simulation/deletion_invariant.h"
#include "tests/vault/simulation/device.h"
#include "tests/vault/simulation/final_checks.h"
#include "tests/vault/simulation/user.h"
#include "vault/engine.h"
#include "vault/maintenance/collect.h"
#include "vault/maintenance/retire.h"
#include "vault/members/membership.h"
#include "vault/sync/pack_inventory.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {
namespace {

class Simulation {
 public:
  Simulation(uint64_t seed, std::string& trace)
      : dice_(seed),
        // Few devices are likelier: they cost less, and build on each other's work more.
        device_count_(2 + dice_.Below(dice_.OneIn(5) ? 9 : 3)),
        scenario_(ChooseScenario(dice_)),
        network_(MakeNetwork(dice_, device_count_)),
        trace_(trace) {}

  Status Run() {
    CFS_RETURN_IF_ERROR(NewDevice().Found());
    network_.DeliverAll();
    const uint64_t steps = 60 + (15 * device_count_);
    for (uint64_t step = 0; step < steps || devices_.size() < device_count_; ++step) {
      PassTime(static_cast<int64_t>(dice_.Below(3)));
      const bool adds = devices_.size() < device_count_ && dice_.OneIn(5);
      CFS_RETURN_IF_ERROR(adds ? AddCheckedDevice() : RunCheckedStep(dice_.Pick(devices_)));
    }
    ResetClock();

    for (Device& device : devices_) {
      CFS_RETURN_IF_ERROR(device.Flush());
      device.PromiseDurableWrites();
    }
    CFS_RETURN_IF_ERROR(Heal(dice_.OneIn(2)));
    // Status reports such a pack until gc finds that no kept version needs it.
    CFS_ASSIGN_OR_RETURN(const bool has_lost_pack, HasLostRescuedPack());
    if (has_lost_pack) CFS_RETURN_IF_ERROR(CollectAndHeal());
    CFS_RETURN_IF_ERROR(CheckConvergence(Remaining(), writes_));
    if (!scenario_.collects) {
      return invariant_.retired_count() == 0
                 ? Ok()
                 : Fail(Failure::kOther, "keep_within retired a version that it should keep");
    }

    CFS_RETURN_IF_ERROR(CollectAndHeal());
    CFS_RETURN_IF_ERROR(CheckConvergence(Remaining(), writes_));
    return CheckNoGarbage(Remaining(), network_.Packs());
  }

 private:
  Status CollectAndHeal() {
    constexpr int64_t kMonthSeconds = int64_t{30} * 24 * 3600;
    // The first may meet condemnations that are still open, or be vetoed for their sake. Another
    // device's lost copy is forgotten only by the gc after that device's answer.
    constexpr int kMaxRounds = 4;
    for (int round = 0; round < kMaxRounds; ++round) {
      CFS_ASSIGN_OR_RETURN(const PendingCollection pending,
                           FindPendingCollection(devices_.front().vault().engine()));
      if (round >= 2 && !pending.awaits_copy) break;
      Note(devices_.front(), "collect");
      // Every directory that still exists has synced, so the awaited copies are gone.
      CFS_RETURN_IF_ERROR(
          Collect(devices_.front().vault(), {.thorough = true, .forgets_copies = true}).status());
      PassTime(kMonthSeconds);  // Packs that no record names are spared for a week.
      CFS_RETURN_IF_ERROR(Heal(false));
    }
    return Ok();
  }

  // Whether a restore has destroyed the only copy of a pack that was rescued for an open file, or
  // for a version since retired. DeletionInvariant fails first if a kept version needs it.
  StatusOr<bool> HasLostRescuedPack() {
    const std::set<Digest> stored = network_.Packs();
    CFS_ASSIGN_OR_RETURN(
        const auto packs,
        devices_.front().vault().engine().inventory().Select([&](const PackInventory::Pack& pack) {
          return pack.is_rescued && !stored.contains(pack.id);
        }));
    return std::ranges::any_of(packs, [&](const PackInventory::Pack& pack) {
      return std::ranges::none_of(Remaining(), [&](Vault* vault) {
        return vault->engine().packs().Inspect({.digest = pack.id}, /*hash=*/false).ok();
      });
    });
  }

  static Scenario ChooseScenario(Dice& dice) {
    Scenario scenario{dice.OneIn(2), !dice.OneIn(3), dice.OneIn(4)};
    // Revoking a device that has the only intact copy destroys it, which is no deletion by
    // cipherfs.
    scenario.uses_peers = !scenario.revokes && dice.OneIn(3);
    scenario.corrupts_store = !scenario.revokes && dice.OneIn(3);
    scenario.jumps_clocks = dice.OneIn(3);
    scenario.writes_large_files = dice.OneIn(50);
    return scenario;
  }

  static SimulatedNetwork MakeNetwork(Dice& dice, size_t devices) {
    const size_t sites = 1 + dice.Below(2 * devices);
    return {sites, dice.Seed()};
  }

  // Nobody can revoke the founder, so its view decides.
  bool Remains(Device& device) {
    return devices_.front()
        .vault()
        .engine()
        .directory()
        .membership()
        ->RoleOf(device.key())
        .has_value();
  }

  std::vector<Vault*> Remaining() {
    std::vector<Vault*> vaults;
    for (Device& device : devices_) {
      if (Remains(device)) vaults.push_back(&device.vault());
    }
    return vaults;
  }

  Device& NewDevice() {
    return devices_.emplace_back(absl::StrCat("d", devices_.size()), dice_.Seed(), network_,
                                 writes_);
  }

  void PassTime(int64_t seconds) {
    compactions_.RunWaiting();
    for (Device& device : devices_) device.clock().AdvanceSeconds(seconds);
  }

  void Note(const Device& device, const std::string& what) {
    absl::StrAppend(&trace_, device.name(), ": ", what, "\n");
  }

  Status AddDevice() {
    constexpr std::array kRoles = {Role::kAdmin,  Role::kAdmin,  Role::kWriter,
                                   Role::kWriter, Role::kWriter, Role::kReader};
    Device& other = dice_.Pick(devices_);
    Device& device = NewDevice();
    if (scenario_.copies_directories && dice_.OneIn(3)) {
      Note(device, "clone of " + other.name());
      if (dice_.OneIn(2)) CFS_RETURN_IF_ERROR(other.Flush());
      return device.CloneFrom(other);
    }
    Note(device, "join");
    CFS_RETURN_IF_ERROR(device.Join(other, devices_.front(), dice_.Pick(kRoles)));
    if (dice_.OneIn(4)) return Ok();
    network_.DeliverAll();
    return Exchange(device);
  }

  // The approver syncs too.
  Status AddCheckedDevice() {
    CFS_RETURN_IF_ERROR(AddDevice());
    for (Device& device : devices_) CFS_RETURN_IF_ERROR(invariant_.Check(device));
    return Ok();
  }

  Status RunCheckedStep(Device& device) {
    if (scenario_.jumps_clocks && dice_.OneIn(12)) JumpClock(device);
    if (scenario_.corrupts_store && dice_.OneIn(10)) CFS_RETURN_IF_ERROR(CorruptStore(device));
    if (scenario_.copies_directories && device.has_backup() && dice_.OneIn(8))
      return RestoreBackup(device);
    CFS_RETURN_IF_ERROR(device.NoteRevertedVersions());
    CFS_RETURN_IF_ERROR(Step(device));
    return invariant_.Check(device);
  }

  void JumpClock(Device& device) {
    constexpr int64_t kYearSeconds = int64_t{365} * 86'400;
    if (jumped_device_ != nullptr) return ResetClock();
    const int64_t seconds =
        static_cast<int64_t>(1 + dice_.Below(5)) * (dice_.OneIn(2) ? 1 : -1) * kYearSeconds;
    Note(device, absl::StrCat("clock jumps by ", seconds, " s"));
    jumped_device_ = &device;
    device.clock().SetWallOffsetSeconds(seconds);
  }

  void ResetClock() {
    if (jumped_device_ == nullptr) return;
    Note(*jumped_device_, "clock is right again");
    std::exchange(jumped_device_, nullptr)->clock().SetWallOffsetSeconds(0);
  }

  // Corrupts or loses a pack or segment of which `holder`, if it is a writer, has a copy.
  Status CorruptStore(Device& holder) {
    Engine& engine = holder.vault().engine();
    const std::vector<std::string> keys =
        network_.ListIntact(dice_.OneIn(4) ? kSegmentsPrefix : kPacksPrefix);
    if (keys.empty() || !engine.is_writer()) return Ok();
    const std::string& key = dice_.Pick(keys);
    if (const std::optional<Digest> id = ParsePackKey(key)) {
      CFS_ASSIGN_OR_RETURN(const auto pack, engine.inventory().Find(*id));
      if (!pack || !(pack->is_held || engine.cache().IsUnverified(*id))) return Ok();
    } else if (!engine.ledger().parts().segments.Contains(ParseSegmentKey(key)->digest)) {
      return Ok();
    }
    Note(holder, "has the only intact " + key);
    needs_repair_ = true;
    network_.Corrupt(key, /*removes=*/dice_.OneIn(3));
    return Ok();
  }

  // A restore destroys the directory. So that this is never itself the loss of the only copy of
  // what other devices know, the store first gets what a peer or corruption left only there.
  Status RestoreBackup(Device& device) {
    network_.UndoCorruption();
    if (scenario_.uses_peers || scenario_.corrupts_store)
      CFS_RETURN_IF_ERROR(device.Sync(SyncScope::kPublishing));
    CFS_RETURN_IF_ERROR(invariant_.Check(device));
    Note(device, "restore");
    CFS_RETURN_IF_ERROR(device.RestoreBackup());
    return invariant_.Check(device, /*was_replaced=*/true);
  }

  Status Step(Device& device) {
    if (dice_.OneIn(5)) {
      absl::StrAppend(&trace_, device.name(), ": ");
      return DoChore(device, dice_.Pick(devices_), dice_, scenario_, writes_, trace_);
    }
    const uint64_t roll = dice_.Below(scenario_.copies_directories ? 98 : 95);
    if (roll < (scenario_.collects ? 55 : 68)) {
      absl::StrAppend(&trace_, device.name(), ": ");
      return ChangeSomething(device, dice_, scenario_, writes_, trace_);
    }
    if (roll < 86) return Exchange(device);
    if (roll < 92) return SufferFault(device);
    if (roll < 94) {
      network_.Repartition();
      return Ok();
    }
    if (roll < 95) {
      Note(device, "reopen");
      return device.Reopen();
    }
    Note(device, "back up");
    return device.BackUp();
  }

  Status Exchange(Device& device) {
    constexpr std::array kScopes = {SyncScope::kEverything, SyncScope::kEverything,
                                    SyncScope::kIndex, SyncScope::kPublishing};
    network_.DeliverSome(device.site());
    const bool polls = dice_.OneIn(3);
    Note(device, polls ? "poll" : "sync");
    return polls ? device.Poll() : device.Sync(dice_.Pick(kScopes));
  }

  Status SufferFault(Device& device) {
    constexpr std::array<std::pair<Device::Fault, const char*>, 3> kFaults = {{
        {Device::Fault::kLineDown, "line down during:"},
        {Device::Fault::kPowerCut, "power cut during:"},
        {Device::Fault::kKill, "killed during:"},
    }};
    const auto& [fault, text] = dice_.Pick(kFaults);
    Note(device, text);
    return device.Suffer(fault, [&] {
      if (!dice_.OneIn(4)) return Exchange(device);
      Note(device, "flush");
      return device.Flush();
    });
  }

  // Runs rounds until the store stops changing. Mounts must get there without a command, and but
  // for copied directories before their daily survey.
  Status Heal(bool polls) {
    constexpr int64_t kLongestRetrySeconds = 3600;
    constexpr int kMaxRounds = 24;
    // A mount lists, marks and deletes in three separate rounds.
    const int required_quiet_rounds = polls ? 3 : 1;
    // Only a survey finds that a rescued pack was deleted by one who had not heard of that.
    bool needs_survey = polls && (scenario_.copies_directories || scenario_.corrupts_store);
    absl::StrAppend(&trace_, "heal, and ", polls ? "poll" : "sync", "\n");
    for (int round = 1, quiet_rounds = 0; quiet_rounds < required_quiet_rounds; ++round) {
      if (round > kMaxRounds) return Fail(Failure::kOther, "the devices never stop publishing");
      const uint64_t change_count = network_.change_count();
      PassTime(kLongestRetrySeconds);
      for (Device& device : devices_) {
        network_.DeliverAll();
        CFS_RETURN_IF_ERROR(polls ? device.Poll() : device.Sync(SyncScope::kEverything));
        if (needs_repair_ && round <= 2 && device.vault().engine().is_writer())
          CFS_RETURN_IF_ERROR(RepairStore(device));
        CFS_RETURN_IF_ERROR(invariant_.Check(device));
      }
      CFS_ASSIGN_OR_RETURN(const bool had_policy, EndRetentionPolicy());
      quiet_rounds = round > 1 && !had_policy && network_.change_count() == change_count
                         ? quiet_rounds + 1
                         : 0;
      if (quiet_rounds == required_quiet_rounds && std::exchange(needs_survey, false)) {
        PassTime(24 * kLongestRetrySeconds);
        quiet_rounds = 0;
      }
    }
    needs_repair_ = false;
    network_.DeliverAll();
    return Ok();
  }

  // Otherwise its timers could begin a collection after any number of quiet rounds.
  StatusOr<bool> EndRetentionPolicy() {
    Vault& founder = devices_.front().vault();
    CFS_ASSIGN_OR_RETURN(const Retention policy, GetStandingRetention(founder.engine()));
    if (!policy.retires_anything()) return false;
    CFS_RETURN_IF_ERROR(SetStandingRetention(founder, {}));
    return true;
  }

  CompactionGate compactions_;
  Dice dice_;
  const size_t device_count_;
  const Scenario scenario_;
  SimulatedNetwork network_;
  Writes writes_;
  std::deque<Device> devices_;
  DeletionInvariant invariant_{devices_, network_, writes_};
  bool needs_repair_ = false;
  Device* jumped_device_ = nullptr;
  std::string& trace_;
};

}  // namespace

Status SimulateDevices(uint64_t seed, std::string& trace) { return Simulation(seed, trace).Run(); }

}  // namespace cipherfs
