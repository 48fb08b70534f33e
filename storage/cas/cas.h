#pragma once

#include <atomic>
#include <bitset>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/cas/cas_counters.h"
#include "storage/cas/leaf_name.h"
#include "storage/cas/staging.h"
#include "storage/crypto/random.h"
#include "storage/crypto/sha256.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

class LeafCache;

// A content-addressed store that stays correct while its directories are renamed. Thread-safe.
// An absent leaf is a SystemError with ENOENT; one that differs from its name is Damage.
//
// Each call works relative to its shard's descriptor, and succeeds only if the shard's path still
// leads there afterwards (else ENOTDIR or ESTALE). Only successes are remembered.
class Cas {
 public:
  static constexpr size_t kMaxVerifiedLeaves = 4096;
  // Leaves most of the usual limit of 1,024 descriptors to others.
  static constexpr size_t kMaxOpenLeaves = 128;

  // Sweeps the temporary files that a crash left.
  static StatusOr<std::unique_ptr<Cas>> Open(AnchoredDirectory root, Random& random);
  Cas(const Cas&) = delete;
  Cas& operator=(const Cas&) = delete;
  ~Cas();

  // Stores `bytes` durably.
  StatusOr<Digest> Put(std::string_view bytes, std::string_view suffix = {});

  // Put in two steps, for a caller that hashed the bytes while making them. A full disk fails the
  // first. Large page-aligned `bytes` are written with O_DIRECT where the file system has it.
  StatusOr<StagedLeaf> Stage(const LeafName& name, uint64_t size);
  Status Publish(StagedLeaf staged, std::string_view bytes);

  // Reads a whole leaf and checks its hash. Refuses one longer than `max_bytes` as damage.
  StatusOr<std::string> Get(const LeafName& name, size_t max_bytes);
  // The same, for a leaf that must fill `out` exactly. A large one bypasses the page cache.
  Status GetInto(const LeafName& name, MutableBytes out);
  // A leaf's size, from the disk whatever is remembered. With `hash`, also checks its hash.
  StatusOr<uint64_t> Inspect(const LeafName& name, bool hash);
  // A descriptor for range reads, from a bounded cache. The leaf is not hashed.
  StatusOr<std::shared_ptr<const File>> OpenLeaf(const LeafName& name);
  // Durable when it returns.
  Status Remove(const LeafName& name);
  // Moves a leaf's file to another directory of the same file system, or back. The new name is
  // durable on return; a crash may leave the old one too. MoveIn does not hash the file.
  Status MoveIn(const AnchoredDirectory& from, std::string_view old_name, const LeafName& name);
  Status MoveOut(const LeafName& name, const AnchoredDirectory& to, std::string_view new_name);
  // Visits every leaf, one shard in memory at a time, and stops at the first failure.
  Status ForEach(const std::function<Status(const LeafName&)>& visit);
  // The same, for the shards whose names start with `shard`.
  Status ForEachWithSize(std::string_view shard,
                         const std::function<Status(const LeafName&, uint64_t size)>& visit);

  CasCounters counters() const;
  const std::string& path() const { return root_.path(); }

 private:
  static constexpr size_t kShards = 256;

  struct Leaf {
    File file;
    FileInfo info;
  };

  Cas(AnchoredDirectory root, Random& random);

  // Runs `body`, and forgets the leaf if it fails.
  template <class Body>
  auto Transaction(const LeafName& name, Body body) -> decltype(body());
  Status ForEachIn(
      std::string_view shards,
      const std::function<Status(const AnchoredDirectory& shard, const LeafName&)>& visit);
  Status CountIfUnanchored(Status status);

  StatusOr<AnchoredDirectory> OpenShard(const LeafName& name) const;
  StatusOr<AnchoredDirectory> OpenDurableShard(const LeafName& name);
  StatusOr<std::shared_ptr<WriterMark>> Mark();
  static StatusOr<Leaf> OpenIn(const AnchoredDirectory& shard, const LeafName& name);
  StatusOr<Leaf> OpenVerified(const AnchoredDirectory& shard, const LeafName& name);
  StatusOr<bool> Converge(const AnchoredDirectory& shard, const LeafName& name);
  Status Install(StagedLeaf& staged);
  Status Commit(const AnchoredDirectory& shard, const LeafName& name, const FileInfo& info);

  const AnchoredDirectory root_;
  Random& random_;
  const std::unique_ptr<LeafCache> cache_;
  std::atomic<uint64_t> anchoring_failures_ = 0;
  std::atomic<uint64_t> converged_writers_ = 0;

  Mutex mutex_;
  std::shared_ptr<WriterMark> mark_ CFS_GUARDED_BY(mutex_);  // Null until the first write.
  // The shards whose names are known to be durable, as the mark's then is too.
  std::bitset<kShards> durable_shards_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
