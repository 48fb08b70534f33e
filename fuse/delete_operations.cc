#include "fuse/delete_operations.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstddef>

#include "storage/base/procfs.h"

namespace cipherfs {
namespace {

constexpr size_t kMaxTrackedCallers = 256;
constexpr size_t kMaxTrackedDirectories = 1024;
// Go's os.RemoveAll lists a directory again after each 1,024 removals.
constexpr uint64_t kMaxRemovalsBeforeListing = 1000;
// Fewer removals than this may be the first names of a listing by chance.
constexpr uint64_t kMinRemovalBatchSize = 8;

bool HasProcessExited(pid_t process_id) { return kill(process_id, 0) != 0 && errno == ESRCH; }

}  // namespace

bool DeleteOperations::Operation::IsAffectedByListing(NodeId directory) const {
  const auto found = removals.find(directory);
  return found != removals.end() && found->second.count > 0 &&
         found->second.count <= kMaxRemovalsBeforeListing;
}

DeleteOperations::Removal DeleteOperations::NoteRemoval(
    pid_t thread_id, const Location& location, std::optional<NodeId> removed_directory,
    absl::FunctionRef<NodeId(NodeId)> get_parent) {
  if (thread_id == 0) return {};
  const NodeId directory = location.directory;
  const MutexLock lock(mutex_);
  Operation& operation = FindOrStartOperation(GetProcessId(thread_id));
  operation.thread_id = thread_id;
  Removal removal{.operation = operation.id};
  std::vector<NodeId>& path = operation.path;
  if (path.empty() || path.front() != directory) {
    path = {directory};
    while (path.back() != kRootNode && path.size() < kMaxTrackedDirectories) {
      const NodeId parent = get_parent(path.back());
      if (parent == path.back()) break;
      path.push_back(parent);
    }
    if (operation.removals.size() >= kMaxTrackedDirectories + path.size()) {
      absl::erase_if(operation.removals, [&](const auto& entry) {
        return entry.first != removed_directory && !std::ranges::contains(path, entry.first);
      });
    }
    if (uncached_directories_.size() >= kMaxTrackedDirectories) uncached_directories_.clear();
    // The removal itself makes the kernel discard the listing of `directory`.
    for (const NodeId node : path) {
      if (uncached_directories_.insert(node).second && node != directory)
        removal.cached_ancestors.push_back(node);
    }
  }
  for (const NodeId node : path) {
    DirectoryRemovals& removals = operation.removals[node];
    if (removals.count++ == 0) removals.first_id = operation.id;
    removals.last_id = operation.id;
    if (node == directory && location.name > removals.greatest_name)
      removals.greatest_name = location.name;
  }
  if (removed_directory) {
    const auto found = operation.removals.find(*removed_directory);
    if (found != operation.removals.end() && found->second.count > 0)
      removal.operation = found->second.first_id;
  }
  return removal;
}

void DeleteOperations::NoteCreation(pid_t thread_id) {
  const MutexLock lock(mutex_);
  if (const auto found = FindOperationOfThread(thread_id); found != operations_.end())
    operations_.erase(found);
}

void DeleteOperations::NoteListingStart(pid_t thread_id, NodeId directory,
                                        std::string_view first_name) {
  const MutexLock lock(mutex_);
  const auto found = FindOperationOfThread(thread_id);
  if (found == operations_.end() || !found->second.IsAffectedByListing(directory)) return;
  Operation& operation = found->second;
  DirectoryRemovals& removals = operation.removals[directory];
  // A delete that lists again after each batch has removed exactly the first names of the listing.
  const bool is_prefix = !removals.greatest_name.empty() && removals.greatest_name < first_name;
  if (is_prefix && removals.previous_id != 0) {
    operation.id = removals.first_id = removals.previous_id;
  } else if (!is_prefix || removals.count < kMinRemovalBatchSize) {
    if (removals.last_id == operation.id) operation.id = AllocateId();
    removals = {.previous_id = is_prefix ? removals.first_id : 0};
    operation.path.clear();  // The next removal must invalidate the cache of this listing.
  }
}

bool DeleteOperations::NoteListingEnd(NodeId directory) {
  const int64_t now_nanos = clock_.MonotonicNanos();
  const MutexLock lock(mutex_);
  bool must_invalidate = false;
  absl::erase_if(operations_, [&](const auto& entry) {
    const auto& [process_id, operation] = entry;
    if (now_nanos - operation.time_nanos > kMaxPauseNanos) return true;
    if (!operation.IsAffectedByListing(directory)) return false;
    if (HasProcessExited(process_id)) return true;
    must_invalidate = true;
    return false;
  });
  if (!must_invalidate) uncached_directories_.erase(directory);
  return must_invalidate;
}

// The kernel identifies a request's caller by thread id. Returns that id if procfs is unreadable.
pid_t DeleteOperations::GetProcessId(pid_t thread_id) {
  if (const auto found = process_ids_.find(thread_id); found != process_ids_.end()) {
    return found->second;
  }
  if (process_ids_.size() >= kMaxTrackedCallers) process_ids_.clear();
  const auto process_id = ParseStatusField(ReadThreadStatus(thread_id), "Tgid", 10);
  return process_ids_[thread_id] = process_id ? static_cast<pid_t>(*process_id) : thread_id;
}

DeleteOperations::Operation& DeleteOperations::FindOrStartOperation(pid_t process_id) {
  const int64_t now_nanos = clock_.MonotonicNanos();
  if (operations_.size() >= kMaxTrackedCallers && !operations_.contains(process_id)) {
    operations_.erase(std::ranges::min_element(
        operations_, {}, [](const auto& entry) { return entry.second.time_nanos; }));
  }
  Operation& operation = operations_[process_id];
  if (operation.id == 0 || now_nanos - operation.time_nanos > kMaxPauseNanos) {
    operation = {.id = AllocateId()};
  }
  operation.time_nanos = now_nanos;
  return operation;
}

DeleteOperations::Operations::iterator DeleteOperations::FindOperationOfThread(pid_t thread_id) {
  const auto process = process_ids_.find(thread_id);
  if (process == process_ids_.end()) return operations_.end();
  const auto found = operations_.find(process->second);
  return found != operations_.end() && found->second.thread_id == thread_id ? found
                                                                            : operations_.end();
}

uint32_t DeleteOperations::AllocateId() { return last_id_ = std::max<uint32_t>(last_id_ + 1, 1); }

}  // namespace cipherfs
