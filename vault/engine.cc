#include "vault/engine.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <utility>

#include "storage/base/log.h"
#include "storage/cas/cas.h"
#include "storage/units/range_cache.h"
#include "vault/files/first_versions.h"
#include "vault/layout.h"
#include "vault/ledger/index_rebuild.h"
#include "vault/ledger/recovery.h"
#include "vault/log/segment_log.h"
#include "vault/members/membership.h"
#include "vault/partial/keeper.h"
#include "vault/sync/replica_registration.h"
#include "vault/sync/store_layout.h"
#include "vault/sync/synchronizer.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/past.h"

namespace cipherfs {
namespace {

// With the time that a flush takes, this gets every change to the disk within a second.
constexpr std::chrono::milliseconds kTickPeriod{900};
constexpr size_t kMaxDamageReports = 100;
constexpr size_t kPackWriterThreads = 3;

// The parts of the memory budget that have fixed sizes. Buffers for content get the rest.
constexpr size_t kFixedMemoryBytes =
    Index::kDatabaseMemoryBytes + Tree::kCacheBytes + ExtentMaps::kCacheBytes +
    (Past::kMaxViews * PastTree::kCacheBytes) + (3 * Catalog::kCheckpointIndexBytes) +
    (3 * Catalog::kCheckpointRecordBytes);

}  // namespace

Engine::Engine(std::shared_ptr<UnlockedVault> vault, const VaultOptions& options)
    : vault_(std::move(vault)),
      options_(options),
      memory_(options.memory_bytes - std::min(options.memory_bytes, kFixedMemoryBytes)),
      space_(vault_->directory(), clock(), [this] { return contents_->unwritten_bytes(); }) {}

Engine::~Engine() {
  StopBackgroundWork();
  if (contents_) contents_->Drain();
}

StatusOr<std::unique_ptr<Engine>> Engine::Start(std::shared_ptr<UnlockedVault> vault,
                                                const VaultOptions& requested_options) {
  VaultOptions options = requested_options;
  if (vault->is_read_only()) {
    if (options.listens_on)
      return PosixError(EROFS, "cannot serve peers from " + vault->directory().path());
    options.read_only = true;
    options.syncs = false;
  }
  std::unique_ptr<Engine> engine;
  const auto assemble = [&] {
    return SpaceGuard::WithReserve(vault->directory(), [&] {
      engine = std::make_unique<Engine>(vault, options);
      Status status = engine->Assemble();
      if (!status.ok()) engine.reset();
      return status;
    });
  };
  Status status = assemble();
  if (FailureOf(status) == Failure::kDamage) {
    LogWarning("rebuilding the index: " + std::string(MessageOf(status)));
    CFS_RETURN_IF_ERROR(SetIndexAside(*vault));
    status = assemble();
  }
  CFS_RETURN_IF_ERROR(status);
  if (options.use_threads) {
    const auto tick = [&started = *engine] {
      const StatusOr<bool> more = started.Maintain();
      if (!more.ok()) LogWarning(MessageOf(more.status()));
      return more.ok() ? *more : started.catalog_->failure().ok();
    };
    CFS_RETURN_IF_ERROR(engine->ticker_.Start(kTickPeriod, tick));
    OpenFiles& files = *engine->files_;
    CFS_RETURN_IF_ERROR(files.draft_timer().Start(OpenFiles::kDraftTimerPeriod,
                                                  [&files] { return files.SaveDueDrafts(); }));
  }
  if (options.applies_retention && !options.read_only)
    CFS_RETURN_IF_ERROR(engine->housekeeper_.Start(options.use_threads));
  if (options.listens_on) CFS_RETURN_IF_ERROR(engine->synchronizer_->Listen(*options.listens_on));
  if (options.syncs) CFS_RETURN_IF_ERROR(engine->synchronizer_->StartInBackground());
  return engine;
}

Status Engine::Assemble() {
  Random& random = *vault_->environment().random;
  const LogId log = random.NewNumber();

  CFS_ASSIGN_OR_RETURN(journal_directory_, Subdirectory(*vault_, layout::kJournal));
  CFS_ASSIGN_OR_RETURN(AnchoredDirectory pack_directory, Subdirectory(*vault_, layout::kPacks));
  CFS_ASSIGN_OR_RETURN(packs_, Cas::Open(std::move(pack_directory), random));
  CFS_ASSIGN_OR_RETURN(index_, OpenIndex(*vault_, layout::kIndex));
  CFS_ASSIGN_OR_RETURN(segments_, SegmentLog::Open(*vault_, *index_, log));
  CFS_ASSIGN_OR_RETURN(auto tree, Tree::Open(*index_, {.uid = geteuid(), .gid = getegid()}));
  catalog_ =
      std::make_unique<Catalog>(*index_, std::move(tree), clock(), log, vault_->device_name());
  catalog_->SetAdminCheck([this] {
    const auto membership = vault_->membership();
    return membership->own() != nullptr && membership->own()->role == Role::kAdmin;
  });
  const bool threads = options_.use_threads;
  units_ = std::make_unique<UnitStore>(*packs_, *catalog_, memory_, random,
                                       threads ? kPackWriterThreads : 0);
  contents_ = std::make_unique<ContentStore>(*units_, memory_, worker_threads());

  const Ledger::Parts parts{
      *vault_, *journal_directory_, *index_, *segments_, *catalog_, *units_, space_, ticker_};
  CFS_ASSIGN_OR_RETURN(const Recovery recovery, Recover(parts, *contents_));
  ledger_ = std::make_unique<Ledger>(parts, recovery.marks, recovery.journal_end, threads);
  files_ = std::make_unique<OpenFiles>(*ledger_, *contents_, clock());
  cache_ = std::make_unique<RangeCache>(vault_->directory(), layout::kCache,
                                        CacheLimitOf(vault_->settings()), *packs_);
  inventory_ = std::make_unique<PackInventory>(*this);
  keeper_ = std::make_unique<Keeper>(*this);
  registration_ = std::make_unique<ReplicaRegistration>(*vault_, *ledger_);
  synchronizer_ = std::make_unique<Synchronizer>(*this);
  units_->SetAbsentPacks(synchronizer_->absent_packs());
  FinishOpening(recovery);
  return Ok();
}

void Engine::FinishOpening(const Recovery& recovery) {
  if (!ledger_->Read([](Tree& all) { return all.CheckLayout(); }).ok()) {
    // The old index goes on serving the present if there is no room for a new one.
    const Status rebuilt = ledger_->RebuildIndex().status();
    if (!rebuilt.ok()) LogWarning(MessageOf(rebuilt));
  }
  for (const std::string& message : segments_->damage()) NoteDamage(message);
  journal_damage_ = recovery.damage;
  for (const std::string& message : journal_damage_) NoteDamage(message);

  // What cannot be saved now is safe in the journal.
  for (const auto& [chain, unfinished] : recovery.unfinished) {
    const auto file = std::make_shared<OpenFile>(*files_, chain, unfinished);
    const Status saved = Report(file->node(), files_->Adopt(file));
    if (!saved.ok()) LogWarning(MessageOf(saved));
  }
  if (recovery.found_journal && !vault_->is_read_only()) ledger_->Checkpoint().IgnoreError();
  // The root of a new vault has no times yet.
  if (catalog_->latest_time() == 0 && vault_->membership()->Members().size() == 1) {
    const Timestamp now = clock().Now();
    SetAttributes(kRootNode, nullptr, {.atime = now, .mtime = now}).IgnoreError();
  }
}

void Engine::StopBackgroundWork() {
  if (synchronizer_) synchronizer_->Stop();
  housekeeper_.Stop();
  ticker_.Stop();
  if (files_) files_->draft_timer().Stop();
}

Status Engine::Stop(std::unique_ptr<Engine> engine) {
  engine->StopBackgroundWork();
  if (engine->vault_->is_read_only()) return Ok();
  Status status = engine->space_.WithReserve([&] { return engine->files_->SaveAll(); });
  engine->contents_->Drain();
  if (!engine->options_.read_only) engine->catalog_->SaveClockIfNeeded();
  status.Update(engine->ledger_->Close());
  return status;
}

size_t Engine::worker_threads() const {
  // More would find no memory to seal into.
  return options_.use_threads ? std::clamp(std::thread::hardware_concurrency(), 1U, 4U) : 0;
}

std::string Engine::device_tag() const {
  return DeviceTagOf(vault_->identity().signing.public_key());
}

bool Engine::is_shared() const { return vault_->is_shared(); }

bool Engine::is_writer() const { return segments_->CheckMayWrite().ok(); }

bool Engine::has_stores() const { return synchronizer_->has_stores(); }

Status Engine::RequireAdmin(std::string_view action) const {
  return vault_->membership()->RequireRole(Role::kAdmin, action);
}

Status Engine::Admit(uint64_t disk_bytes) {
  if (options_.read_only) return PosixError(EROFS);
  CFS_RETURN_IF_ERROR(vault_->RenewLease());
  if (!may_write_ || vault_->membership()->is_revoked())
    CFS_RETURN_IF_ERROR(segments_->CheckMayWrite());
  may_write_ = true;
  ledger_->HealIndex();
  CFS_RETURN_IF_ERROR(catalog_->failure());
  return disk_bytes == 0 ? Ok() : AdmitEvicting(disk_bytes);
}

Status Engine::AdmitEvicting(uint64_t bytes) {
  Status status = AdmitOnDisk(bytes);
  // Also after a failure, as another thread may have taken the last packs.
  for (bool made_room = true; made_room && IsDiskFull(status); status = AdmitOnDisk(bytes))
    made_room = synchronizer_->MakeRoom();
  return status;
}

Status Engine::AdmitOnDisk(uint64_t bytes) {
  if (vault_->is_read_only()) return PosixError(EROFS);
  Status status = space_.Admit(bytes);
  while (IsDiskFull(status) && cache_->Shrink(kMaxUnitBytes) > 0) status = space_.Admit(bytes);
  return status;
}

Status Engine::Record(absl::FunctionRef<void(pb::Record&)> fill) {
  return ledger_->Write([&](Transaction& transaction) {
    fill(transaction.Add());
    return transaction.Commit();
  });
}

Status Engine::Write(uint64_t disk_bytes, absl::FunctionRef<Status(Transaction&)> edit) {
  CFS_RETURN_IF_ERROR(Admit(disk_bytes));
  return ledger_->Write(edit);
}

StatusOr<std::shared_ptr<TreeView>> Engine::ViewOfThePast(Tree& tree, const Moment& at) {
  return tree.past().ViewAt(at);
}

Status Engine::ReadAttributes(const Moment& at,
                              absl::FunctionRef<Status(TreeView&, OpenFiles::Amend)> read) {
  if (at.is_past()) return Read(at, [&](TreeView& past) { return read(past, [](Attributes&) {}); });
  return files_->WithAttributes([&](OpenFiles::Amend amend) {
    return ledger_->Read([&](Tree& tree) { return read(tree, amend); });
  });
}

Status Engine::SetAttributes(NodeId node, OpenFile* file, const AttributeChanges& changes) {
  const auto commit = [&](const AttributeChanges& rest) {
    return Write(
        0, [&](Transaction& transaction) { return ChangeAttributes(transaction, node, rest); });
  };
  return file != nullptr ? file->SetAttributes(changes, commit) : commit(changes);
}

Status Engine::Report(NodeId node, const Status& status) {
  if (status.ok() || (FailureOf(status) != Failure::kDamage && SystemErrorOf(status) != EIO)) {
    return status;
  }
  const auto path = ledger_->Read([&](Tree& tree) { return PathOf(tree, node); });
  Status named = Annotate(status, path.value_or("file " + node.Hex()));
  NoteDamage(std::string(MessageOf(named)));
  return named;
}

void Engine::NoteDamage(const std::string& message) {
  const MutexLock lock(damage_mutex_);
  if (damage_.contains(message)) return;
  if (damage_.size() < kMaxDamageReports) damage_.insert(message);
  LogWarning(message);
}

Status Engine::Sync() {
  CFS_RETURN_IF_ERROR(space_.WithReserve([&] { return files_->SaveClosed(); }));
  return ledger_->Sync();
}

StatusOr<bool> Engine::Maintain() {
  // A sync comes first and then once a period, as saving many or large files takes longer.
  Status status = ledger_->Sync();
  int64_t synced_at = clock().MonotonicNanos();
  for (const auto& file : files_->Overdue()) {
    status.Update(files_->Save(file));
    if (std::chrono::nanoseconds(clock().MonotonicNanos() - synced_at) < kTickPeriod) continue;
    status.Update(ledger_->Sync());
    synced_at = clock().MonotonicNanos();
  }
  if (!options_.use_threads) files_->SaveDueDrafts();
  const StatusOr<bool> has_new_files = is_shared() ? SaveFirstVersions(*files_) : false;
  status.Update(has_new_files.status());
  housekeeper_.NoteActivity();
  synchronizer_->Maintain();
  const bool busy =
      contents_->DropIdlePrefetch() || files_->has_changes() || has_new_files.value_or(false);
  if (!busy) memory_.Trim();
  CFS_RETURN_IF_ERROR(status);
  return busy;
}

StatusOr<VaultStatus> Engine::GetStatus() {
  const pb::Totals totals = ledger_->Read([](Tree& tree) { return tree.totals(); });
  VaultStatus status{
      .vault_id = vault_->vault_id().Hex(),
      .device_name = vault_->device_name(),
      .files = totals.files(),
      .directories = totals.directories(),
      .live_bytes = totals.live_bytes(),
      .stored_bytes = totals.stored_bytes() + units_->shared().pending_bytes(),
      .versions = totals.versions(),
      .conflicts = totals.conflicts(),
      .write_failure = std::string(MessageOf(catalog_->failure())),
  };
  status.cas_counters = packs_->counters();
  CFS_ASSIGN_OR_RETURN(status.disk, space_.Space());
  for (const Digest& tip : segments_->Frontier()) status.frontier.push_back(tip.Hex());
  const MutexLock lock(damage_mutex_);
  status.damage.assign(damage_.begin(), damage_.end());
  return status;
}

}  // namespace cipherfs
