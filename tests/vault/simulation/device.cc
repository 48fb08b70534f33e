#include "tests/vault/simulation/device.h"

#include <utility>

#include "tests/vault/simulation/shown_tree.h"
#include "tests/vault/simulation/simulated_peer.h"
#include "vault/engine.h"
#include "vault/new_vault.h"
#include "vault/sync/devices.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

constexpr int64_t kMaxSkewSeconds = int64_t{4} * 86'400;

// About what a sync takes, so that most faults strike within one.
constexpr uint64_t kMaxStoreCalls = 24;
constexpr uint64_t kMaxDiskSteps = 80;

StoreUrl TheStore() { return StoreUrl::FromText("/store").value(); }

}  // namespace

Device::Device(std::string name, uint64_t seed, SimulatedNetwork& network, Writes& writes)
    : name_(std::move(name)),
      dice_(seed),
      site_(dice_.Below(network.sites())),
      network_(network),
      writes_(writes),
      vault_(SimulatedVault::Blank(), dice_.Seed(),
             {.use_threads = false,
              .applies_retention = true,
              .syncs = true,
              .open_store = [this](const StoreUrl& url, const StoreOptions&) {
                return OpenStore(url);
              }}) {
  if (dice_.OneIn(2)) return;
  clock().AdvanceSeconds(static_cast<int64_t>(dice_.Below(2 * kMaxSkewSeconds)) - kMaxSkewSeconds);
}

std::unique_ptr<Store> Device::OpenStore(const StoreUrl& url) {
  if (url.kind == StoreUrl::Kind::kPeer) {
    return ConnectToPeer([server = peers_.at(url.ToText())]() -> Vault& { return server->vault(); },
                         key(), [this] { return IsConnected(); });
  }
  return network_.Connect(site_, [this] { return IsConnected(); });
}

Status Device::AddPeer(Device& server) {
  CFS_ASSIGN_OR_RETURN(const StoreUrl url, StoreUrl::FromPeerAddress(server.name() + ":1"));
  peers_[url.ToText()] = &server;
  return AddStore(vault(), url);
}

const VerifyingKey& Device::key() {
  return vault().engine().directory().identity().signing.public_key();
}

Status Device::Found() {
  const CreateOptions options{.device_name = name_, .password_cost = kCheapestArgon2Cost};
  CFS_RETURN_IF_ERROR(
      CreateVault(SimulatedVault::kPath, SimulatedVault::password(), options, vault_.environment())
          .status());
  CFS_RETURN_IF_ERROR(vault_.Open());
  CFS_RETURN_IF_ERROR(AddStore(vault(), TheStore()));
  return SyncVault(vault()).status();
}

Status Device::Join(Device& asked_first, Device& founder, Role role) {
  CFS_ASSIGN_OR_RETURN(const std::string text, InviteDevice(founder.vault()));
  CFS_ASSIGN_OR_RETURN(const Invitation invitation, Invitation::Parse(text));
  CFS_ASSIGN_OR_RETURN(const StoreUrl store, StoreUrl::FromText(invitation.stores.at(0)));
  const CreateOptions options{.device_name = name_,
                              .password_cost = kCheapestArgon2Cost,
                              .settings = SettingsWithStores({&store, 1})};
  CFS_ASSIGN_OR_RETURN(const SignedRequest sent,
                       JoinVault(SimulatedVault::kPath, SimulatedVault::password(), invitation,
                                 options, vault_.environment()));
  CFS_ASSIGN_OR_RETURN(const JoinRequest request, JoinRequest::Parse(sent.text));

  Device* approver = &asked_first;
  Status approved = ApproveDevice(approver->vault(), request, role).status();
  if (FailureOf(approved) == Failure::kNotPermitted) {
    approver = &founder;
    approved = ApproveDevice(approver->vault(), request, role).status();
  }
  CFS_RETURN_IF_ERROR(approved);
  CFS_RETURN_IF_ERROR(approver->Sync(SyncScope::kPublishing));
  return vault_.Open();
}

Status Device::CloneFrom(Device& original) {
  peers_ = original.peers_;
  const Copy copy = original.CopyDirectory();
  copy.disk->UpdateChangeTimes();
  return StartFrom(copy);
}

Status Device::NoteRevertedVersions() {
  CFS_ASSIGN_OR_RETURN(const ShownTree tree, ReadTree(vault()));
  for (const auto& [path, shown] : tree) {
    if (!shown.version || writes_.contains(*shown.version)) continue;
    const auto read_map = [&](NodeId file, VersionId version) {
      return vault().engine().ledger().Read([&](Tree& records) {
        return ContentOf(records, file, version).value_or(pb::Content()).SerializeAsString();
      });
    };
    const auto source = std::ranges::find_if(writes_, [&](const auto& entry) {
      const std::string map = read_map(entry.second.file, entry.first);
      return !map.empty() && map == read_map(entry.second.file, *shown.version);
    });
    if (source == writes_.end()) continue;
    const Write& original = source->second;
    writes_.emplace(*shown.version, Write{original.file, original.bytes, original.author,
                                          /*is_promised=*/false, /*is_superseded=*/true});
  }
  return Ok();
}

void Device::PromiseDurableWrites() {
  for (const VersionId version : durable_) writes_.at(version).is_promised = true;
}

Status Device::Flush() {
  CFS_RETURN_IF_ERROR(vault().Sync());
  durable_.merge(unflushed_);
  return Ok();
}

Status Device::Reopen() {
  CFS_RETURN_IF_ERROR(vault_.Close());
  durable_.merge(unflushed_);
  return vault_.Open();
}

Status Device::Sync(SyncScope scope) {
  const Status status = SyncVault(vault(), {.scope = scope}).status();
  const bool is_pending = FailureOf(status) == Failure::kNotPermitted;
  const bool is_incomplete = MessageOf(status).starts_with("not everything could be fetched");
  // A page of a map may not have arrived.
  const bool cannot_answer = MessageOf(status).starts_with("this device cannot do its part");
  // A peer may not know this device yet.
  const bool is_refused = MessageOf(status).contains("simulated peer");
  if (!is_pending && !is_incomplete && !cannot_answer && !is_refused) CFS_RETURN_IF_ERROR(status);
  return NoteIfPublished();
}

Status Device::Poll() {
  CFS_RETURN_IF_ERROR(vault().Maintain());
  return NoteIfPublished();
}

Status Device::NoteIfPublished() {
  if (is_doomed()) return Ok();
  CFS_RETURN_IF_ERROR(NoteRevertedVersions());
  CFS_ASSIGN_OR_RETURN(const SyncStatus status, GetSyncStatus(vault()));
  if (!status.safe_to_remove) return Ok();
  durable_.merge(unflushed_);
  PromiseDurableWrites();
  return Ok();
}

bool Device::IsConnected() {
  if (is_doomed()) return false;
  if (!store_calls_left_) return true;
  if (*store_calls_left_ > 0) {
    --*store_calls_left_;
    return true;
  }
  if (dies_with_line_) killed_ = CopyDirectory();
  return false;
}

Status Device::Suffer(Fault fault, const std::function<Status()>& work) {
  dies_with_line_ = fault == Fault::kKill;
  if (fault == Fault::kPowerCut) {
    vault_.disk().CutPowerAfter(dice_.Below(1 + dice_.Below(kMaxDiskSteps)));
  } else {
    store_calls_left_ = dice_.Below(kMaxStoreCalls);
  }
  const Status status = work();
  store_calls_left_.reset();
  if (!is_doomed() && FailureOf(status) != Failure::kUnreachable) CFS_RETURN_IF_ERROR(status);

  if (fault == Fault::kLineDown) return Ok();
  if (fault == Fault::kKill) {
    const std::optional<Copy> left = std::exchange(killed_, std::nullopt);
    return left ? StartFrom(*left) : StartFrom(CopyDirectory());
  }
  vault_.CutPower();
  unflushed_.clear();
  return vault_.Open();
}

Device::Copy Device::CopyDirectory() {
  return {std::make_unique<SimulatedDisk>(vault_.disk(), dice_.Seed()), durable_};
}

Status Device::StartFrom(const Copy& copy) {
  vault_.Restore(*copy.disk);
  durable_ = copy.durable;
  unflushed_.clear();
  return vault_.Open();
}

Status Device::BackUp() {
  const bool closes = dice_.OneIn(2);
  CFS_RETURN_IF_ERROR(closes ? vault_.Close() : vault().Sync());
  durable_.merge(unflushed_);
  backup_ = CopyDirectory();
  return closes ? vault_.Open() : Ok();
}

Status Device::RestoreBackup() {
  backup_->disk->UpdateChangeTimes();
  return StartFrom(*backup_);
}

}  // namespace cipherfs
