#include "fuse/directory_cursors.h"

#include <xxhash.h>

#include <cerrno>
#include <memory>

namespace cipherfs {
namespace {

constexpr size_t kCursorOverheadBytes = 160;

// Positive, and above the offsets of the dots.
uint64_t HashOf(uint64_t directory, std::string_view position) {
  const uint64_t hash = XXH3_64bits_withSeed(position.data(), position.size(), directory);
  return (hash >> 2U) + DirectoryCursors::kFirstEntryOffset + 1;
}

}  // namespace

uint64_t DirectoryCursors::OffsetOf(uint64_t directory, std::string position) {
  const uint64_t offset = HashOf(directory, position);
  const size_t weight = kCursorOverheadBytes + position.size();
  const MutexLock lock(mutex_);
  recent_.Insert({directory, offset}, std::make_shared<std::string>(std::move(position)), weight);
  return offset;
}

StatusOr<std::string> DirectoryCursors::PositionOf(uint64_t directory, uint64_t offset,
                                                   Search search) {
  if (offset <= kFirstEntryOffset) return std::string();
  {
    const MutexLock lock(mutex_);
    if (const auto position = recent_.Find({directory, offset})) return *position;
  }
  CFS_ASSIGN_OR_RETURN(auto position, search([&](std::string_view candidate) {
                         return HashOf(directory, candidate) == offset;
                       }));
  if (!position) return PosixError(EINVAL);
  return *std::move(position);
}

}  // namespace cipherfs
