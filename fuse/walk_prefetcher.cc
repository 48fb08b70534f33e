#include "fuse/walk_prefetcher.h"

#include <sys/stat.h>

#include <algorithm>
#include <ranges>

#include "fuse/file_system.h"

namespace cipherfs {
namespace {

// A request that comes during a step waits for it.
constexpr size_t kEntriesPerStep = 32;
// A fraction of what the vault's caches hold.
constexpr size_t kMaxEntriesAhead = 1024;
constexpr size_t kMaxUnvisited = 4096;
constexpr size_t kMaxFilesAhead = 16;

}  // namespace

void WalkPrefetcher::NoteListing(NodeId directory, std::span<const DirectoryEntry> entries) {
  const MutexLock lock(mutex_);
  for (; !visits_.empty() && visits_.front().directory != directory; visits_.pop_front()) {
    entries_ahead_ -= visits_.front().entries_ahead;
  }
  entries_walked_ += entries.size();
  if (visits_.empty()) {
    const auto expected = std::find(unvisited_.rbegin(), unvisited_.rend(), directory);
    if (expected == unvisited_.rend()) {
      unvisited_.clear();
      entries_walked_ = 0;
    } else {
      unvisited_.erase(std::prev(expected.base()), unvisited_.end());
    }
    visits_.push_back({directory});
  }
  Visit& visit = visits_.front();
  const size_t caught_up = std::min(visit.entries_ahead, entries.size());
  visit.entries_ahead -= caught_up;
  entries_ahead_ -= caught_up;
  if (!visit.has_ended) Extend(entries, entries.empty());
  UpdateDue();
}

void WalkPrefetcher::NoteLookup(NodeId directory) {
  const MutexLock lock(mutex_);
  search_ = searches_.Find(directory);
  if (!search_) {
    search_ = std::make_shared<Search>(Search{directory});
    searches_.Insert(directory, search_);
  }
  ++search_->lookups;
  UpdateDue();
}

void WalkPrefetcher::NoteOpenToRead(KernelInode file) {
  const MutexLock lock(mutex_);
  if (file > last_opened_ && file <= last_opened_ + kMaxFilesAhead) {
    files_in_order_ = std::min(files_in_order_ + 1, kMaxFilesAhead);
    last_prefetched_ = std::max(last_prefetched_, file);
  } else {
    files_in_order_ /= 2;  // A walk jumps too, from one directory to the next.
    last_prefetched_ = file;
  }
  last_opened_ = file;
  UpdateDue();
}

void WalkPrefetcher::Step() {
  std::optional<KernelInode> file;
  {
    const MutexLock lock(mutex_);
    if (HasFileToOpen()) {
      file = ++last_prefetched_;
    } else if (HasSearchToHelp()) {
      SearchAhead();
    } else if (HasDirectoryToList()) {
      ListMore();
    }
    UpdateDue();
  }
  if (file && fs_.inodes().HoldIfUncached(*file)) {
    fs_.Open(*file, false).IgnoreError();
    fs_.inodes().Forget(*file, 1);
  }
}

std::vector<DirectoryEntry> WalkPrefetcher::ListStep(NodeId directory, std::string_view after) {
  // The program meets a failure for itself.
  return fs_.vault()
      .List(directory, after, kEntriesPerStep)
      .value_or(std::vector<DirectoryEntry>());
}

void WalkPrefetcher::SearchAhead() {
  const std::vector<DirectoryEntry> entries = ListStep(search_->directory, search_->position);
  search_->listed += entries.size();
  // Names looked up at random in a directory larger than the caches would gain nothing.
  search_->has_ended = entries.size() < kEntriesPerStep || search_->listed >= kMaxEntriesAhead;
  if (!search_->has_ended) search_->position = entries.back().position;
}

void WalkPrefetcher::ListMore() {
  if (visits_.back().has_ended) {
    visits_.push_back({unvisited_.back()});
    unvisited_.pop_back();
  }
  Visit& visit = visits_.back();
  const std::vector<DirectoryEntry> entries = ListStep(visit.directory, visit.position);
  visit.entries_ahead += entries.size() + 1;  // An empty directory must count too.
  entries_ahead_ += entries.size() + 1;
  Extend(entries, entries.size() < kEntriesPerStep);
}

void WalkPrefetcher::Extend(std::span<const DirectoryEntry> entries, bool ends) {
  Visit& visit = visits_.back();
  for (const DirectoryEntry& entry : entries) {
    if (entry.position <= visit.position) continue;
    visit.position = entry.position;
    if (S_ISDIR(entry.attributes.mode) &&
        unvisited_.size() + visit.subdirectories.size() < kMaxUnvisited) {
      visit.subdirectories.push_back(entry.attributes.node);
    }
  }
  visit.has_ended = ends;
  if (ends) unvisited_.append_range(std::views::reverse(visit.subdirectories));
}

bool WalkPrefetcher::HasFileToOpen() const {
  return last_prefetched_ < last_opened_ + files_in_order_;
}

bool WalkPrefetcher::HasSearchToHelp() const {
  return search_ && !search_->has_ended && search_->lookups > search_->listed + 1;
}

bool WalkPrefetcher::HasDirectoryToList() const {
  return entries_ahead_ < std::min(entries_walked_, kMaxEntriesAhead) &&
         (!visits_.back().has_ended || !unvisited_.empty());
}

void WalkPrefetcher::UpdateDue() {
  is_due_ = HasFileToOpen() || HasSearchToHelp() || HasDirectoryToList();
}

}  // namespace cipherfs
