#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "storage/base/status.h"
#include "storage/cas/leaf_name.h"
#include "storage/crypto/random.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

// The empty, locked file ROOT/.writer-ID, which says that the shards may hold temporary files
// called .staged-ID-N. It spares an ordinary open the listing of every shard, and tells a dead
// writer's files from those of a live one. Thread-safe.
class WriterMark {
 public:
  // Sync `root` before making the first temporary file.
  static StatusOr<std::shared_ptr<WriterMark>> Create(const AnchoredDirectory& root,
                                                      Random& random);
  // Removes the temporary files and marks of writers that are gone. Needs no free space.
  static Status SweepAbandoned(const AnchoredDirectory& root);

  WriterMark(AnchoredDirectory root, std::string id, File lock);
  WriterMark(const WriterMark&) = delete;
  WriterMark& operator=(const WriterMark&) = delete;
  ~WriterMark();

  std::string NewTemporaryName();
  // Removes a temporary file, or else leaves the mark behind so that the next open does.
  void Discard(const AnchoredDirectory& shard, const std::string& temporary_name);
  // For a temporary name that is gone now but that a power cut could bring back.
  void KeepForSweep() { keep_ = true; }

 private:
  const AnchoredDirectory root_;
  const std::string id_;
  const File lock_;
  std::atomic<uint64_t> next_number_ = 0;
  std::atomic<bool> keep_ = false;
};

// A temporary file with disk space set aside for a leaf. Removed unless it is published.
class StagedLeaf {
 public:
  StagedLeaf() = default;
  StagedLeaf(StagedLeaf&& other) noexcept = default;
  StagedLeaf& operator=(StagedLeaf&& other) noexcept;
  ~StagedLeaf() { Discard(); }

  // False if the file system cannot set space aside, so that publishing may find the disk full.
  bool IsAllocated() const { return file_.IsAllocated(size_); }

 private:
  friend class Cas;

  void Discard();

  std::shared_ptr<WriterMark> mark_;  // Null when there is no temporary file.
  LeafName name_;
  uint64_t size_ = 0;
  AnchoredDirectory shard_;
  std::string temporary_name_;
  File file_;
};

}  // namespace cipherfs
