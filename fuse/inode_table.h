#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <queue>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "vault/history/archive.h"
#include "vault/types.h"

namespace cipherfs {

// What the kernel calls a node in its requests. Not the st_ino that programs see.
using KernelInode = uint64_t;

// What a kernel inode stands for.
struct Target {
  NodeId node;
  std::shared_ptr<const Scope> scope;  // Null outside the archive.
};

// One use of a KernelInode, whose number is reused after FORGET.
struct InodeReference {
  KernelInode inode = 0;
  uint32_t generation = 0;
};

// What programs can tell a kernel inode by.
struct InodeIdentity {
  uint32_t generation = 0;    // With the KernelInode, makes up a file handle.
  uint64_t inode_number = 0;  // st_ino
  bool is_retired = false;
};

// The nodes that the kernel holds references to, at about 40 bytes each, since it may hold a
// million. Thread-safe.
//
// With the writeback cache the kernel never takes a file's size from us again. So a file that is
// replaced from outside is retired: its next lookup makes a new kernel inode, with a new st_ino.
class InodeTable {
 public:
  static constexpr KernelInode kRoot = 1;

  // `first_generation` should be random, so that the file handles of other mounts do not match.
  explicit InodeTable(uint32_t first_generation = 0);

  // Read this before the attributes that go to Remember.
  uint64_t epoch() const CFS_EXCLUDES(mutex_);
  // Adds a reference. Empty if a file was retired since `epoch`, as the attributes may be its.
  std::optional<KernelInode> Remember(NodeId node, std::optional<uint64_t> epoch)
      CFS_EXCLUDES(mutex_);
  KernelInode Remember(const Scope& scope, NodeId node) CFS_EXCLUDES(mutex_);
  // Adds a reference, if the number is in use for something that the kernel has no pages of.
  bool HoldIfUncached(KernelInode inode) CFS_EXCLUDES(mutex_);
  void Forget(KernelInode inode, uint64_t references) CFS_EXCLUDES(mutex_);
  // Returns the inode that was retired, if the node had one.
  std::optional<InodeReference> Retire(NodeId node) CFS_EXCLUDES(mutex_);
  // Returns a new inode with one reference, which is retired from the start.
  KernelInode AddRetired(NodeId node) CFS_EXCLUDES(mutex_);
  // Returns false if the kernel has forgotten the inode.
  bool AddReferenceIfHeld(InodeReference reference) CFS_EXCLUDES(mutex_);
  // Gives each of two merged directories the other's inode, if it has one.
  void SwapNodes(NodeId first, NodeId second) CFS_EXCLUDES(mutex_);
  // All that lies in views of past times and, if asked, of snapshots.
  std::vector<KernelInode> RetireMoments(bool snapshots_too) CFS_EXCLUDES(mutex_);

  Target TargetOf(KernelInode inode) const CFS_EXCLUDES(mutex_);
  NodeId NodeOf(KernelInode inode) const { return TargetOf(inode).node; }
  // With an `inode` of 0, only the inode number is set, to that of `node`.
  InodeIdentity GetIdentity(KernelInode inode, NodeId node) const CFS_EXCLUDES(mutex_);
  bool IsRetired(KernelInode inode) const CFS_EXCLUDES(mutex_);
  std::optional<KernelInode> Find(NodeId node) const CFS_EXCLUDES(mutex_);
  std::optional<KernelInode> Find(const Scope& scope, NodeId node) const CFS_EXCLUDES(mutex_);
  // Notes that the kernel may hold pages of the file from now on; returns whether it might before.
  bool MarkCached(KernelInode inode) CFS_EXCLUDES(mutex_);

 private:
  // A slot that reaches this is kept for good.
  static constexpr uint32_t kMaxReferences = (1U << 30U) - 1;
  static constexpr uint32_t kNoScope = 0;
  static constexpr size_t kMinReplacementCountLimit = 65'536;

  using Identity = std::pair<NodeId, uint32_t>;
  struct Slot {
    NodeId node;
    uint32_t scope = kNoScope;
    uint32_t references : 30 = 0;
    bool retired : 1 = false;
    bool cached : 1 = false;
  };
  using Slots = std::deque<Slot>;
  // Lets the set hold only slot numbers, and be searched by node.
  struct ByNode {
    using is_transparent = void;
    const Slots* slots;

    Identity Key(uint32_t slot) const { return {(*slots)[slot].node, (*slots)[slot].scope}; }
    static Identity Key(const Identity& identity) { return identity; }
    size_t operator()(const auto& key) const { return absl::Hash<Identity>()(Key(key)); }
    bool operator()(const auto& a, const auto& b) const { return Key(a) == Key(b); }
  };

  struct ScopeUse {
    std::shared_ptr<const Scope> scope;
    size_t slots = 0;
  };

  KernelInode AddReference(const Identity& identity) CFS_REQUIRES(mutex_);
  uint32_t AllocateSlot(const Identity& identity) CFS_REQUIRES(mutex_);
  uint64_t GetInodeNumber(NodeId node) const CFS_REQUIRES(mutex_);
  void PruneReplacementCounts() CFS_REQUIRES(mutex_);
  std::optional<KernelInode> FindLocked(const Identity& identity) const CFS_REQUIRES(mutex_);

  mutable Mutex mutex_;
  absl::flat_hash_map<Scope, uint32_t> scope_numbers_ CFS_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint32_t, ScopeUse> scopes_ CFS_GUARDED_BY(mutex_);
  uint32_t last_scope_ CFS_GUARDED_BY(mutex_) = kNoScope;
  Slots slots_ CFS_GUARDED_BY(mutex_);  // By kernel inode.
  const uint32_t first_generation_;
  // By kernel inode. Apart from Slot, which would be padded.
  std::deque<uint32_t> generations_ CFS_GUARDED_BY(mutex_);
  // How often each node's inode was retired, which decides its st_ino.
  absl::flat_hash_map<NodeId, uint32_t> replacement_counts_ CFS_GUARDED_BY(mutex_);
  size_t replacement_count_limit_ CFS_GUARDED_BY(mutex_) = kMinReplacementCountLimit;
  // The st_ino that each inode had when Retire retired it.
  absl::flat_hash_map<KernelInode, uint64_t> retired_inode_numbers_ CFS_GUARDED_BY(mutex_);
  // The lowest first, so that a listing numbers its files in order.
  std::priority_queue<uint32_t, std::vector<uint32_t>, std::greater<>> free_slots_
      CFS_GUARDED_BY(mutex_);
  absl::flat_hash_set<uint32_t, ByNode, ByNode> current_ CFS_GUARDED_BY(mutex_);
  uint64_t epoch_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
