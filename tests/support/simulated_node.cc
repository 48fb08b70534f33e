#include "tests/support/simulated_node.h"

#include <algorithm>
#include <utility>

namespace cipherfs {
namespace {

// Decides which of a run of unsynced items reached the disk. Independent coin flips alone would
// hardly ever keep all of a long run, or none of it.
class Survival {
 public:
  Survival(std::mt19937_64& random, uint64_t items) : random_(random) {
    switch (random() % 4) {
      case 0:
        break;
      case 1:
        certain_ = items;
        break;
      case 2:
        certain_ = random() % (items + 1);
        break;
      default:
        scattered_ = true;
    }
  }

  bool Next() { return scattered_ ? random_() % 2 == 0 : seen_++ < certain_; }

 private:
  std::mt19937_64& random_;
  uint64_t certain_ = 0;
  uint64_t seen_ = 0;
  bool scattered_ = false;
};

std::string& Unshared(std::shared_ptr<std::string>& bytes) {
  if (bytes.use_count() > 1) bytes = std::make_shared<std::string>(*bytes);
  return *bytes;
}

void Overwrite(std::string& content, uint64_t offset, std::string_view bytes) {
  if (content.size() < offset) content.resize(offset);
  content.replace(offset, bytes.size(), bytes);
}

void ApplyTo(SimulatedDirectory::Entries& entries, const SimulatedDirectory::Change& change) {
  if (!change.removed.empty()) entries.erase(change.removed);
  if (!change.added.empty()) entries[change.added] = change.inode;
}

}  // namespace

void SimulatedFile::Write(uint64_t offset, std::string_view bytes) {
  if (bytes.empty()) return;
  if (offset + bytes.size() > cached_->size()) unsynced_sizes_.push_back(offset + bytes.size());
  Overwrite(Unshared(cached_), offset, bytes);
  unsynced_writes_.push_back({.offset = offset, .bytes = std::make_shared<std::string>(bytes)});
}

void SimulatedFile::GrowTo(uint64_t size) {
  if (size <= cached_->size()) return;
  Unshared(cached_).resize(size);
  unsynced_sizes_.push_back(size);
}

void SimulatedFile::Sync() {
  if (unsynced_writes_.empty() && unsynced_sizes_.empty()) return;
  if (durable_->empty() && !lost_writes_) {
    durable_ = cached_;  // Most files are written once, and so need only one copy.
  } else {
    std::string& durable = Unshared(durable_);
    durable.resize(cached_->size());
    for (const UnsyncedWrite& write : unsynced_writes_) {
      Overwrite(durable, write.offset, *write.bytes);
    }
  }
  unsynced_writes_.clear();
  unsynced_sizes_.clear();
}

void SimulatedFile::LoseUnsyncedWrites() {
  lost_writes_ = lost_writes_ || !unsynced_writes_.empty();
  unsynced_writes_.clear();
}

void SimulatedFile::LosePower(std::mt19937_64& random) {
  if (!unsynced_writes_.empty() || !unsynced_sizes_.empty()) {
    unsynced_sizes_.push_back(durable_->size());
    const uint64_t size =
        random() % 2 == 0 ? cached_->size() : unsynced_sizes_[random() % unsynced_sizes_.size()];
    std::vector<std::pair<uint64_t, std::string_view>> sectors;
    for (const UnsyncedWrite& write : unsynced_writes_) {
      std::string_view rest = *write.bytes;
      for (uint64_t offset = write.offset; !rest.empty();) {
        const std::string_view part = rest.substr(0, kSectorBytes - (offset % kSectorBytes));
        sectors.emplace_back(offset, part);
        offset += part.size();
        rest.remove_prefix(part.size());
      }
    }
    std::string& durable = Unshared(durable_);
    const uint64_t synced_size = durable.size();
    Survival survival(random, sectors.size());
    for (const auto& [offset, bytes] : sectors) {
      if (survival.Next()) Overwrite(durable, offset, bytes);
    }
    // Some file systems record the size apart from the data; others never past what was written.
    if (random() % 2 == 0) {
      durable.resize(size);
    } else {
      durable.resize(std::clamp<uint64_t>(durable.size(), synced_size, size));
    }
  }
  cached_ = durable_;
  unsynced_writes_.clear();
  unsynced_sizes_.clear();
  lost_writes_ = false;
}

std::optional<uint64_t> SimulatedDirectory::Find(const std::string& name) const {
  const auto found = cached_.find(name);
  if (found == cached_.end()) return std::nullopt;
  return found->second;
}

void SimulatedDirectory::Apply(const Change& change) {
  const std::optional<uint64_t> unnamed =
      Find(change.added.empty() ? change.removed : change.added);
  if (unnamed) unnamed_.push_back(*unnamed);
  ApplyTo(cached_, change);
  unsynced_changes_.push_back(change);
}

std::vector<uint64_t> SimulatedDirectory::Sync() {
  for (const Change& change : unsynced_changes_) ApplyTo(durable_, change);
  unsynced_changes_.clear();
  return std::exchange(unnamed_, {});
}

void SimulatedDirectory::LosePower(std::mt19937_64& random) {
  Survival survival(random, unsynced_changes_.size());
  for (const Change& change : unsynced_changes_) {
    if (survival.Next()) ApplyTo(durable_, change);
  }
  cached_ = durable_;
  unsynced_changes_.clear();
  unnamed_.clear();
}

}  // namespace cipherfs
