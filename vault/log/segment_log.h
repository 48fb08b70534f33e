#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/crypto/sha256.h"
#include "storage/disk/finding.h"
#include "storage/index/index.h"
#include "vault/log/segment.h"
#include "vault/types.h"
#include "vault/vault_directory.h"

namespace cipherfs {

class AppliedSegments;
class MirroredCas;

// A vault's segments: the compressed, encrypted, signed and hash-chained form of its records, each
// kept twice. Which of them the index reflects is noted in index rows that start with 'S'. The
// owner serialises all calls, and all use of the index beside them, except where noted.
class SegmentLog {
 public:
  static constexpr size_t kMaxPayloadBytes = kMaxSegmentPayloadBytes;

  // `log` is the log that this opening writes. Nothing is stored for it before the first Seal.
  // `vault` and `index` must outlive the result.
  static StatusOr<std::unique_ptr<SegmentLog>> Open(const UnlockedVault& vault, Index& index,
                                                    LogId log);
  ~SegmentLog();
  SegmentLog(const SegmentLog&) = delete;
  SegmentLog& operator=(const SegmentLog&) = delete;

  // Passes each stored segment that the index does not reflect to `apply`, after those that it
  // depends on, holding one in memory at a time. Each is noted as applied just before `apply` is
  // called, so `apply` may end by writing the index out.
  Status CatchUp(
      const std::function<Status(const SegmentHeader&, std::string_view payload)>& apply);

  using Rows = std::vector<std::pair<std::string, std::string>>;
  struct Sealed {
    Digest digest;
    std::string bytes;
    SegmentHeader header;
  };

  // Fails with kNotPermitted if this device is pending, a reader or revoked, or (NotYet) if it has
  // not reached the frontier in its grant. Ask before taking a change. Thread-safe.
  Status CheckMayWrite() const;
  // Makes the next segment of this opening's log, which gives up the `abandoned` ones among Gaps().
  // First stores a new epoch if one is due. Does not touch the index, so it may run beside its
  // other users. NoteApplied must follow before the next Seal.
  StatusOr<Sealed> Seal(std::string_view payload, std::vector<Digest> abandoned = {});
  // Makes both copies durable, also in place of lost ones. Thread-safe.
  Status Store(const Sealed& segment);
  // The rows that note what Seal made as applied, for the owner to write with the index's changes.
  Rows NoteApplied(const Sealed& segment);

  struct Fetched {
    Sealed segment;
    std::string payload;
  };
  // Verifies and opens the untrusted `bytes` of the segment `digest`, without I/O. A refusal is
  // NotYet if the bytes do not match `digest` or their grant or epoch key is unknown, and else
  // final. Thread-safe.
  StatusOr<Fetched> Inspect(const Digest& digest, std::string bytes);
  // What must be applied before an inspected segment. Thread-safe.
  std::vector<Digest> Awaited(const SegmentHeader& header) const;
  // Has Awaited leave out what a segment abandons, as that one may itself be waiting behind others.
  // Inspect does this, but for a revoked writer. Thread-safe.
  void Trust(const SegmentHeader& header);
  // NoteApplied for an inspected segment, once it is stored. This opening's chain is not affected.
  Rows NoteFetched(const Sealed& segment);

  // Removes both copies. The owner must then rebuild the index, and Reload.
  Status Remove(const Digest& digest);
  Status Reload();
  // The headers of those applied, as the index has them.
  Status ForEachHeader(absl::FunctionRef<void(const Digest&, const SegmentHeader&)> visit) const;
  // A stored segment's bytes. Fails with Damage if it has no good copy. Thread-safe.
  StatusOr<std::string> ReadStored(const Digest& digest);
  // Of its first copy, which may be damaged. Thread-safe.
  StatusOr<uint64_t> StoredSize(const Digest& digest);

  // The queries from here on are thread-safe.
  LogId log() const { return log_; }
  // Whether a segment is applied.
  bool Contains(const Digest& digest) const;
  // The applied segments that no other applied segment depends on.
  std::vector<Digest> Frontier() const;
  // The applied segments that are not known to be lost, each after those that it depends on.
  std::vector<SegmentPlace> AppliedInOrder() const;
  // The segments that are known to exist, have no usable copy here and are not abandoned, sorted.
  // Damage to an applied segment shows only once Verify or ReadStored has met it.
  std::vector<Digest> Gaps() const;
  // What CatchUp found, unless it was since stored or abandoned: segments that are damaged, or
  // missing, in both copies, or that no member may have written. CatchUp goes on past them, and
  // restores a single bad copy from the good one.
  std::vector<std::string> damage() const;

  // UnlockedVault::Verify, and the same for both copies of every segment. Thread-safe, and does not
  // use the index.
  StatusOr<std::vector<Finding>> Verify(bool repair);

 private:
  using DamageReport = std::map<Digest, std::string>;

  SegmentLog(const UnlockedVault& vault, Index& index, LogId log,
             std::unique_ptr<MirroredCas> leaves);

  // The `stored` segments that are not applied, in the order to apply them. Also restores the
  // missing copy of an applied one.
  StatusOr<std::vector<Digest>> FindUnapplied(const std::map<Digest, size_t>& stored,
                                              DamageReport& damage);
  // Empty, with an entry in `damage`, if the segment cannot be used.
  StatusOr<std::optional<std::string>> Read(const Digest& digest, DamageReport& damage);
  StatusOr<std::optional<Segment>> Load(const Digest& digest, DamageReport& damage);
  // Returns the index row that notes the same.
  std::pair<std::string, std::string> Note(const Digest& digest, const SegmentHeader& header)
      CFS_EXCLUDES(mutex_);
  void NoteLost(const Digest& digest) CFS_EXCLUDES(mutex_);
  void NoteStored(const Digest& digest) CFS_EXCLUDES(mutex_);
  bool IsAbandoned(const Digest& digest) const CFS_EXCLUDES(mutex_);
  std::vector<Digest> KnownSegments() const CFS_EXCLUDES(mutex_);

  const UnlockedVault& vault_;
  Index& index_;
  const LogId log_;
  const std::unique_ptr<MirroredCas> leaves_;

  mutable Mutex mutex_;  // Never held during I/O.
  std::unique_ptr<AppliedSegments> applied_ CFS_GUARDED_BY(mutex_);
  DamageReport damage_ CFS_GUARDED_BY(mutex_);
  // Where this opening's log stands.
  uint64_t next_sequence_ CFS_GUARDED_BY(mutex_) = 0;
  std::optional<Digest> previous_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
