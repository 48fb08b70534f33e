#include "vault/sync/pack_transfers.h"

#include <cerrno>
#include <chrono>
#include <utility>

#include "storage/cas/cas.h"
#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/sync/store_layout.h"
#include "vault/sync/sync.h"
#include "vault/tree/packs.h"

namespace cipherfs {
namespace {

// A read fetches this much anyway.
constexpr uint64_t kMaxUndigestedBytes = 2 * kPackBlockBytes;
// Against kMaxBytesInFlight, so that it also bounds the number of small packs.
constexpr uint64_t kMinBytesCounted = 4 * kMiB;

}  // namespace

PackTransfers::PackTransfers(Engine& engine, Traffic& traffic)
    : engine_(engine), inventory_(engine.inventory()), traffic_(traffic) {}

StatusOr<bool> PackTransfers::LacksDigests(const Pack& pack) const {
  if (pack.bytes <= kMaxUndigestedBytes || pack.holds_pages || !engine_.is_writer()) return false;
  CFS_ASSIGN_OR_RETURN(const std::string known, engine_.ledger().Read([&](Tree& tree) {
    return BlockDigestsOf(tree, pack.id);
  }));
  return known.empty();
}

Status PackTransfers::RecordDigests(const Pack& pack, std::string_view bytes) {
  CFS_ASSIGN_OR_RETURN(const bool lacks, LacksDigests(pack));
  if (!lacks) return Ok();
  const std::string digests = DigestBlocks(bytes);
  CFS_RETURN_IF_ERROR(engine_.Record([&](pb::Record& record) {
    record.mutable_blocks()->set_pack(std::string(pack.id.view()));
    record.mutable_blocks()->set_digests(digests);
  }));
  ++traffic_.digested_packs;
  return Ok();
}

Status PackTransfers::DigestBlocksOf(const Pack& pack) {
  CFS_ASSIGN_OR_RETURN(const bool lacks, LacksDigests(pack));
  if (!lacks) return Ok();
  const Buffer buffer = engine_.contents().memory().TakeRegardless(pack.bytes);
  const MutableBytes bytes(buffer.data(), pack.bytes);
  CFS_RETURN_IF_ERROR(engine_.packs().GetInto({.digest = pack.id}, bytes));
  return RecordDigests(pack, View(bytes));
}

StatusOr<bool> PackTransfers::Send(const Pack& pack, Store& store, Holdings& holdings,
                                   const StoreCall& call) {
  const Buffer buffer = engine_.contents().memory().TakeRegardless(pack.bytes);
  const MutableBytes bytes(buffer.data(), pack.bytes);
  if (Status read = engine_.packs().GetInto({.digest = pack.id}, bytes); !read.ok()) {
    const int error = SystemErrorOf(read).value_or(0);
    if (error != ENOENT && error != EIO && FailureOf(read) != Failure::kDamage) return read;
    CFS_ASSIGN_OR_RETURN(const auto now, inventory_.Find(pack.id));
    if (error == ENOENT && (!now || !now->is_held)) return true;
    engine_.NoteDamage("pack " + pack.id.Hex() + " is damaged, so it was not published");
    inventory_.SetHeld(pack.id, false);
    return false;
  }
  CFS_RETURN_IF_ERROR(RecordDigests(pack, View(bytes)));
  // A pack in a store is never sent again, and is kept only for its Locator's sake.
  CFS_RETURN_IF_ERROR(engine_.ledger().Sync());
  CFS_RETURN_IF_ERROR(store.Put(PackKey(pack.id), View(bytes), pack.id, call));
  holdings.SetArchived(pack.id, false);
  holdings.Add(pack.id, pack.bytes);
  traffic_.sent_bytes += pack.bytes;
  return true;
}

StatusOr<bool> PackTransfers::Fetch(const Pack& pack, Store& store, Holdings& holdings,
                                    const StoreCall& call) {
  {
    const MutexLock lock(mutex_);
    while (!fetching_.insert(pack.id).second) transfer_ended_.Wait(mutex_);
  }
  StatusOr<bool> is_held = Download(pack, store, holdings, call);
  const MutexLock lock(mutex_);
  fetching_.erase(pack.id);
  transfer_ended_.NotifyAll();
  return is_held;
}

StatusOr<bool> PackTransfers::ReadFrom(Store& store, const PackSummary& pack, MutableBytes out,
                                       Holdings& holdings, const StoreCall& call) {
  const Store::ReadResult size = store.Get(PackKey(pack.id), out, call);
  if (FailureOf(size.status()) != Failure::kDamage) CFS_RETURN_IF_ERROR(size.status());
  if (!size.ok()) engine_.NoteDamage(std::string(MessageOf(size.status())));
  const bool is_right = size.ok() && *size == pack.bytes && Sha256::Of(View(out)) == pack.id;
  if (is_right) {
    holdings.Add(pack.id, pack.bytes);
  } else if (!holdings.IsArchived(pack.id)) {
    // It is then put right, should this device come to hold it.
    holdings.Remove(pack.id, pack.bytes);
    // A listing shows by itself that an object is absent or has the wrong size.
    if (!size.ok() || *size == pack.bytes) {
      holdings.MarkCorrupt(pack.id);
    } else {
      holdings.ForgetCorrupt(pack.id);
    }
  }
  return is_right;
}

StatusOr<bool> PackTransfers::Verify(const Pack& pack, Store& store, Holdings& holdings,
                                     const StoreCall& call) {
  const Buffer buffer = engine_.contents().memory().TakeRegardless(pack.bytes);
  return ReadFrom(store, pack, {buffer.data(), pack.bytes}, holdings, call);
}

StatusOr<bool> PackTransfers::VerifyOrRepair(const Pack& pack, Store& store, Holdings& holdings,
                                             const StoreCall& call) {
  if (holdings.IsArchived(pack.id)) return false;
  CFS_ASSIGN_OR_RETURN(bool is_intact, Verify(pack, store, holdings, call));
  if (!store.keeps_everything()) return false;
  if (is_intact) return true;
  CFS_ASSIGN_OR_RETURN(const bool is_promoted, pack.is_held ? false : PromoteFromCache(pack));
  if ((pack.is_held || is_promoted) && engine_.is_writer()) {
    CFS_RETURN_IF_ERROR(Send(pack, store, holdings, call).status());
    CFS_ASSIGN_OR_RETURN(is_intact, Verify(pack, store, holdings, call));
  }
  return is_intact && store.keeps_everything();
}

StatusOr<bool> PackTransfers::PromoteFromCache(const PackSummary& pack) {
  if (!engine_.cache().Contains(pack.id, 0, pack.bytes)) return false;
  const Buffer buffer = engine_.contents().memory().TakeRegardless(pack.bytes);
  const MutableBytes bytes(buffer.data(), pack.bytes);
  if (!engine_.cache().Read(pack.id, 0, bytes) || Sha256::Of(View(bytes)) != pack.id) return false;
  CFS_RETURN_IF_ERROR(Keep(pack.id, View(bytes)));
  return true;
}

StatusOr<bool> PackTransfers::Download(const Pack& pack, Store& store, Holdings& holdings,
                                       const StoreCall& call) {
  CFS_ASSIGN_OR_RETURN(const auto now, inventory_.Find(pack.id));
  if (!now || now->is_held) return now.has_value();
  if (pack.bytes > Store::kMaxObjectBytes) return false;

  const Buffer buffer = engine_.contents().memory().TakeRegardless(pack.bytes);
  const MutableBytes bytes(buffer.data(), pack.bytes);
  const bool is_cached =
      engine_.cache().Read(pack.id, 0, bytes) && Sha256::Of(View(bytes)) == pack.id;
  CFS_RETURN_IF_ERROR(engine_.AdmitEvicting(pack.bytes));
  if (!is_cached) {
    CFS_ASSIGN_OR_RETURN(const bool is_right, ReadFrom(store, pack, bytes, holdings, call));
    if (!is_right) return false;
    traffic_.fetched_bytes += pack.bytes;
  }
  CFS_RETURN_IF_ERROR(Keep(pack.id, View(bytes)));
  return true;
}

StatusOr<bool> PackTransfers::FetchDropped(const PackSummary& pack, Store& store,
                                           Holdings& holdings, const StoreCall& call) {
  if (pack.bytes > Store::kMaxObjectBytes) return false;
  CFS_RETURN_IF_ERROR(engine_.AdmitOnDisk(pack.bytes));
  const Buffer buffer = engine_.contents().memory().TakeRegardless(pack.bytes);
  const MutableBytes bytes(buffer.data(), pack.bytes);
  CFS_ASSIGN_OR_RETURN(const bool is_intact, ReadFrom(store, pack, bytes, holdings, call));
  if (!is_intact) return false;
  traffic_.fetched_bytes += pack.bytes;
  CFS_RETURN_IF_ERROR(Keep(pack.id, View(bytes)));
  return true;
}

Status PackTransfers::Keep(const Digest& id, std::string_view bytes) {
  CFS_ASSIGN_OR_RETURN(StagedLeaf staged, engine_.packs().Stage({.digest = id}, bytes.size()));
  CFS_RETURN_IF_ERROR(engine_.packs().Publish(std::move(staged), bytes));
  inventory_.SetHeld(id, true);
  engine_.cache().Forget(id);
  return Ok();
}

StatusOr<size_t> PackTransfers::ForEach(std::span<const Pack> packs, WorkerPool& workers,
                                        absl::FunctionRef<Status(const Pack&)> transfer,
                                        absl::FunctionRef<StatusOr<bool>()> goes_on) {
  constexpr std::chrono::milliseconds kAskInterval{100};
  // These two are under mutex_.
  Status failure;
  size_t running = 0;

  size_t begun = 0;
  for (bool begins_more = true;;) {
    const StatusOr<bool> answer = goes_on();
    const Pack* next = nullptr;
    uint64_t counted = 0;
    {
      const MutexLock lock(mutex_);
      failure.Update(answer.status());
      begins_more = begins_more && failure.ok() && begun < packs.size() && (begun == 0 || *answer);
      if (!begins_more && running == 0) break;
      if (begins_more) counted = std::max<uint64_t>(packs[begun].bytes, kMinBytesCounted);
      // Each store may always have one, so that a slow one cannot starve the rest.
      if (!begins_more || (running > 0 && bytes_in_flight_ + counted > kMaxBytesInFlight)) {
        transfer_ended_.WaitUntil(mutex_, std::chrono::steady_clock::now() + kAskInterval);
        continue;
      }
      bytes_in_flight_ += counted;
      ++running;
      next = &packs[begun++];
    }
    workers.Submit([&, next, counted] {
      const Status status = transfer(*next);
      const MutexLock lock(mutex_);
      failure.Update(status);
      bytes_in_flight_ -= counted;
      --running;
      transfer_ended_.NotifyAll();
    });
  }
  CFS_RETURN_IF_ERROR(failure);
  return begun;
}

}  // namespace cipherfs
