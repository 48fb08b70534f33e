#include "vault/sync/store_link.h"

#include <algorithm>
#include <utility>

#include "storage/base/log.h"
#include "storage/base/thread.h"
#include "vault/engine.h"
#include "vault/partial/eviction.h"
#include "vault/sync/content_risks.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int64_t kSecond = Timestamp::kNanosPerSecond;
constexpr int64_t kBriefRoundNanos = 2 * kSecond;
constexpr int64_t kSurveyNanos = 86'400 * kSecond;
constexpr int64_t kMaxRetryNanos = 3600 * kSecond;

// The time between rounds: the least, and what it grows to while nothing happens or all fails.
struct Pace {
  milliseconds busy;
  milliseconds idle;
  milliseconds failing;
};
constexpr Pace kDirectoryPace{seconds(1), seconds(2), seconds(4)};
constexpr Pace kS3Pace{seconds(5), seconds(60), seconds(300)};  // Each request costs money.
constexpr Pace kPeerPace{seconds(1), seconds(2), seconds(15)};

Pace PaceOf(const StoreUrl& url) {
  if (url.kind == StoreUrl::Kind::kS3) return kS3Pace;
  return url.kind == StoreUrl::Kind::kPeer ? kPeerPace : kDirectoryPace;
}

}  // namespace

StoreLink::StoreLink(const Parts& parts, StoreUrl url)
    : parts_(parts),
      url_(std::move(url)),
      published_mark_(parts.engine.directory().settings(), url_),
      corrupt_objects_(parts.engine.directory().directory(), url_, holdings_),
      publisher_(parts.engine, parts.transfers, parts.traffic, published_mark_),
      workers_(parts.engine.worker_threads() > 0 ? kTransferThreads : 0) {}

std::shared_ptr<Store> StoreLink::store() {
  const MutexLock lock(mutex_);
  if (!store_) store_ = parts_.opener.Open(url_);
  return store_;
}

void StoreLink::Reconnect() {
  const MutexLock lock(mutex_);
  store_.reset();
}

std::string StoreLink::problem() const {
  const MutexLock lock(mutex_);
  return problem_;
}

std::vector<Digest> StoreLink::strays() const {
  const MutexLock lock(mutex_);
  return strays_;
}

bool StoreLink::Keeps(const Pack& pack) const {
  return is_surveyed_ && keeps_everything_ && holdings_.HasCopy(pack.id, pack.bytes);
}

bool StoreLink::Awaits(const Pack& pack) const {
  // A store that is away will learn that the pack's forerunners are dropped.
  const bool must_have_it = pack.is_repacked && url_.kind != StoreUrl::Kind::kPeer;
  return keeps_everything_ && !holdings_.Contains(pack.id, pack.bytes) &&
         (must_have_it || problem().empty());
}

StatusOr<bool> StoreLink::Fetch(const Pack& pack) {
  return parts_.transfers.Fetch(pack, *store(), holdings_, {.stop = stop_.get_token()});
}

StatusOr<bool> StoreLink::FetchDropped(const PackSummary& pack) {
  return parts_.transfers.FetchDropped(pack, *store(), holdings_,
                                       {stop_.get_token(), &parts_.limiter});
}

StatusOr<bool> StoreLink::SendNow(std::span<const Pack> packs) {
  if (is_unreachable_) return false;
  const std::shared_ptr<Store> opened = store();
  const StoreCall call{stop_.get_token(), &parts_.limiter};
  CFS_RETURN_IF_ERROR(CheckLabel(*opened, parts_.engine.directory().vault_id(), call));
  if (!opened->keeps_everything()) return false;
  for (const Pack& pack : packs) {
    if (holdings_.Contains(pack.id, pack.bytes)) continue;
    CFS_RETURN_IF_ERROR(parts_.transfers.Send(pack, *opened, holdings_, call).status());
  }
  return true;
}

PackEvictor StoreLink::MakeEvictor(Store& store, const StoreCall& call) {
  Engine& engine = parts_.engine;
  return {{engine.inventory(), parts_.transfers, engine.packs(), engine.cache()},
          store,
          holdings_,
          call};
}

StatusOr<size_t> StoreLink::DeleteVerifiedPacks(std::span<const Pack> packs) {
  const std::shared_ptr<Store> opened = store();
  PackEvictor evictor = MakeEvictor(*opened, {stop_.get_token(), &parts_.limiter});
  size_t deleted_count = 0;
  for (const Pack& pack : packs) {
    CFS_ASSIGN_OR_RETURN(const bool is_deleted, evictor.DeleteIfVerified(pack));
    if (is_deleted) ++deleted_count;
  }
  return deleted_count;
}

StatusOr<bool> StoreLink::VerifyCopy(const Pack& pack) {
  const std::shared_ptr<Store> opened = store();
  const StoreCall call{stop_.get_token(), &parts_.limiter};
  // A repair must not write to another vault's store.
  if (!is_surveyed_)
    CFS_RETURN_IF_ERROR(CheckLabel(*opened, parts_.engine.directory().vault_id(), call));
  StatusOr<bool> is_intact = parts_.transfers.VerifyOrRepair(pack, *opened, holdings_, call);
  corrupt_objects_.Save().IgnoreError();  // The next round tries again.
  return is_intact;
}

void StoreLink::NoteBadCopy(const Pack& pack, bool is_corrupt) {
  holdings_.Remove(pack.id, pack.bytes);
  if (!is_corrupt) return;
  holdings_.MarkCorrupt(pack.id);
  corrupt_objects_.Save().IgnoreError();
}

Status StoreLink::RunToEnd(const SyncOptions& options) {
  ++waiting_commands_;
  const MutexLock lock(round_mutex_);
  --waiting_commands_;
  const auto run = [&]() CFS_REQUIRES(round_mutex_) {
    Reconnect();
    return Run({.options = options, .surveys = true, .retries = true}).status();
  };
  Status status = parts_.opener.TryCredentials(url_, options.credentials, run);
  if (!status.ok()) Reconnect();
  NoteActivity();
  return status;
}

StatusOr<bool> StoreLink::RunBriefly() {
  const MutexLock lock(round_mutex_);
  const int64_t now = parts_.engine.clock().MonotonicNanos();
  // What was not to be had is asked for again, ever less often.
  const bool retries = now - retried_at_ >= std::min((now - news_at_) / 4, kMaxRetryNanos);
  // Only a listing shows that another device has sent an object that every store lacked.
  const bool has_missing_objects =
      parts_.risks.has_packs_in_no_store() || parts_.risks.has_records_in_no_store();
  if (!has_missing_objects) relist_interval_ = kMinRelistNanos;
  const bool relists = has_missing_objects && now - surveyed_at_ > relist_interval_;
  if (relists) relist_interval_ = std::min(4 * relist_interval_, kSurveyNanos);
  return Run({.surveys = relists || now - surveyed_at_ > kSurveyNanos,
              .retries = retries,
              .ends_at = now + kBriefRoundNanos});
}

StatusOr<bool> StoreLink::Run(Round round) {
  if (is_stopped()) return absl::CancelledError("syncing with " + url_.ToText() + " has stopped");
  const std::stop_callback pass_on(stop_.get_token(), [&] { round.cancel.request_stop(); });
  const std::shared_ptr<Store> opened = store();
  Remote remote{
      *opened, {round.cancel.get_token(), &parts_.limiter}, holdings_, heads_, void_objects_};
  round.moved_before = moved_bytes();
  StatusOr<bool> more = Exchange(round, remote);
  corrupt_objects_.Save().IgnoreError();  // The disk may be read-only or full.
  parts_.round_ended();
  if (round.cancel.stop_requested()) return more;

  const std::string problem(MessageOf(more.status()));
  const MutexLock lock(mutex_);
  if (round.ends_at && !problem.empty() && problem != problem_) LogWarning(problem);
  problem_ = problem;
  is_unreachable_ = FailureOf(more.status()) == Failure::kUnreachable;
  if (is_unreachable_ && url_.kind == StoreUrl::Kind::kS3) {
    store_.reset();  // The credentials file may have been put right by the next round.
  }
  return more;
}

Status StoreLink::StartInBackground() {
  StatusOr<std::jthread> thread = StartThread([this] { Work(); });
  const MutexLock lock(mutex_);
  if (!thread.ok()) problem_ = MessageOf(thread.status());
  CFS_ASSIGN_OR_RETURN(thread_, std::move(thread));
  return Ok();
}

void StoreLink::NoteActivity() {
  const MutexLock lock(mutex_);
  is_active_ = true;
  woken_.NotifyAll();
}

void StoreLink::Stop() {
  stop_.request_stop();
  NoteActivity();
  if (thread_.joinable()) thread_.join();
  const MutexLock wait_for_command(round_mutex_);
}

void StoreLink::Work() {
  const Pace pace = PaceOf(url_);
  for (milliseconds pause = pace.busy; !stop_.stop_requested();) {
    const uint64_t segments = parts_.traffic.fetched_segments;
    const StatusOr<bool> more = RunBriefly();
    if (more.ok() && *more && waiting_commands_ == 0) continue;
    pause = segments != parts_.traffic.fetched_segments
                ? pace.busy
                : std::min(pause * 5 / 4, more.ok() ? pace.idle : pace.failing);

    const auto start = std::chrono::steady_clock::now();
    const MutexLock lock(mutex_);
    do {
      if (std::exchange(is_active_, false) && problem_.empty()) pause = pace.busy;
    } while (!stop_.stop_requested() && woken_.WaitUntil(mutex_, start + pause));
  }
}

}  // namespace cipherfs
