#include "vault/sync/synchronizer.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "storage/base/log.h"
#include "storage/base/long_wait.h"
#include "storage/stores/peer_server.h"
#include "storage/stores/write_errors.h"
#include "vault/engine.h"
#include "vault/members/joining.h"
#include "vault/members/membership.h"
#include "vault/partial/keeper.h"
#include "vault/settings/settings.h"
#include "vault/sync/served_store.h"
#include "vault/sync/store_layout.h"
#include "vault/sync/urgent_eviction.h"

namespace cipherfs {
namespace {

std::string SettingOrEmpty(const Engine& engine, std::string_view name) {
  return engine.directory().settings().Get(name).value_or(std::nullopt).value_or("");
}

uint64_t RateOf(const Engine& engine) {
  uint64_t rate = 0;
  return absl::SimpleAtoi(SettingOrEmpty(engine, kBandwidthSetting), &rate)
             ? rate
             : BandwidthLimiter::kUnlimited;
}

Status NoStoreError() {
  return Fail(
      Failure::kOther,
      "this device has no store to sync with; run 'cipherfs store add' or 'cipherfs peer add'");
}

// Later passes of the same sync neither resend nor audit.
void DropOneTimeWork(SyncOptions& options) {
  options.resends = false;
  options.report_damage = nullptr;
}

}  // namespace

std::string StoresAsSetting(std::span<const StoreUrl> stores) {
  std::string lines;
  for (const StoreUrl& store : stores) lines.append(store.ToText()).push_back('\n');
  return lines;
}

Synchronizer::Synchronizer(Engine& engine)
    : engine_(engine),
      transfers_(engine, traffic_),
      intake_(engine, traffic_),
      copies_([this] { return links(); }),
      risks_(engine.directory().settings()),
      upkeep_({engine, transfers_, intake_, copies_, approvals_, risks_},
              [this] {
                Resurvey();
                NoteActivity();
              }),
      opener_(engine),
      range_reader_(
          engine,
          [this] {
            return links() | std::views::transform(&StoreLink::store) |
                   std::ranges::to<RangeReader::Stores>();
          },
          std::bind_front(&Synchronizer::NoteBadCopy, this)),
      served_heads_(engine) {
  const std::string stores = SettingOrEmpty(engine_, kStoresSetting);
  for (const absl::string_view line : absl::StrSplit(stores, '\n', absl::SkipEmpty())) {
    const StatusOr<StoreUrl> url = StoreUrl::FromText(std::string(line));
    if (!url.ok()) {
      LogWarning(MessageOf(url.status()));
    } else if (!std::ranges::contains(links_, *url, &StoreLink::url)) {
      links_.push_back(NewLink(*url));
    }
  }
  has_stores_ = !links_.empty();
  limiter_.SetRate(RateOf(engine_));
}

Synchronizer::~Synchronizer() { Stop(); }

void Synchronizer::ReadSettings() {
  limiter_.SetRate(RateOf(engine_));
  engine_.keeper().ReadSettings();
  NoteActivity();
}

Synchronizer::Links Synchronizer::links() {
  const MutexLock lock(mutex_);
  return links_;
}

std::shared_ptr<StoreLink> Synchronizer::NewLink(const StoreUrl& url) {
  return std::make_shared<StoreLink>(
      StoreLink::Parts{engine_, transfers_, intake_, traffic_, limiter_, opener_, approvals_,
                       risks_,
                       [this](const PackInventory::Pack& pack) {
                         return std::ranges::any_of(
                             links(), [&](const auto& link) { return link->Awaits(pack); });
                       },
                       [this] { EndRound(); }},
      url);
}

void Synchronizer::UpdateRisks() {
  // The packs are updated in memory even if they cannot be saved, and the next round tries again.
  risks_.UpdatePacksInNoStore(copies_, engine_.inventory(), engine_.is_writer()).IgnoreError();
  // A writer's published mark tells the same.
  if (const auto lacks = engine_.is_writer() ? false : copies_.LacksRecords())
    risks_.SetHasRecordsInNoStore(*lacks).IgnoreError();
}

void Synchronizer::NoteBadCopy(const Store& store, const Digest& pack, bool is_corrupt) {
  const auto recorded = engine_.inventory().Find(pack).value_or(std::nullopt);
  if (!recorded) return;
  for (const auto& link : links()) {
    if (link->store()->name() == store.name()) link->NoteBadCopy(*recorded, is_corrupt);
  }
  UpdateRisks();
}

void Synchronizer::EndRound() {
  UpdateRisks();
  if (upkeep_.is_due() || upkeep_.is_deferred()) upkeeper_.Arm();
}

std::unique_ptr<Store> Synchronizer::ServePeer(const VerifyingKey& client) {
  return std::make_unique<ServedStore>(
      ServedStore::Parts{engine_, transfers_, intake_, served_heads_, [this] { NoteActivity(); }},
      client);
}

Status Synchronizer::Listen(const std::string& address) {
  CFS_ASSIGN_OR_RETURN(Socket listener, Socket::Listen(address));
  CFS_RETURN_IF_ERROR(engine_.directory().settings().Set(kSharedSetting, "yes"));
  server_ = std::make_unique<PeerServer>(
      std::move(listener), PeerIdentityOf(engine_, PeerEnd::kServer),
      [this](const VerifyingKey& client) { return ServePeer(client); }, engine_.contents().memory(),
      PeerServer::Limits());
  CFS_RETURN_IF_ERROR(server_->Start());
  listens_ = true;
  return Ok();
}

Status Synchronizer::StartInBackground() {
  const MutexLock lock(mutex_);
  in_background_ = true;
  if (engine_.worker_threads() == 0) return Ok();
  for (const auto& link : links_) CFS_RETURN_IF_ERROR(link->StartInBackground());
  upkeeper_.Arm();
  return upkeeper_.Start(std::chrono::milliseconds(200), [this] { return DoUpkeep(); });
}

void Synchronizer::NoteActivity() {
  for (const auto& link : links()) link->NoteActivity();
  if (engine_.is_shared()) upkeeper_.Arm();
}

void Synchronizer::Resurvey() {
  for (const auto& link : links()) link->Resurvey();
}

void Synchronizer::Maintain() {
  NoteActivity();
  if (!engine_.options().syncs || engine_.worker_threads() > 0) return;
  for (const auto& link : links()) link->RunBriefly().IgnoreError();  // The link remembers it.
  DoUpkeep();
}

bool Synchronizer::DoUpkeep() {
  if (!engine_.is_shared()) return false;
  const ProgressSink unless_stopping = [this](uint64_t, uint64_t) {
    return stopping_ ? absl::CancelledError() : Ok();
  };
  if (upkeep_.is_due()) {
    const Status status = upkeep_.Run(Upkeep::Trigger::kBackground, unless_stopping);
    if (!status.ok() && !stopping_) LogWarning(MessageOf(status));
  }
  // Otherwise sending them does this.
  const bool only_serves =
      listens_ && std::ranges::all_of(Stores(), [](const StoreState& store) {
        return store.url.kind == StoreUrl::Kind::kPeer || !store.problem.empty();
      });
  return (only_serves && upkeep_.DigestSomePacks()) || upkeep_.is_deferred();
}

void Synchronizer::Stop() {
  stopping_ = true;
  engine_.keeper().Stop();
  range_reader_.Stop();
  server_.reset();
  {
    const MutexLock lock(store_list_mutex_);
    for (const auto& link : links()) link->Stop();
  }
  upkeeper_.Stop();
}

StatusOr<SyncSummary> Synchronizer::Run(const SyncOptions& options) {
  if (!has_stores_) return NoStoreError();
  engine_.inventory().Forget();
  const SyncSummary before{traffic_.sent_bytes, traffic_.fetched_bytes, traffic_.fetched_segments};
  const Status saved = engine_.files().SaveAllWrites();
  CFS_RETURN_IF_ERROR(RunUntilSettled(options));
  CFS_RETURN_IF_ERROR(saved);
  if (options.scope != SyncScope::kPublishing) {
    CFS_RETURN_IF_ERROR(RequireComplete(options.scope == SyncScope::kEverything));
  }
  return SyncSummary{traffic_.sent_bytes - before.sent_bytes,
                     traffic_.fetched_bytes - before.fetched_bytes,
                     traffic_.fetched_segments - before.fetched_segments};
}

Status Synchronizer::RunUntilSettled(SyncOptions options) {
  // Publishing and confirming a registration or a condemnation take two turns each; then come an
  // answer, a verdict, a deletion, and what that leaves to rescue.
  constexpr int kMaxTurns = 8;
  const bool runs_upkeep = options.runs_upkeep || options.scope != SyncScope::kPublishing;
  for (int turn = 1;; ++turn) {
    const uint64_t eventful_runs = upkeep_.eventful_runs();
    Status status = RunEveryLink(options);
    if (!runs_upkeep || turn == kMaxTurns || absl::IsCancelled(status)) return status;
    status.Update(upkeep_.Run(Upkeep::Trigger::kCommand,
                              [&](uint64_t, uint64_t) { return options.progress(0, 0); }));
    // A corrupt pack that cannot be sent, or a full store, must not keep gc from removing packs.
    const bool can_continue =
        status.ok() || FailureOf(status) == Failure::kDamage || IsStoreFull(status);
    if (!can_continue || eventful_runs == upkeep_.eventful_runs()) return status;
    DropOneTimeWork(options);
  }
}

Status Synchronizer::RunEveryLink(SyncOptions options) {
  Status status;
  Links reached = links();
  uint64_t fetched = 0;
  // What a later store brought is still to be given to an earlier one.
  do {
    fetched = traffic_.fetched_bytes;
    for (auto& link : std::exchange(reached, {})) {
      const Status ran = RunLink(link, options);
      if (link && ran.ok()) reached.push_back(link);
      status.Update(ran);
    }
    DropOneTimeWork(options);
  } while (reached.size() > 1 && fetched != traffic_.fetched_bytes);
  return status.ok() && reached.empty() ? NoStoreError() : status;
}

Status Synchronizer::RunLink(std::shared_ptr<StoreLink>& link, const SyncOptions& options) {
  while (true) {
    Status status = link->RunToEnd(options);
    if (status.ok() || !link->is_stopped() || stopping_) return status;
    const MutexLock lock(store_list_mutex_);
    const Links current = links();
    const auto replacement = std::ranges::find(current, link->url(), &StoreLink::url);
    link = replacement == current.end() ? nullptr : *replacement;
    if (!link) return Ok();
  }
}

Status Synchronizer::RequireComplete(bool content_too) {
  CFS_ASSIGN_OR_RETURN(const SyncStatus status, GetStatus());
  const uint64_t units = content_too ? status.missing_units : 0;
  if (status.awaited_segments + units == 0) return Ok();
  return Fail(
      Failure::kOther,
      absl::StrCat(
          "not everything could be fetched: ", status.awaited_segments, " segments and ", units,
          " units are absent or incomplete in the stores. If they are still being "
          "copied, try again later; else run 'cipherfs sync' on a device that has "
          "them, with --resend if that is not enough. Objects in an archive storage class must be "
          "restored first"));
}

Status Synchronizer::SaveStores(const Links& links) {
  std::vector<StoreUrl> urls;
  urls.reserve(links.size());
  for (const auto& link : links) urls.push_back(link->url());
  CFS_RETURN_IF_ERROR(engine_.directory().settings().Update([&](SettingsMap& settings) {
    settings[std::string(kStoresSetting)] = StoresAsSetting(urls);
    settings[std::string(kSharedSetting)] = "yes";
    return Ok();
  }));
  links_ = links;
  has_stores_ = !links_.empty();
  return Ok();
}

Status Synchronizer::AddStore(const StoreUrl& url, const NewCredentials& credentials) {
  const MutexLock lock(store_list_mutex_);
  if (url.kind != StoreUrl::Kind::kPeer)
    CFS_RETURN_IF_ERROR(opener_.TryCredentials(url, credentials, [&] { return Claim(url); }));
  return Link(url);
}

Status Synchronizer::Claim(const StoreUrl& url) {
  const UnlockedVault& directory = engine_.directory();
  const std::unique_ptr<Store> store = opener_.Open(url);
  if (directory.membership()->HasRole(Role::kWriter)) {
    const Status probed =
        ProbeAndLabel(*store, directory.vault_id(), *directory.environment().random);
    if (!IsWriteDenied(probed) || !CheckLabel(*store, directory.vault_id(), {}).ok()) {
      CFS_RETURN_IF_ERROR(probed);
    } else {
      LogWarning("the store " + store->name() + " is read-only, so sync can only fetch from it");
    }
  }
  return CheckLabel(*store, directory.vault_id(), {});
}

std::shared_ptr<StoreLink> Synchronizer::StopLink(const StoreUrl& url) {
  const Links all = links();
  const auto link = std::ranges::find(all, url, &StoreLink::url);
  if (link == all.end()) return nullptr;
  (*link)->Stop();
  return *link;
}

void Synchronizer::ReplaceStopped(const std::shared_ptr<StoreLink>& stopped) {
  const MutexLock lock(mutex_);
  const auto link = std::ranges::find(links_, stopped);
  if (link == links_.end()) return;
  *link = NewLink(stopped->url());
  if (in_background_ && engine_.worker_threads() > 0) (*link)->StartInBackground().IgnoreError();
}

Status Synchronizer::Link(const StoreUrl& url) {
  const std::shared_ptr<StoreLink> stopped = StopLink(url);
  const absl::Cleanup if_it_stays = [&] { ReplaceStopped(stopped); };
  // A collection that is under way may count on there being no store.
  const MutexLock no_collection(engine_.collection_mutex());
  const MutexLock lock(mutex_);
  Links next = links_;
  std::erase_if(next, [&](const auto& link) { return link->url() == url; });
  if (next.size() == Invitation::kMaxStores) {
    return Fail(Failure::kBadInput,
                absl::StrCat("a device has at most ", Invitation::kMaxStores, " stores and peers"));
  }
  next.push_back(NewLink(url));
  CFS_RETURN_IF_ERROR(next.back()->published_mark().Set({}));  // It may have been emptied.
  CFS_RETURN_IF_ERROR(SaveStores(next));
  if (!in_background_ || engine_.worker_threads() == 0) return Ok();
  return Annotate(next.back()->StartInBackground(),
                  url.ToText() + " is added, but syncs only on request until it is added again");
}

Status Synchronizer::RemoveStore(const StoreUrl& url, bool force) {
  // Also over the check, or two removals could each rely on the other's store.
  const MutexLock list_lock(store_list_mutex_);
  if (!force) CFS_RETURN_IF_ERROR(RequireCopiesBeside(url));
  // First, or it could still report that everything is published.
  const std::shared_ptr<StoreLink> removed = StopLink(url);
  if (!removed) {
    return Fail(
        Failure::kOther,
        url.ToText() + " is not one of this device's; 'store list' and 'peer list' show them");
  }
  const absl::Cleanup if_it_stays = [&] { ReplaceStopped(removed); };
  CFS_RETURN_IF_ERROR(removed->published_mark().Set({}));
  const MutexLock lock(mutex_);
  Links next = links_;
  std::erase(next, removed);
  return SaveStores(next);
}

StatusOr<bool> Synchronizer::Refetch(const Digest& pack) {
  PackInventory& inventory = engine_.inventory();
  CFS_ASSIGN_OR_RETURN(const auto wanted, inventory.Find(pack));
  if (!wanted) return false;
  inventory.SetHeld(pack, false);
  if (FetchPack(*wanted)) return true;
  inventory.Forget();  // The damaged copy may still serve other files.
  return false;
}

bool Synchronizer::FetchPack(const PackInventory::Pack& pack) {
  return std::ranges::any_of(links(),
                             [&](const auto& link) { return link->Fetch(pack).value_or(false); });
}

Status Synchronizer::VerifyOrKeepCachedPack(const PackInventory::Pack& pack) {
  const StatusOr<bool> is_intact = copies_.VerifyCopy(pack);
  if (is_intact.value_or(false)) return Ok();
  CFS_RETURN_IF_ERROR(
      Annotate(is_intact.status(), "cached content stays until a store is seen to have it"));
  return transfers_.PromoteFromCache(pack).status();
}

bool Synchronizer::MakeRoom() {
  if (!engine_.keeper().is_partial()) return false;
  bool made_room = false;
  RunLongWait([&] {
    const MutexLock lock(room_mutex_);
    made_room = SendAndEvictOldest(engine_, links()).value_or(false);
    return Ok();
  }).IgnoreError();
  return made_room;
}

}  // namespace cipherfs
