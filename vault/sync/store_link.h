#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "storage/stores/bandwidth_limiter.h"
#include "vault/sync/corrupt_object_file.h"
#include "vault/sync/deletion_approvals.h"
#include "vault/sync/index_fetcher.h"
#include "vault/sync/publisher.h"
#include "vault/sync/store_opener.h"
#include "vault/sync/sync.h"

namespace cipherfs {

class ContentRisks;
class PackEvictor;

// A vault's dealings with one store: when to do what, and what has been learnt of it. Thread-safe.
class StoreLink {
 public:
  using Pack = PackInventory::Pack;

  // What all links share.
  struct Parts {
    Engine& engine;
    PackTransfers& transfers;
    SegmentIntake& intake;
    Traffic& traffic;
    BandwidthLimiter& limiter;
    StoreOpener& opener;
    const DeletionApprovals& approvals;
    const ContentRisks& risks;
    // Whether any link is still to send it.
    std::function<bool(const Pack&)> is_awaited;
    std::function<void()> round_ended;
  };

  StoreLink(const Parts& parts, StoreUrl url);
  ~StoreLink() { Stop(); }

  // Surveys the store and does all that there is to do.
  Status RunToEnd(const SyncOptions& options) CFS_EXCLUDES(round_mutex_);
  // A short round, as the background makes them. Returns whether more is waiting.
  StatusOr<bool> RunBriefly() CFS_EXCLUDES(round_mutex_);
  // These five wait for no round. The first two return whether the pack is held now.
  StatusOr<bool> Fetch(const Pack& pack);
  StatusOr<bool> FetchDropped(const PackSummary& pack);
  // False if the store is out of reach, or does not keep packs.
  StatusOr<bool> SendNow(std::span<const Pack> packs);
  // PackEvictor::DeleteIfVerified, for this store. Returns how many it deleted.
  StatusOr<size_t> DeleteVerifiedPacks(std::span<const Pack> packs);
  // PackTransfers::VerifyOrRepair, for this store.
  StatusOr<bool> VerifyCopy(const Pack& pack);

  // For a read that found the store's copy of `pack` absent or corrupt.
  void NoteBadCopy(const Pack& pack, bool is_corrupt);

  // Starts the thread that runs rounds. A failure is also kept as problem().
  Status StartInBackground() CFS_EXCLUDES(mutex_);
  void NoteActivity() CFS_EXCLUDES(mutex_);
  // Cancels the current round and waits for it; later ones fail. Calls must not overlap.
  void Stop() CFS_EXCLUDES(round_mutex_);
  bool is_stopped() const { return stop_.stop_requested(); }
  // Has the store opened anew, with the credentials of now.
  void Reconnect() CFS_EXCLUDES(mutex_);
  // Has the next round list everything.
  void Resurvey() { must_survey_ = true; }

  const StoreUrl& url() const { return url_; }
  std::shared_ptr<Store> store() CFS_EXCLUDES(mutex_);
  std::string problem() const CFS_EXCLUDES(mutex_);
  PublishedMark& published_mark() { return published_mark_; }
  uint64_t awaited_segments() const { return awaited_segments_; }
  // Records up to this time were published, and every segment was fetched afterwards.
  uint64_t synced_time() const { return synced_time_; }
  uint64_t survey_count() const { return survey_count_; }
  // Whether holdings() is from a complete listing, or the store was found empty.
  bool is_listed() const { return is_surveyed_ || is_emptied_; }
  // For a reader: whether the store lacked a user's change at the last survey, if there was one.
  std::optional<bool> LacksRecords() const {
    return is_surveyed_ ? std::optional(lacks_records_.load()) : std::nullopt;
  }
  bool keeps_everything() const { return keeps_everything_; }
  const Holdings& holdings() const { return holdings_; }
  // Whether it is known to have the pack, and to keep what it has.
  bool Keeps(const Pack& pack) const;
  // Whether this device is to hold on to the pack until the store has it.
  bool Awaits(const Pack& pack) const;
  // The packs that no record named at the last survey.
  std::vector<Digest> strays() const CFS_EXCLUDES(mutex_);

 private:
  static constexpr int64_t kMinRelistNanos = 60'000'000'000;

  struct Round {
    SyncOptions options = {};
    bool surveys = false;
    bool retries = false;
    std::optional<int64_t> ends_at = {};  // It begins no transfer after this.

    // The rest changes as it runs.
    std::stop_source cancel = {};
    uint64_t moved_before = 0;
    uint64_t total_bytes = 0;
  };
  // What calls for a survey when it changes.
  struct Circumstances {
    uint64_t drops = 0;
    Digest roster;

    friend bool operator==(const Circumstances&, const Circumstances&) = default;
  };

  StatusOr<bool> Run(Round round) CFS_REQUIRES(round_mutex_);
  StatusOr<bool> Exchange(Round& round, Remote& remote) CFS_REQUIRES(round_mutex_);
  // Polls or surveys. Returns whether there is news.
  StatusOr<bool> Learn(Round& round, Remote& remote, IndexFetcher& fetcher)
      CFS_REQUIRES(round_mutex_);
  Status Survey(Round& round, Remote& remote, IndexFetcher& fetcher) CFS_REQUIRES(round_mutex_);
  // Reads back the packs that were found corrupt, since another device may have replaced them.
  Status VerifyCorruptPacks(Round& round, Remote& remote) CFS_REQUIRES(round_mutex_);
  Status PlanFetching(const Round& round, bool has_news) CFS_REQUIRES(round_mutex_);
  Status Publish(Round& round, Remote& remote) CFS_REQUIRES(round_mutex_);
  // For a store that denies writes: whether the round must fail for that.
  StatusOr<bool> HasChangesToPublish(const Round& round) CFS_REQUIRES(round_mutex_);
  Status FetchPacks(Round& round, Remote& remote) CFS_REQUIRES(round_mutex_);
  // Makes held the packs that the cache has whole and the store lacks, or with `all` every such
  // pack.
  Status PromoteCachedPacks(bool all);
  Status SweepDropped(Round& round, Remote& remote) CFS_REQUIRES(round_mutex_);
  StatusOr<bool> HasReplacements(const std::vector<DeletionApprovals::Replacement>& replacements,
                                 Remote& remote, std::set<Digest>& verified);
  // Returns whether it ran out of time.
  StatusOr<bool> EvictPublished(Round& round, Remote& remote) CFS_REQUIRES(round_mutex_);
  PackEvictor MakeEvictor(Store& store, const StoreCall& call);

  uint64_t moved_bytes() const { return parts_.traffic.sent_bytes + parts_.traffic.fetched_bytes; }
  // A failure ends the round.
  Status CheckIn(Round& round) const;
  StatusOr<bool> GoesOn(Round& round) const;
  void Work();

  const Parts parts_;
  const StoreUrl url_;
  PublishedMark published_mark_;
  std::stop_source stop_;
  Holdings holdings_;
  CorruptObjectFile corrupt_objects_;
  std::atomic<bool> lacks_records_ = false;
  std::atomic<bool> is_surveyed_ = false;
  std::atomic<bool> is_emptied_ = false;
  std::atomic<uint64_t> synced_time_ = 0;
  std::atomic<uint64_t> survey_count_ = 0;
  std::atomic<bool> must_survey_ = false;
  std::atomic<bool> is_unreachable_ = false;
  std::atomic<bool> keeps_everything_ = true;
  std::atomic<uint64_t> awaited_segments_ = 0;
  std::atomic<int> waiting_commands_ = 0;

  Mutex round_mutex_;
  Publisher publisher_ CFS_GUARDED_BY(round_mutex_);
  std::map<std::string, Remote::SeenHead> heads_ CFS_GUARDED_BY(round_mutex_);
  std::set<Digest> void_objects_ CFS_GUARDED_BY(round_mutex_);
  Circumstances surveyed_in_ CFS_GUARDED_BY(round_mutex_);
  std::vector<Pack> to_fetch_ CFS_GUARDED_BY(round_mutex_);
  std::vector<Digest> to_remove_ CFS_GUARDED_BY(round_mutex_);
  bool lacks_packs_ CFS_GUARDED_BY(round_mutex_) = false;
  uint64_t segments_seen_ CFS_GUARDED_BY(round_mutex_) = 0;
  uint64_t wishes_seen_ CFS_GUARDED_BY(round_mutex_) = 0;
  // Changes whenever there may be more to evict.
  std::optional<uint64_t> evicted_at_ CFS_GUARDED_BY(round_mutex_);
  // On the monotonic clock.
  int64_t surveyed_at_ CFS_GUARDED_BY(round_mutex_) = 0;
  int64_t retried_at_ CFS_GUARDED_BY(round_mutex_) = 0;
  int64_t relist_interval_ CFS_GUARDED_BY(round_mutex_) = kMinRelistNanos;
  int64_t news_at_ CFS_GUARDED_BY(round_mutex_) = 0;
  WorkerPool workers_;

  mutable Mutex mutex_;
  CondVar woken_;
  std::shared_ptr<Store> store_ CFS_GUARDED_BY(mutex_);
  std::string problem_ CFS_GUARDED_BY(mutex_);
  std::vector<Digest> strays_ CFS_GUARDED_BY(mutex_);
  bool is_active_ CFS_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace cipherfs
