#include "vault/tree/name_cache.h"

#include <utility>

namespace cipherfs {
namespace {

constexpr size_t kDirectoryBytes = 192;

// The tree's nodes are at least half full.
size_t CachedBytesOf(std::string_view name) {
  return (2 * sizeof(NameCache::Names::value_type)) + name.size();
}

}  // namespace

std::shared_ptr<const NameCache::Names> NameCache::Find(NodeId directory) {
  const std::shared_ptr<Directory> found = directories_.Find(directory);
  return {found, found ? &found->names : nullptr};
}

std::shared_ptr<const NameCache::Names> NameCache::Add(NodeId directory, Names names) {
  const auto added = std::make_shared<Directory>(Directory{std::move(names), kDirectoryBytes});
  for (const auto& [name, candidates] : added->names) added->bytes += CachedBytesOf(name);
  directories_.Insert(directory, added, added->bytes);
  return {added, &added->names};
}

void NameCache::Update(NodeId directory, const std::string& name, const Candidates& candidates) {
  const std::shared_ptr<Directory> held = directories_.Find(directory);
  if (!held) return;
  if (candidates.empty()) {
    held->bytes -= held->names.erase(name) * CachedBytesOf(name);
  } else if (held->names.insert_or_assign(name, candidates).second) {
    held->bytes += CachedBytesOf(name);
  }
  if (held->names.size() > kMaxNamesPerDirectory) {
    directories_.Erase(directory);
  } else {
    directories_.Insert(directory, held, held->bytes);
  }
}

}  // namespace cipherfs
