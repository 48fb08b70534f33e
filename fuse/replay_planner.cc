#include "fuse/replay_planner.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace cipherfs {
namespace {

class ReplayPlanner {
 public:
  ReplayPlanner(Vault& vault, KnownDirectories& directories, const RetiredInodes& retired_inodes)
      : vault_(vault), directories_(directories), retired_inodes_(retired_inodes) {}

  std::vector<ReplayStep> Plan(std::span<const EntryChange> changes) {
    CollectNames(changes);
    MatchRenames();
    for (Name& name : names_) PlanName(name);
    return std::move(steps_);
  }

 private:
  using enum ReplayStep::Kind;

  struct NameChange;
  using Name = std::pair<const Location, NameChange>;
  struct NameChange {
    std::vector<EntryChange> added;
    std::vector<EntryChange> removed;
    std::vector<NodeId> modified;
    std::vector<NodeId> with_new_attributes;
    std::optional<Attributes> current;  // What the name leads to now.
    Name* renamed_from = nullptr;
    Name* renamed_to = nullptr;
    bool is_removal_planned = false;
    bool is_planned = false;
  };

  static bool EraseNode(std::vector<EntryChange>& changes, NodeId node) {
    return std::erase_if(changes, [&](const EntryChange& other) { return other.node == node; }) > 0;
  }
  static bool IsCurrentAdded(const NameChange& change) {
    return change.current &&
           std::ranges::contains(change.added, change.current->node, &EntryChange::node);
  }

  void CollectNames(std::span<const EntryChange> changes) {
    absl::flat_hash_set<NodeId> removed_nodes;
    for (const EntryChange& change : changes) {
      if (change.kind == EntryChange::Kind::kRemoved &&
          directories_.IsKnown(change.location.directory))
        removed_nodes.insert(change.node);
    }
    for (const EntryChange& change : changes) {
      if (!directories_.IsKnown(change.location.directory) && !removed_nodes.contains(change.node))
        continue;
      NameChange& name = names_[directories_.Normalize(change.location)];
      switch (change.kind) {
        case EntryChange::Kind::kAdded:
          if (!EraseNode(name.removed, change.node)) name.added.push_back(change);
          break;
        case EntryChange::Kind::kRemoved:
          if (!EraseNode(name.added, change.node)) name.removed.push_back(change);
          break;
        case EntryChange::Kind::kContentChanged:
          name.modified.push_back(change.node);
          break;
        case EntryChange::Kind::kAttributesChanged:
          name.with_new_attributes.push_back(change.node);
          break;
      }
    }
    for (auto& [location, change] : names_)
      change.current = vault_.Lookup(location.directory, location.name).value_or(std::nullopt);
  }

  // Whether the name's directory is merged with one that the kernel already has there.
  bool JoinsKnownDirectory(const NameChange& change) {
    if (!S_ISDIR(change.current->mode)) return false;
    const auto& directory = directories_.Get(change.current->node);
    return !directory.inodes.empty() && std::ranges::any_of(directory.members, [&](NodeId member) {
      return !std::ranges::contains(change.added, member, &EntryChange::node);
    });
  }

  void MatchRenames() {
    absl::flat_hash_map<NodeId, Name*> sources;
    for (Name& name : names_) {
      for (const EntryChange& removed : name.second.removed) sources[removed.node] = &name;
    }
    for (Name& name : names_) {
      NameChange& change = name.second;
      if (!IsCurrentAdded(change) || JoinsKnownDirectory(change)) continue;
      if (S_ISDIR(change.current->mode)) added_directories_[change.current->node] = &name;
      const auto source = sources.find(change.current->node);
      if (source == sources.end() || source->second->second.renamed_to != nullptr) continue;
      change.renamed_from = source->second;
      source->second->second.renamed_to = &name;
    }
  }

  std::optional<InodeReference> FindRetiredInode(NodeId node) const {
    const auto found = retired_inodes_.find(node);
    return found == retired_inodes_.end() ? std::nullopt : std::optional(found->second);
  }

  // Plans the creations and renames that the path of `directory` depends on.
  void PlanAncestors(NodeId directory) {
    while (!added_directories_.empty() && planned_ancestors_.insert(directory).second) {
      if (const auto added = added_directories_.find(directory); added != added_directories_.end())
        PlanName(*added->second);
      directory = vault_.GetParent(directory).value_or(kRootNode);
    }
  }

  void AddStep(const Location& location, ReplayStep step) {
    PlanAncestors(location.directory);
    std::optional<ReplayEntry> entry = directories_.MakeReplayEntry(location);
    if (!entry) return;
    step.entry = *std::move(entry);
    steps_.push_back(std::move(step));
  }

  // Plans the rename or removal of what the name led to before.
  void PlanRemoval(Name& name) {
    auto& [location, change] = name;
    if (std::exchange(change.is_removal_planned, true) || change.removed.empty()) return;
    if (change.renamed_to != nullptr) {
      PlanName(*change.renamed_to);
      return;
    }
    const EntryChange& removed = change.removed.front();
    // A conflict copy has gone, or one file has replaced another.
    if (change.current &&
        (!IsCurrentAdded(change) || (!removed.is_directory && !S_ISDIR(change.current->mode))))
      return;
    if (removed.is_directory) {
      for (auto child = names_.lower_bound({removed.node, ""});
           child != names_.end() && child->first.directory == removed.node; ++child)
        PlanRemoval(*child);
    }
    AddStep(location, {.kind = removed.is_directory ? kRemoveDirectory : kRemoveFile,
                       .node = removed.node,
                       .is_directory = removed.is_directory,
                       .old_inode = FindRetiredInode(removed.node)});
  }

  void PlanCreation(const Location& location, const Attributes& created) {
    ReplayStep step{
        .kind = kCreateSpecialFile, .node = created.node, .is_directory = S_ISDIR(created.mode)};
    if (S_ISREG(created.mode)) step.kind = kCreateFile;
    if (step.is_directory) step.kind = kCreateDirectory;
    AddStep(location, std::move(step));
  }

  void PlanRename(const Location& from, const Location& to, const Attributes& renamed) {
    PlanAncestors(from.directory);
    std::optional<ReplayEntry> source = directories_.MakeReplayEntry(from);
    if (!source) return;
    AddStep(to, {.kind = kRename,
                 .node = renamed.node,
                 .is_directory = S_ISDIR(renamed.mode),
                 .source = *std::move(source),
                 .old_inode = FindRetiredInode(renamed.node)});
  }

  // `old_node` is the file that the name led to before, which may be `node` itself.
  void PlanModification(const Location& location, NodeId node, NodeId old_node) {
    if (const std::optional<InodeReference> old_inode = FindRetiredInode(old_node))
      AddStep(location, {.kind = kModifyOldInode, .node = old_node, .old_inode = old_inode});
    AddStep(location, {.kind = kModifyFile, .node = node});
  }

  void PlanConflictCopies(const Name& name) {
    const auto& [location, change] = name;
    for (const EntryChange& added : change.added) {
      if (added.is_directory || added.node == change.current->node) continue;
      const std::string path = vault_.GetPath(added.node).value_or("");
      const Location copy{location.directory, path.substr(path.rfind('/') + 1)};
      const auto found = vault_.Lookup(copy.directory, copy.name).value_or(std::nullopt);
      if (found && found->node == added.node) PlanCreation(copy, *found);
    }
  }

  void PlanName(Name& name) {
    auto& [location, change] = name;
    if (std::exchange(change.is_planned, true)) return;
    PlanRemoval(name);
    if (!change.current) return;
    const Attributes& current = *change.current;
    const bool is_modified = std::ranges::contains(change.modified, current.node);
    const bool replaces_file = IsCurrentAdded(change) && !S_ISDIR(current.mode) &&
                               change.renamed_to == nullptr && !change.removed.empty() &&
                               !change.removed.front().is_directory;
    if (change.renamed_from != nullptr) PlanRename(change.renamed_from->first, location, current);

    if (replaces_file) {
      PlanModification(location, current.node, change.removed.front().node);
    } else if (IsCurrentAdded(change) && change.renamed_from == nullptr) {
      if (!JoinsKnownDirectory(change)) PlanCreation(location, current);
    } else if (is_modified) {
      PlanModification(location, current.node, current.node);
    } else if (change.added.empty() &&
               std::ranges::contains(change.with_new_attributes, current.node)) {
      AddStep(location, {.kind = kChangeAttributes, .node = current.node});
    }
    PlanConflictCopies(name);
  }

  Vault& vault_;
  KnownDirectories& directories_;
  const RetiredInodes& retired_inodes_;
  std::map<Location, NameChange> names_;
  absl::flat_hash_map<NodeId, Name*> added_directories_;
  absl::flat_hash_set<NodeId> planned_ancestors_;
  std::vector<ReplayStep> steps_;
};

}  // namespace

std::vector<ReplayStep> PlanReplaySteps(Vault& vault, KnownDirectories& directories,
                                        std::span<const EntryChange> changes,
                                        const RetiredInodes& retired_inodes) {
  return ReplayPlanner(vault, directories, retired_inodes).Plan(changes);
}

}  // namespace cipherfs
