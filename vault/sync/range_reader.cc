#include "vault/sync/range_reader.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "storage/base/long_wait.h"
#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/sync/store_layout.h"
#include "vault/tree/packs.h"

namespace cipherfs {
namespace {

using std::chrono::seconds;
using std::chrono::steady_clock;

constexpr seconds kPatience{20};
// After that much silence, the next store is asked as well.
constexpr seconds kHeadStart{2};
// The kernel repeats a failed read at once, which must not take the same time again.
constexpr seconds kRestAfterGivingUp{1};
constexpr uint64_t kMaxRangeBytesInFlight = 34 * kMiB;
constexpr size_t kMaxCallers = 128;

Status Silent() { return Fail(Failure::kUnreachable, "no store answers"); }

uint64_t BlockStart(uint64_t offset) { return offset - (offset % kPackBlockBytes); }

}  // namespace

RangeReader::RangeReader(Engine& engine, std::function<Stores()> stores, BadCopyHandler on_bad_copy)
    : engine_(engine),
      dropped_units_(engine.ledger().catalog(), engine.inventory()),
      stores_(std::move(stores)),
      on_bad_copy_(std::move(on_bad_copy)),
      callers_(engine.worker_threads() > 0 ? kMaxCallers : 0) {}

Status RangeReader::Read(const Digest& pack, uint64_t offset, MutableBytes out,
                         IfAbsent if_absent) {
  if (engine_.cache().Read(pack, offset, out)) return Ok();
  if (!is_shared()) return Damage("pack " + pack.Hex() + " is missing");
  const Status status = if_absent == IfAbsent::kFail
                            ? Fail(Failure::kUnreachable, "it was not asked for")
                            : RunLongWait([&] { return Fetch(pack, offset, out); });
  return status.ok() ? status : Annotate(status, "pack " + pack.Hex() + " is not on this device");
}

bool RangeReader::is_shared() const { return engine_.has_stores() || engine_.is_shared(); }

void RangeReader::Distrust(const Digest& pack, uint64_t offset, size_t size) {
  engine_.cache().Forget(pack, offset, size);
}

Status RangeReader::Fetch(const Digest& pack, uint64_t offset, MutableBytes out) {
  CFS_ASSIGN_OR_RETURN(const auto recorded, engine_.inventory().Find(pack));
  if (!recorded)
    return Fail(Failure::kUnreachable, "it is not recorded; sync the device that has it");
  if (recorded->bytes > Store::kMaxObjectBytes || offset + out.size() > recorded->bytes) {
    return Damage("no record says that it holds these bytes");
  }
  CFS_ASSIGN_OR_RETURN(std::string digests, engine_.ledger().Read([&](Tree& tree) {
    return BlockDigestsOf(tree, pack);
  }));
  if (digests.size() != CeilDiv(recorded->bytes, kPackBlockBytes) * kBlockDigestBytes)
    digests.clear();

  std::vector<Piece> pieces;
  for (uint64_t at = offset, end = offset + out.size(); at < end; at += pieces.back().out.size()) {
    pieces.push_back(
        {at, out.subspan(at - offset, std::min(end, BlockStart(at) + kPackBlockBytes) - at)});
  }
  while (true) {
    std::erase_if(pieces, [&](const Piece& piece) {
      return engine_.cache().Read(pack, piece.offset, piece.out);
    });
    if (pieces.empty()) return Ok();
    const Stores stores = Ranked();
    if (!stores.empty() && stores.front()->ignores_ranges()) digests.clear();
    // Its own request goes out before it waits for others, or neighbours would take turns.
    if (const auto own = Board(*recorded, digests, pieces)) Fly(own, stores);

    const MutexLock lock(mutex_);
    CFS_RETURN_IF_ERROR(CheckWaitIsWanted());
    for (Piece& piece : pieces) {
      const std::shared_ptr<Flight> flight = std::move(piece.flight);
      if (!flight) continue;
      while (!flight->outcome) CFS_RETURN_IF_ERROR(Pause());
      if (flight->outcome->ok()) {
        std::copy_n(flight->bytes.data() + (piece.offset - flight->begin), piece.out.size(),
                    piece.out.data());
        piece.out = {};
      } else if (absl::IsDataLoss(*flight->outcome) && !flight->digests.empty()) {
        digests.clear();  // It may be they that are wrong.
      } else if (PosixErrorOf(*flight->outcome) != EINTR) {
        return Fail(Failure::kUnreachable, MessageOf(*flight->outcome));
      }
    }
  }
}

std::shared_ptr<RangeReader::Flight> RangeReader::Board(const PackInventory::Pack& pack,
                                                        std::string_view digests,
                                                        std::vector<Piece>& pieces) {
  std::shared_ptr<Flight> own;
  const MutexLock lock(mutex_);
  for (Piece& piece : pieces) {
    const auto other = std::ranges::find_if(flights_, [&](const auto& flight) {
      return flight->pack == pack.id && flight->begin <= piece.offset && piece.offset < flight->end;
    });
    if (other != flights_.end()) {
      piece.flight = *other;
    } else if (!engine_.cache().Contains(pack.id, piece.offset, piece.out.size())) {
      if (!own)
        own = std::make_shared<Flight>(
            Flight{pack.id, digests.empty() ? 0 : BlockStart(piece.offset)});
      own->end = digests.empty()
                     ? pack.bytes
                     : std::min<uint64_t>(pack.bytes, BlockStart(piece.offset) + kPackBlockBytes);
      piece.flight = own;
    }
  }
  if (!own) return nullptr;
  if (!digests.empty()) {
    own->digests =
        digests.substr(own->begin / kPackBlockBytes * kBlockDigestBytes,
                       CeilDiv(own->end - own->begin, kPackBlockBytes) * kBlockDigestBytes);
  }
  return flights_.emplace_back(own);
}

void RangeReader::Fly(const std::shared_ptr<Flight>& flight, const Stores& stores) {
  const size_t size = flight->end - flight->begin;
  mutex_.Lock();
  StatusOr<Buffer> bytes = Race(flight, stores);
  mutex_.Unlock();
  if (bytes.ok() && engine_.AdmitOnDisk(size).ok())
    engine_.cache().Add(flight->pack, flight->begin, {bytes->data(), size});

  const MutexLock lock(mutex_);
  flight->outcome = bytes.status();
  if (bytes.ok()) flight->bytes = *std::move(bytes);
  flights_.remove(flight);
  changed_.NotifyAll();
}

StatusOr<Buffer> RangeReader::Race(const std::shared_ptr<Flight>& flight, Stores stores) {
  const uint64_t size = flight->end - flight->begin;
  // What a program is waiting for is small, and passes.
  while (size > 3 * kPackBlockBytes && bytes_in_flight_ + size > kMaxRangeBytesInFlight)
    CFS_RETURN_IF_ERROR(Pause());
  if (stores.empty()) return Fail(Failure::kUnreachable, "this device has no store or peer to ask");
  std::erase_if(stores, [&](const auto& store) CFS_REQUIRES(mutex_) {
    return steady_clock::now() < rests_until_[store->name()];
  });
  if (stores.empty()) return Silent();

  std::vector<std::shared_ptr<Attempt>> attempts;
  bytes_in_flight_ += size;
  const absl::Cleanup land = [&]() CFS_REQUIRES(mutex_) {
    bytes_in_flight_ -= size;
    for (const auto& attempt : attempts) attempt->stop.request_stop();
  };
  uint64_t received = 0;
  for (Instant heard_at = steady_clock::now(), asked_at = heard_at;;) {
    Status failure;
    bool is_any_running = false;
    uint64_t received_now = 0;
    for (const auto& attempt : attempts) {
      if (attempt->outcome && attempt->outcome->ok()) return std::move(attempt->bytes);
      if (attempt->outcome && !absl::IsDataLoss(failure)) failure = *attempt->outcome;
      is_any_running |= !attempt->outcome;
      received_now += attempt->received_bytes;
    }
    const Instant now = steady_clock::now();
    if (std::exchange(received, received_now) != received_now) heard_at = now;

    if (attempts.size() < stores.size() &&
        (!is_any_running || now > std::max(heard_at, asked_at) + kHeadStart)) {
      if (!attempts.empty()) last_letdown_[attempts.back()->store->name()] = ++letdowns_;
      const auto attempt = attempts.emplace_back(std::make_shared<Attempt>());
      attempt->store = stores[attempts.size() - 1];
      asked_at = now;
      mutex_.Unlock();
      callers_.Submit([this, flight, attempt] { Try(*flight, *attempt); });
      mutex_.Lock();
      continue;
    }
    if (!is_any_running || now > heard_at + kPatience) {
      for (size_t i = 0; i < stores.size(); ++i) {
        if (i >= attempts.size() || !attempts[i]->has_answered)
          rests_until_[stores[i]->name()] = now + kRestAfterGivingUp;
      }
      return is_any_running ? Silent() : failure;
    }
    CFS_RETURN_IF_ERROR(Pause());
  }
}

void RangeReader::Try(const Flight& flight, Attempt& attempt) {
  Store& store = *attempt.store;
  const Instant start = steady_clock::now();
  attempt.bytes = engine_.contents().memory().TakeRegardless(flight.end - flight.begin);
  const MutableBytes out(attempt.bytes.data(), flight.end - flight.begin);
  const Store::ReadResult size =
      store.GetRange(PackKey(flight.pack), flight.begin, out,
                     {.stop = attempt.stop.get_token(), .received_bytes = &attempt.received_bytes});
  Status outcome = size.status();
  if (size.ok() && *size != out.size()) {
    outcome = Fail(Failure::kUnreachable, store.name() + " does not have it yet");
  } else if (size.ok() && (flight.digests.empty() ? Sha256::Of(View(out)) != flight.pack
                                                  : DigestBlocks(View(out)) != flight.digests)) {
    outcome = absl::DataLossError("the copy in " + store.name() + " is damaged");
  }
  if (size.ok() && !outcome.ok()) on_bad_copy_(store, flight.pack, absl::IsDataLoss(outcome));
  const MutexLock lock(mutex_);
  attempt.outcome = std::move(outcome);
  attempt.has_answered = size.ok() || steady_clock::now() < start + kHeadStart;
  changed_.NotifyAll();
}

Status RangeReader::Pause() {
  changed_.WaitUntil(mutex_, steady_clock::now() + std::chrono::milliseconds(50));
  if (stop_.stop_requested()) return Fail(Failure::kUnreachable, "the vault is being closed");
  return CheckWaitIsWanted();
}

RangeReader::Stores RangeReader::Ranked() {
  std::multimap<uint64_t, std::shared_ptr<Store>> by_letdown;
  const Stores stores = stores_();
  const MutexLock lock(mutex_);
  for (const auto& store : stores) by_letdown.emplace(last_letdown_[store->name()], store);
  Stores ranked;
  ranked.reserve(stores.size());
  for (const auto& [letdown, store] : by_letdown) ranked.push_back(store);
  return ranked;
}

}  // namespace cipherfs
