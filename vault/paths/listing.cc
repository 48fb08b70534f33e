#include "vault/paths/listing.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "vault/paths/key.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

// The name that a position belongs to.
std::string_view NameAt(std::string_view position) {
  return position.substr(position.find('\0') + 1);
}

// Lists one directory or, if `recursive`, its tree, holding part of a page at each level.
class Walker {
 public:
  Walker(Vault& vault, bool recursive, std::string_view name_prefix)
      : vault_(vault), recursive_(recursive), name_prefix_(name_prefix) {}

  Status Start(NodeId directory, std::string key_prefix,
               const std::vector<std::string>& positions) {
    key_ = std::move(key_prefix);
    levels_.push_back({.directory = directory, .key_size = key_.size()});
    SeekToPrefix();
    for (const std::string& position : positions) {
      levels_.back().position = position;
      const StatusOr<std::optional<Attributes>> entry =
          vault_.Lookup(levels_.back().directory, NameAt(position));
      if (!entry.ok() && !PosixErrorOf(entry.status())) return entry.status();
      if (!entry.ok() || !*entry || !Descend(NameAt(position), **entry)) break;
    }
    return Ok();
  }

  StatusOr<KeyPage> NextPage(size_t limit) {
    KeyPage page;
    while (!levels_.empty()) {
      CFS_ASSIGN_OR_RETURN(const bool has_more, Fill(limit + 1 - page.entries.size()));
      if (!has_more) {
        levels_.pop_back();
        continue;
      }
      if (page.entries.size() == limit) {
        page.next = MakePageToken(last_positions_);
        break;
      }
      Level& level = levels_.back();
      const DirectoryEntry entry = std::move(level.waiting.back());
      level.waiting.pop_back();
      level.position = entry.position;
      if (levels_.size() == 1 && !entry.name.starts_with(name_prefix_)) continue;
      key_.resize(level.key_size);
      page.entries.push_back({.key = key_ + entry.name, .attributes = entry.attributes});
      if (page.entries.size() == limit) RememberPositions();
      Descend(entry.name, entry.attributes);
    }
    return page;
  }

 private:
  struct Level {
    NodeId directory;
    size_t key_size = 0;
    std::string position = {};
    std::vector<DirectoryEntry> waiting = {};  // Last first.
    bool exhausted = false;
  };

  // A listing starts after a position, so this takes one just below the prefix.
  void SeekToPrefix() {
    if (name_prefix_.empty()) return;
    std::string& position = levels_.back().position;
    position = name_prefix_;
    --position.back();
    position.append(kMaxNameBytes, '\xff');
  }

  bool Descend(std::string_view name, const Attributes& attributes) {
    if (!recursive_ || !S_ISDIR(attributes.mode)) return false;
    if (levels_.size() == 1 && !name.starts_with(name_prefix_)) return false;
    key_.resize(levels_.back().key_size);
    key_.append(name).push_back('/');
    levels_.push_back({.directory = attributes.node, .key_size = key_.size()});
    return true;
  }

  // Returns whether the deepest level has another entry.
  StatusOr<bool> Fill(size_t wanted) {
    Level& level = levels_.back();
    if (level.waiting.empty() && !level.exhausted) {
      // In a tree, most of a large batch would be read again for the next page.
      if (recursive_) wanted = std::min<size_t>(wanted, 64);
      auto entries = vault_.List(level.directory, level.position, wanted);
      if (PosixErrorOf(entries.status()) == ENOENT) return false;  // Removed meanwhile.
      CFS_ASSIGN_OR_RETURN(level.waiting, std::move(entries));
      level.exhausted = level.waiting.size() < wanted;
      std::ranges::reverse(level.waiting);
    }
    if (level.waiting.empty()) return false;
    const std::string& next = level.waiting.back().position;
    return levels_.size() > 1 || next < name_prefix_ || next.starts_with(name_prefix_);
  }

  void RememberPositions() {
    for (const Level& level : levels_) last_positions_.append(level.position).push_back('/');
    last_positions_.pop_back();
  }

  Vault& vault_;
  const bool recursive_;
  const std::string_view name_prefix_;
  std::vector<Level> levels_;
  std::string key_;
  std::string last_positions_;
};

}  // namespace

StatusOr<KeyPage> ListKey(Vault& vault, std::string_view key, size_t limit,
                          std::string_view token) {
  CFS_RETURN_IF_ERROR(CheckPageLimit(limit));
  CFS_ASSIGN_OR_RETURN(const auto positions, ParsePageToken(token));
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(key));
  CFS_ASSIGN_OR_RETURN(const Attributes found, FindKey(vault, names));
  if (!S_ISDIR(found.mode))
    return KeyPage{.entries = {{.key = JoinKey(names), .attributes = found}}};
  Walker walker(vault, false, {});
  CFS_RETURN_IF_ERROR(walker.Start(found.node, KeyBeneath(JoinKey(names), ""), positions));
  return walker.NextPage(limit);
}

StatusOr<KeyPage> ListPrefix(Vault& vault, std::string_view prefix, size_t limit,
                             std::string_view token) {
  CFS_RETURN_IF_ERROR(CheckPageLimit(limit));
  CFS_ASSIGN_OR_RETURN(const auto positions, ParsePageToken(token));
  const size_t split = prefix.rfind('/') + 1;
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(prefix.substr(0, split)));
  const StatusOr<Attributes> found = FindKey(vault, names);
  if (!found.ok() && !PosixErrorOf(found.status())) return found.status();
  if (!found.ok() || !S_ISDIR(found->mode)) return KeyPage{};
  Walker walker(vault, true, prefix.substr(split));
  CFS_RETURN_IF_ERROR(walker.Start(found->node, KeyBeneath(JoinKey(names), ""), positions));
  return walker.NextPage(limit);
}

}  // namespace cipherfs
