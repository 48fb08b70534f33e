#include "tests/vault/simulation/user.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>
#include <vector>

#include "tests/vault/simulation/shown_tree.h"
#include "vault/engine.h"
#include "vault/history/restore.h"
#include "vault/partial/content_walk.h"
#include "vault/sync/reference_guard.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

constexpr std::array<const char*, 3> kNames = {"a", "b", "c.txt"};

bool IsFairRefusal(const Status& status) {
  constexpr std::array kErrors = {EEXIST, ENOTEMPTY, EISDIR, ENOTDIR, EINVAL, EPERM};
  // A reader, a device that is still joining, or content that has yet to arrive.
  return FailureOf(status) == Failure::kNotPermitted ||
         FailureOf(status) == Failure::kUnreachable ||
         std::ranges::contains(kErrors, PosixErrorOf(status).value_or(0));
}

bool IsConflictCopy(const std::string& path) { return path.contains(" (conflict "); }

std::set<VersionId> VersionsIn(const ShownTree& tree) {
  std::set<VersionId> versions;
  for (const auto& [path, shown] : tree) {
    if (shown.version) versions.insert(*shown.version);
  }
  return versions;
}

class Change {
 public:
  Change(Device& device, Dice& dice, const Scenario& scenario, Writes& writes, std::string& trace)
      : device_(device),
        vault_(device.vault()),
        dice_(dice),
        scenario_(scenario),
        writes_(writes),
        trace_(trace) {}

  Status Run() {
    CFS_ASSIGN_OR_RETURN(before_, ReadTree(vault_));
    const Status status = Make();
    absl::StrAppend(&trace_, status.ok() ? "" : " refused: ", status.message(), "\n");
    if (!IsFairRefusal(status)) CFS_RETURN_IF_ERROR(status);

    CFS_ASSIGN_OR_RETURN(const ShownTree after, ReadTree(vault_));
    const std::set<VersionId> remaining = VersionsIn(after);
    for (const VersionId version : VersionsIn(before_)) {
      if (remaining.contains(version)) continue;
      // A deleted version that a rename brought back gives way to any edit.
      if (spans_sync_ && writes_.at(version).is_superseded) continue;
      if (!status.ok() || version != aimed_at_) return Wrong("hid another version", after);
      writes_.at(version).is_superseded = true;
    }
    if (!status.ok()) {
      moved_.clear();
      emptied_.reset();
      filled_.reset();
    }
    // Such a write makes a conflict with what has arrived, so the copies may change.
    return spans_sync_ ? Ok() : CheckNames(after);
  }

 private:
  Status CheckNames(const ShownTree& after) const {
    bool is_refilled = emptied_ && after.contains(*emptied_);
    for (const auto& [path, shown] : before_) {
      if (after.contains(path) || IsMoved(path)) continue;
      // A copy whose usual name was taken gets it once it is free.
      if (!is_refilled || !IsConflictCopy(*emptied_) || after.at(*emptied_) != shown)
        return Wrong("hid another name", after);
      is_refilled = false;
    }
    if (is_refilled) return Wrong("left the name taken", after);
    if (filled_ &&
        (!after.contains(filled_->first) || after.at(filled_->first).version != filled_->second)) {
      return Wrong("does not show", after);
    }
    return Ok();
  }

  Status Make() {
    const uint64_t roll = dice_.Below(100);
    if (roll < 12) return MakeDirectory(AnyName());
    if (roll < 30 || before_.empty()) return WriteFile(AnyName());
    const std::string path = Existing();
    if (roll < 44) return WriteFile(path);
    if (roll < 49) return CopyFile(path, AnyName());
    if (roll < 54) return RestoreVersion(path);
    if (roll < 74) return Rename(path, dice_.OneIn(5) ? Existing() : AnyName());
    if (roll < 89) return Remove(path);
    if (roll < 95) return Link(path, AnyName());
    absl::StrAppend(&trace_, "chmod ", path);
    return vault_.SetAttributes(before_.at(path).node,
                                {.permissions = static_cast<uint32_t>(dice_.Below(01000))});
  }

  // Conflict copies get more than their share.
  std::string Existing() {
    std::vector<std::string> paths;
    for (const auto& [path, shown] : before_) {
      paths.insert(paths.end(), IsConflictCopy(path) ? 2 : 1, path);
    }
    return dice_.Pick(paths);
  }

  // It may or may not be taken.
  std::string AnyName() {
    std::vector<std::string> directories = {""};
    for (const auto& [path, shown] : before_) {
      if (S_ISDIR(shown.mode)) directories.push_back(path);
    }
    const std::string& directory = dice_.Pick(directories);
    return absl::StrCat(directory, "/", dice_.Pick(kNames));
  }

  Location Locate(const std::string& path) const {
    const size_t slash = path.rfind('/');
    return {slash == 0 ? kRootNode : before_.at(path.substr(0, slash)).node,
            path.substr(slash + 1)};
  }

  std::optional<VersionId> VersionAt(const std::string& path) const {
    return before_.contains(path) ? before_.at(path).version : std::nullopt;
  }

  bool IsMoved(const std::string& path) const {
    return std::ranges::any_of(
        moved_, [&](const std::string& top) { return path == top || path.starts_with(top + "/"); });
  }

  Status MakeDirectory(const std::string& path) {
    absl::StrAppend(&trace_, "mkdir ", path);
    filled_.emplace(path, std::nullopt);
    return vault_.Create(Locate(path), {.mode = S_IFDIR | 0777}).status();
  }

  Status Remove(const std::string& path) {
    absl::StrAppend(&trace_, "remove ", path);
    aimed_at_ = VersionAt(path);
    emptied_ = path;
    moved_ = {path};
    return S_ISDIR(before_.at(path).mode) ? vault_.RemoveDirectory(Locate(path))
                                          : vault_.Unlink(Locate(path));
  }

  Status Rename(const std::string& from, const std::string& to) {
    const bool exchanges = before_.contains(to) && dice_.OneIn(6);
    absl::StrAppend(&trace_, exchanges ? "exchange " : "rename ", from, " -> ", to);
    const bool is_same_node = before_.contains(to) && before_.at(to).node == before_.at(from).node;
    if (!exchanges && !is_same_node) {
      aimed_at_ = VersionAt(to);
      emptied_ = from;
    }
    moved_ = {from, to};
    filled_.emplace(to, VersionAt(from));
    return vault_.Rename(Locate(from), Locate(to),
                         exchanges ? RenameMode::kExchange : RenameMode::kReplace);
  }

  Status Link(const std::string& from, const std::string& to) {
    absl::StrAppend(&trace_, "link ", from, " -> ", to);
    filled_.emplace(to, VersionAt(from));
    return vault_.Link(before_.at(from).node, Locate(to)).status();
  }

  StatusOr<NodeId> FindOrCreate(const std::string& path) {
    if (before_.contains(path)) return before_.at(path).node;
    CFS_ASSIGN_OR_RETURN(const Attributes made, vault_.Create(Locate(path), {}));
    return made.node;
  }

  bool MayBuildOn(NodeId file, FileHandle& handle) const {
    // Otherwise saving would wait for the map's pages to arrive.
    const auto content = vault_.engine().ledger().Read(
        [&](Tree& tree) { return ViewNode(tree, file)->head->content(); });
    return handle.size() > 0 &&
           ForEachExtent(vault_.engine(), content, [](const Extent&) { return Ok(); }).ok();
  }

  // Enough patches give the file a map with pages of its own.
  Status Patch(FileHandle& handle, std::string& bytes) {
    for (uint64_t left = dice_.Below(6); left > 0 && !bytes.empty(); --left) {
      const size_t offset = dice_.Below(bytes.size());
      ++bytes[offset];
      CFS_RETURN_IF_ERROR(handle.Write(offset, std::string_view(bytes).substr(offset, 1)));
    }
    return Ok();
  }

  Status WriteFile(const std::string& path) {
    absl::StrAppend(&trace_, "write ", path);
    aimed_at_ = VersionAt(path);
    CFS_ASSIGN_OR_RETURN(const NodeId file, FindOrCreate(path));
    CFS_ASSIGN_OR_RETURN(const auto handle, vault_.OpenFile(file, {.write = true}));
    const bool edits = aimed_at_ && dice_.OneIn(3) && MayBuildOn(file, *handle);
    spans_sync_ = dice_.OneIn(12);
    if (spans_sync_) {
      trace_ += ", held open over a sync,";
      CFS_RETURN_IF_ERROR(device_.Sync(SyncScope::kEverything));
      CFS_ASSIGN_OR_RETURN(before_, ReadTree(vault_));
    }

    std::string bytes = edits ? writes_.at(*aimed_at_).bytes : "";
    // Past 16 MiB a file has several units, of which the first is a pack of its own.
    const bool is_large = scenario_.writes_large_files && dice_.OneIn(20);
    const size_t size = (is_large ? kMaxUnitBytes : 0) + 1 +
                        dice_.Below(dice_.OneIn(15) ? (dice_.OneIn(3) ? 500'000 : 40'000) : 100);
    // Some repeat, so that they find their earlier unit.
    const std::string added = dice_.OneIn(10) ? SeededRandom(dice_.Below(2)).Bytes(5000)
                                              : SeededRandom(dice_.Seed()).Bytes(size);
    if (bytes.empty()) CFS_RETURN_IF_ERROR(handle->Resize(0));
    CFS_RETURN_IF_ERROR(Patch(*handle, bytes));
    CFS_RETURN_IF_ERROR(handle->Write(bytes.size(), added));
    CFS_RETURN_IF_ERROR(handle->Close());
    return NoteVersion(file, path, bytes + added);
  }

  // Shares the source's content, which need not be on this device.
  Status CopyFile(const std::string& from, const std::string& to) {
    absl::StrAppend(&trace_, "copy ", from, " -> ", to);
    const std::optional<VersionId> version = VersionAt(from);
    if (!version || before_.contains(to)) return PosixError(EEXIST);
    CFS_ASSIGN_OR_RETURN(const auto source, vault_.OpenFile(before_.at(from).node));
    CFS_ASSIGN_OR_RETURN(const NodeId file, FindOrCreate(to));
    CFS_ASSIGN_OR_RETURN(const auto target, vault_.OpenFile(file, {.write = true}));
    CFS_RETURN_IF_ERROR(target->CopyFrom(*source, 0, 0, source->size()).status());
    CFS_RETURN_IF_ERROR(target->Close());
    return NoteVersion(file, to, writes_.at(*version).bytes);
  }

  // Restores an earlier version of the file to a free name.
  Status RestoreVersion(const std::string& path) {
    absl::StrAppend(&trace_, "restore a version of ", path);
    // A restore may sync first, which changes the tree, so that is done here.
    const Status prepared = PrepareAnyReference(vault_.engine());
    CFS_RETURN_IF_ERROR(device_.NoteRevertedVersions());
    CFS_ASSIGN_OR_RETURN(before_, ReadTree(vault_));
    CFS_RETURN_IF_ERROR(prepared);
    if (!before_.contains(path)) return PosixError(EINVAL);
    const std::string to = AnyName();
    absl::StrAppend(&trace_, " -> ", to);
    std::vector<VersionId> versions;
    for (const auto& [version, write] : writes_) {
      if (write.file == before_.at(path).node) versions.push_back(version);
    }
    if (versions.empty() || before_.contains(to)) return PosixError(EEXIST);
    const VersionId version = dice_.Pick(versions);
    const Status restored =
        Restore(vault_, path.substr(1), {.version = version, .to = to.substr(1)}).status();
    // This device may not have the version, or it may be retired.
    if (PosixErrorOf(restored) == ENOENT) return PosixError(EINVAL);
    CFS_RETURN_IF_ERROR(restored);
    CFS_ASSIGN_OR_RETURN(const ShownTree after, ReadTree(vault_));
    return NoteVersion(after.at(to).node, to, writes_.at(version).bytes);
  }

  Status NoteVersion(NodeId file, const std::string& path, const std::string& bytes) {
    const Attributes saved = vault_.GetAttributes(file).value_or(Attributes());
    if (!saved.version ||
        !writes_.emplace(*saved.version, Write{file, bytes, device_.key()}).second) {
      return Fail(Failure::kOther, "closing the file saved no new version");
    }
    absl::StrAppend(&trace_, " as ", saved.version->Hex());
    device_.NoteWrite(*saved.version);
    filled_.emplace(path, saved.version);
    return Ok();
  }

  Status Wrong(const char* what, const ShownTree& after) const {
    return Fail(Failure::kOther, absl::StrCat("the last change ", what, ". Before:\n",
                                              Describe(before_), "After:\n", Describe(after)));
  }

  Device& device_;
  Vault& vault_;
  Dice& dice_;
  const Scenario& scenario_;
  Writes& writes_;
  std::string& trace_;
  ShownTree before_;
  bool spans_sync_ = false;

  // What to expect if the change succeeds.
  std::optional<VersionId> aimed_at_;  // The one version that may stop showing.
  std::vector<std::string> moved_;     // Only names at or under these may go.
  std::optional<std::string> emptied_;
  std::optional<std::pair<std::string, std::optional<VersionId>>> filled_;
};

}  // namespace

Status ChangeSomething(Device& device, Dice& dice, const Scenario& scenario, Writes& writes,
                       std::string& trace) {
  return Change(device, dice, scenario, writes, trace).Run();
}

}  // namespace cipherfs
