#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

// The files and directories of a SimulatedDisk. Each has a cached state, which is what calls see,
// and a durable one, which only a sync or the luck of a power cut brings up to date.

namespace cipherfs {

// Copies share their bytes until one of them changes.
class SimulatedFile {
 public:
  static constexpr size_t kSectorBytes = 512;

  std::string_view content() const { return *cached_; }
  void Write(uint64_t offset, std::string_view bytes);
  void GrowTo(uint64_t size);

  void Sync();
  // As Linux may after a failed fsync: the bytes stay readable, but no later sync stores them.
  void LoseUnsyncedWrites();
  // Keeps some sectors of the unsynced writes, and one of the sizes that the file has had.
  void LosePower(std::mt19937_64& random);

 private:
  struct UnsyncedWrite {
    uint64_t offset = 0;
    std::shared_ptr<const std::string> bytes;
  };

  std::shared_ptr<std::string> cached_ = std::make_shared<std::string>();
  std::shared_ptr<std::string> durable_ = cached_;
  std::vector<UnsyncedWrite> unsynced_writes_;
  std::vector<uint64_t> unsynced_sizes_;
  bool lost_writes_ = false;
};

class SimulatedDirectory {
 public:
  using Entries = std::map<std::string, uint64_t>;  // Name to inode number.

  // One atomic step: a creation has only `added`, an unlink only `removed`, a rename both.
  struct Change {
    std::string removed;
    std::string added;
    uint64_t inode = 0;
  };

  const Entries& entries() const { return cached_; }
  std::optional<uint64_t> Find(const std::string& name) const;
  void Apply(const Change& change);

  // Returns the inodes that lost their name, for good now.
  std::vector<uint64_t> Sync();
  // Keeps some of the unsynced changes, not necessarily the earliest.
  void LosePower(std::mt19937_64& random);

 private:
  Entries cached_;
  Entries durable_;
  std::vector<Change> unsynced_changes_;
  std::vector<uint64_t> unnamed_;
};

}  // namespace cipherfs
