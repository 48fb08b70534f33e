#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/ticker.h"
#include "vault/sync/range_reader.h"
#include "vault/sync/served_heads.h"
#include "vault/sync/store_link.h"
#include "vault/sync/store_opener.h"
#include "vault/sync/upkeep.h"

namespace cipherfs {

class PeerServer;

// Among this device's settings.

inline constexpr std::string_view kBandwidthSetting = "bandwidth_limit";
std::string StoresAsSetting(std::span<const StoreUrl> stores);

// An open vault's stores and peers. sync.h has the contracts. Thread-safe.
class Synchronizer {
 public:
  explicit Synchronizer(Engine& engine);
  ~Synchronizer();

  // Without a thread of its own, it makes its rounds inside Maintain.
  Status StartInBackground() CFS_EXCLUDES(mutex_);
  void Maintain();
  void Stop() CFS_EXCLUDES(mutex_);
  // Serves the other devices, until Stop.
  Status Listen(const std::string& address);
  // After a change of this device's settings.
  void ReadSettings();
  void NoteActivity();
  void Resurvey();

  StatusOr<SyncSummary> Run(const SyncOptions& options);
  StatusOr<SyncStatus> GetStatus();
  std::vector<StoreState> Stores();
  Status AddStore(const StoreUrl& url, const NewCredentials& credentials) CFS_EXCLUDES(mutex_);
  Status RemoveStore(const StoreUrl& url, bool force) CFS_EXCLUDES(mutex_);

  Status RequireCopiesBeside(const StoreUrl& url);

  bool has_stores() const { return has_stores_; }
  AbsentPacks& absent_packs() { return range_reader_; }
  const StoreCopies& copies() const { return copies_; }
  ContentRisks& risks() { return risks_; }
  Upkeep& upkeep() { return upkeep_; }
  // This device, as the store that the peer `client` sees.
  std::unique_ptr<Store> ServePeer(const VerifyingKey& client);
  // Returns whether the pack is held now.
  bool FetchPack(const PackInventory::Pack& pack);
  // For a pack that is cached whole: makes it held, unless a store has an intact copy.
  Status VerifyOrKeepCachedPack(const PackInventory::Pack& pack);
  // Replaces this device's copy of a pack. Returns whether any store had a sound one.
  StatusOr<bool> Refetch(const Digest& pack);
  // Tells whether one of the present stores, or Full peers, has listed a pack. It takes no lock
  // that is held over others.
  std::function<bool(const PackInventory::Pack&)> KeptPacks();
  // Whether a store is known to have had all that this device recorded up to then.
  bool HasPublished(uint64_t record_time);
  // For a Partial device whose disk is full: sends and evicts a few packs, on the caller's thread
  // and with no wait for a round. Returns whether it did.
  bool MakeRoom();

 private:
  using Links = std::vector<std::shared_ptr<StoreLink>>;

  Links links() CFS_EXCLUDES(mutex_);
  std::shared_ptr<StoreLink> NewLink(const StoreUrl& url);
  // Probes and labels a store, or for a reader only checks its label.
  Status Claim(const StoreUrl& url);
  // Null if there is none.
  std::shared_ptr<StoreLink> StopLink(const StoreUrl& url) CFS_EXCLUDES(mutex_);
  // A link stops for good, so one that a failed change has left among the links needs a new one.
  void ReplaceStopped(const std::shared_ptr<StoreLink>& stopped) CFS_EXCLUDES(mutex_);
  Status Link(const StoreUrl& url) CFS_EXCLUDES(mutex_);
  Status SaveStores(const Links& links) CFS_REQUIRES(mutex_);
  Status RunUntilSettled(SyncOptions options);
  Status RunEveryLink(SyncOptions options);
  // StoreLink::RunToEnd, repeated with the replacement if a store command stops `link`. Sets `link`
  // to null if its store was removed.
  Status RunLink(std::shared_ptr<StoreLink>& link, const SyncOptions& options)
      CFS_EXCLUDES(store_list_mutex_);
  void UpdateRisks();
  void NoteBadCopy(const Store& store, const Digest& pack, bool is_corrupt);
  void EndRound();
  // Returns whether more is waiting.
  bool DoUpkeep();
  Status RequireComplete(bool content_too);

  Engine& engine_;
  Traffic traffic_;
  BandwidthLimiter limiter_;

  PackTransfers transfers_;
  SegmentIntake intake_;
  const StoreCopies copies_;
  DeletionApprovals approvals_;
  ContentRisks risks_;
  Upkeep upkeep_;
  StoreOpener opener_;
  // Serializes AddStore, RemoveStore and Stop. Taken before Engine::collection_mutex().
  Mutex store_list_mutex_;
  Mutex room_mutex_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> listens_ = false;
  std::atomic<bool> has_stores_ = false;

  Mutex mutex_;
  Links links_ CFS_GUARDED_BY(mutex_);  // One for each address.
  bool in_background_ CFS_GUARDED_BY(mutex_) = false;

  // These have threads, and so come after what those use.
  RangeReader range_reader_;
  ServedHeads served_heads_;
  std::unique_ptr<PeerServer> server_;
  Ticker upkeeper_;
};

}  // namespace cipherfs
