#include "vault/history/undelete_source.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "vault/history/delete_window.h"
#include "vault/history/git_state.h"
#include "vault/paths/key.h"
#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

// True for the lock, swap and temporary files of git, vim, Emacs, LibreOffice and Microsoft Office.
// A stale one blocks or misleads its program.
StatusOr<bool> IsLockFile(Tree& tree, NodeId directory, const std::string& name) {
  constexpr std::array kPatterns = {".*.sw[a-px]", ".~lock.*#", "~$*", ".#*"};
  // `git init` tests for symbolic links under such a name.
  const bool is_probe = fnmatch("t??????", name.c_str(), 0) == 0;
  const bool is_git_lock = name.ends_with(".lock") || name == "gc.pid";
  if (is_git_lock || is_probe || name.starts_with("tmp_")) {
    CFS_ASSIGN_OR_RETURN(const std::string path, PathOf(tree, directory));
    if (is_git_lock) return path.ends_with(".git") || path.contains(".git/");
    return is_probe ? ('/' + path).ends_with("/.git") : path.contains(".git/objects");
  }
  return std::ranges::any_of(
      kPatterns, [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

// The retirement of the node's last version or, if it has none, of the node itself.
StatusOr<pb::Retirement> GetLastRetirement(Tree& tree, NodeId node) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, node));
  return StandingOf(tree, node,
                    view.head != nullptr ? IdOf<VersionId>(view.head->id()) : node.As<VersionId>());
}

// True if two nodes have the same type, content and link target, as a restored copy does.
StatusOr<bool> HaveSameContent(Tree& tree, NodeId first_id, NodeId second_id) {
  CFS_ASSIGN_OR_RETURN(const Likeness first, Likeness::Of(tree, first_id));
  CFS_ASSIGN_OR_RETURN(const Likeness second, Likeness::Of(tree, second_id));
  return first.type == second.type && IsSameContent(first.content, second.content) &&
         first.attributes.link_target() == second.attributes.link_target();
}

class UndeleteSource final : public RestoreSource {
 public:
  explicit UndeleteSource(bool includes_earlier_deletes)
      : includes_earlier_deletes_(includes_earlier_deletes) {}

  Status Begin(Tree& tree) override {
    tree_ = &tree;
    if (!last_id_) last_id_ = {.time = tree.totals().latest_time(), .log = kLastRecordId.log};
    return tree.CheckLayout();
  }

  StatusOr<Item> Find(std::span<const std::string_view> names) override {
    if (names.empty()) {
      return Item{
          .node = kRootNode, .action = Item::Action::kOnlySearch, .directories = {kRootNode}};
    }
    CFS_ASSIGN_OR_RETURN(const PastName name, FindPastName(*tree_, names));
    requested_name_ = name;
    CFS_ASSIGN_OR_RETURN(const Candidates present, PresentAt(*tree_, name));
    if (present.empty()) return FindDeleted(name, JoinKey(names));
    CFS_ASSIGN_OR_RETURN(auto item, CreateSearchItem(name, present, {}));
    if (item) return *std::move(item);
    return Fail(Failure::kOther, JoinKey(names) +
                                     " is not deleted; to go back to an earlier version, give "
                                     "--version, --at or --snapshot");
  }

  StatusOr<std::vector<Item>> FindSidecars(const Item& file) override {
    std::vector<Item> items;
    // The two differ for a file that was moved before it was deleted.
    for (const PastName& database : {file.origin, requested_name_}) {
      CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(*tree_, database, *last_id_, 1));
      if (tenancies.empty() || tenancies.front().node != file.node) continue;
      for (const std::string_view suffix : kSidecarSuffixes) {
        CFS_ASSIGN_OR_RETURN(std::optional<Item> item, FindSidecar(database, suffix));
        if (item && !std::ranges::contains(items, item->name, &Item::name))
          items.push_back(*std::move(item));
      }
    }
    return items;
  }

  StatusOr<Listing> List(const Item& directory, const std::string& position) override {
    constexpr size_t kBatchNameCount = 64;
    if (directory.delete_window && !directory.delete_window->is_complete()) {
      CFS_RETURN_IF_ERROR(directory.delete_window->ScanBatch(*tree_));
      return Listing{.next = position};
    }
    CFS_ASSIGN_OR_RETURN(const auto names,
                         UsedNames(*tree_, directory.directories, position, kBatchNameCount));
    Listing listing;
    if (names.size() == kBatchNameCount) listing.next = names.back().name + '\0';
    for (const UsedName& name : names) {
      CFS_ASSIGN_OR_RETURN(auto item, CreateChildItem(directory, name));
      const std::string next = name.name + '\0';
      if (item) {
        item->next = next;
        listing.items.push_back(*std::move(item));
      }
      CFS_ASSIGN_OR_RETURN(const bool is_superseded, HasSupersededFile(directory, name));
      if (is_superseded) {
        listing.items.push_back(
            {.name = name.name, .node = {}, .action = Item::Action::kSuperseded, .next = next});
      }
    }
    return listing;
  }

  StatusOr<std::optional<Likeness>> Describe(const Item& item) override {
    CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement, GetLastRetirement(*tree_, item.node));
    if (retirement != pb::KEPT) return std::nullopt;
    CFS_ASSIGN_OR_RETURN(Likeness likeness, Likeness::Of(*tree_, item.node));
    return likeness;
  }

  StatusOr<bool> Lacks(const Item&, const DirectoryEntry&) override { return false; }

 private:
  // The sidecar of the last file that `database` named. It may still exist.
  StatusOr<std::optional<Item>> FindSidecar(const PastName& database, std::string_view suffix) {
    const PastName name{database.directories, database.name + std::string(suffix)};
    CFS_ASSIGN_OR_RETURN(const Candidates present, PresentAt(*tree_, name));
    if (!present.empty()) {
      if (present.front().is_directory) return std::nullopt;
      return Item{.name = std::string(suffix), .node = present.front().id};
    }
    CFS_ASSIGN_OR_RETURN(const auto removal, FindLastRemoval(*tree_, name));
    if (!removal || removal->tenancy.is_directory || suffix == kSharedMemorySuffix)
      return std::nullopt;
    CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement,
                         GetLastRetirement(*tree_, removal->tenancy.node));
    if (retirement == pb::TRANSIENT || retirement == pb::PURGED) return std::nullopt;
    CFS_ASSIGN_OR_RETURN(const bool is_stale, IsStaleSidecar(database.directories, name, *removal));
    return Item{.name = std::string(suffix),
                .node = removal->tenancy.node,
                .action = is_stale ? Item::Action::kTemporary : Item::Action::kRestore};
  }

  // True if a file that was deleted at `name` is not restored because another has had the name
  // since.
  StatusOr<bool> HasSupersededFile(const Item& parent, const PastName& name) {
    constexpr size_t kMaxTenancyCount = 8;
    CFS_ASSIGN_OR_RETURN(const auto tenancies,
                         TenanciesOf(*tree_, name, *last_id_, kMaxTenancyCount));
    if (tenancies.size() < 2) return false;
    const Tenancy& latest = tenancies.front();
    CFS_ASSIGN_OR_RETURN(
        auto removal, FindLastRemoval(*tree_, {parent.window_directories, name.name}, *last_id_));
    if (removal && !parent.delete_window->Contains(*removal)) removal.reset();
    CFS_ASSIGN_OR_RETURN(const TenancyEnd end, EndOf(*tree_, latest, name));
    if (!removal && parent.action == Item::Action::kOnlySearch && !end.deleted &&
        !ParseSidecarName(name.name)) {
      for (const Tenancy& tenancy : std::span(tenancies).subspan(1)) {
        if (tenancy.directory != latest.directory) break;
        CFS_ASSIGN_OR_RETURN(removal, FindRemoval(*tree_, tenancy, name));
        // A file that a rename replaced has no operation, and is just an earlier version.
        if (removal && removal->operation != 0) break;
        removal.reset();
      }
      CFS_ASSIGN_OR_RETURN(const bool is_lock, IsLockFile(*tree_, latest.directory, name.name));
      if (is_lock) return false;
    }
    if (!removal || removal->tenancy.node == latest.node) return false;
    CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement,
                         GetLastRetirement(*tree_, removal->tenancy.node));
    if (retirement != pb::KEPT) return false;
    if (latest.is_directory && removal->tenancy.is_directory) return end.left && !end.deleted;
    CFS_ASSIGN_OR_RETURN(const bool is_copy,
                         HaveSameContent(*tree_, removal->tenancy.node, latest.node));
    return !is_copy;
  }

  // Follows a node that was renamed, as into a trash directory, and deleted there.
  StatusOr<Item> FindDeleted(PastName name, const std::string& key) {
    CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(*tree_, name, kLastRecordId, 1));
    const NodeId node = tenancies.front().node;
    const std::string requested_name = name.name;
    CFS_ASSIGN_OR_RETURN(auto removal, FindRemoval(*tree_, tenancies.front(), name));
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(*tree_, node));
    if (!removal && view.is_shown()) {
      CFS_ASSIGN_OR_RETURN(const std::string path, PathOf(*tree_, node));
      return PosixError(ENOENT, key + " was renamed to " + path);
    }
    if (!removal) {
      const pb::Entry& entry = view.node->removed();
      name = {{NodeOf(entry.directory())}, entry.name()};
      CFS_ASSIGN_OR_RETURN(removal, FindLastRemoval(*tree_, name, IdOf(entry.placed())));
    }
    CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement, GetLastRetirement(*tree_, node));
    if (!removal || retirement != pb::KEPT) return PosixError(ENOENT, key + " was retired");
    CFS_ASSIGN_OR_RETURN(Item item, CreateDeletedItem(name, *removal, nullptr));
    item.name = requested_name;
    return item;
  }

  // `window` is that of the delete which included `removal`, if that is known.
  StatusOr<Item> CreateDeletedItem(const PastName& name, const NameRemoval& removal,
                                   std::shared_ptr<DeleteWindow> window) {
    Item item{.name = name.name, .node = removal.tenancy.node, .origin = name};
    if (!removal.tenancy.is_directory) return item;
    CFS_ASSIGN_OR_RETURN(const DirectorySet all, DirectoriesAt(*tree_, name));
    CFS_ASSIGN_OR_RETURN(item.directories, SelectDirectoriesRemovedAt(*tree_, all, removal.time));
    if (includes_earlier_deletes_) return item;
    item.window_directories = item.directories;
    item.delete_window =
        window ? std::move(window) : std::make_shared<DeleteWindow>(item.directories, removal);
    return item;
  }

  // For a directory that exists. If a deleted one had its path before, that one's delete decides
  // which of its entries count, so that repeating or resuming a restore gives the same tree.
  StatusOr<std::optional<Item>> CreateSearchItem(const PastName& name, const Candidates& present,
                                                 const Item& parent) {
    const auto* directory = std::ranges::find(present, true, &Candidate::is_directory);
    if (directory == present.end()) return std::nullopt;
    Item item{.name = name.name, .node = directory->id, .action = Item::Action::kOnlySearch};
    CFS_ASSIGN_OR_RETURN(item.directories, DirectoriesAt(*tree_, name));
    if (includes_earlier_deletes_) return item;
    std::optional<pb::Entry> last_entry;
    for (const NodeId candidate : item.directories) {
      CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(*tree_, candidate));
      const pb::Entry& entry = view.node->removed();
      if (!view.is_shown() &&
          (!last_entry || IdOf(entry.unlinked()) > IdOf(last_entry->unlinked()))) {
        last_entry = entry;
      }
    }
    if (!last_entry) return item;
    CFS_ASSIGN_OR_RETURN(const auto removal,
                         FindLastRemoval(*tree_, name, IdOf(last_entry->placed())));
    if (!removal) return item;
    CFS_ASSIGN_OR_RETURN(item.window_directories,
                         SelectDirectoriesRemovedAt(*tree_, item.directories, removal->time));
    const bool is_nested =
        std::ranges::contains(parent.window_directories, removal->tenancy.directory);
    item.delete_window = is_nested
                             ? parent.delete_window
                             : std::make_shared<DeleteWindow>(item.window_directories, *removal);
    return item;
  }

  StatusOr<std::optional<Item>> CreateChildItem(const Item& parent, const PastName& name) {
    CFS_ASSIGN_OR_RETURN(const Candidates present, PresentAt(*tree_, name));
    if (!present.empty()) return CreateSearchItem(name, present, parent);
    CFS_ASSIGN_OR_RETURN(const auto removal, FindLastRemoval(*tree_, name));
    if (!removal) return std::nullopt;
    const Tenancy& tenancy = removal->tenancy;
    CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement, GetLastRetirement(*tree_, tenancy.node));
    if (retirement == pb::PURGED) return std::nullopt;

    const bool is_in_window = std::ranges::contains(parent.window_directories, tenancy.directory) &&
                              parent.delete_window->Contains(*removal);
    CFS_ASSIGN_OR_RETURN(
        Item item,
        CreateDeletedItem(name, *removal, is_in_window ? parent.delete_window : nullptr));
    if (!is_in_window) {
      // Retired files and editors' backups are not listed as deleted either.
      CFS_ASSIGN_OR_RETURN(const auto deletion, DeletionAt(*tree_, name));
      if (!deletion) return std::nullopt;
      CFS_ASSIGN_OR_RETURN(const NodeView directory, ViewNode(*tree_, tenancy.directory));
      if (!directory.is_shown() && !includes_earlier_deletes_) {
        item.action = Item::Action::kDeletedEarlier;
        return item;
      }
    }
    if (parent.action == Item::Action::kOnlySearch && !includes_earlier_deletes_ &&
        !name.name.ends_with(".lock")) {
      CFS_ASSIGN_OR_RETURN(const bool is_obsolete,
                           IsObsoleteGitState(*tree_, name.name, *removal, *last_id_));
      if (is_obsolete) {
        item.action = Item::Action::kDeletedEarlier;
        return item;
      }
    }
    bool is_temporary = retirement == pb::TRANSIENT;
    if (!is_temporary && !tenancy.is_directory) {
      CFS_ASSIGN_OR_RETURN(is_temporary, IsDatabaseReplaced(parent.directories, name, *removal));
    }
    if (!is_temporary && !tenancy.is_directory &&
        !(is_in_window && parent.delete_window->is_exact())) {
      CFS_ASSIGN_OR_RETURN(const bool is_lock, IsLockFile(*tree_, tenancy.directory, name.name));
      CFS_ASSIGN_OR_RETURN(const bool is_stale, IsStaleSidecar(parent.directories, name, *removal));
      is_temporary = is_lock || (is_stale && !is_in_window);
    }
    if (is_temporary) item.action = Item::Action::kTemporary;
    return item;
  }

  // True for a sidecar whose database's name has been given to other content since `removal`.
  StatusOr<bool> IsDatabaseReplaced(const DirectorySet& directories, const PastName& name,
                                    const NameRemoval& removal) {
    const std::optional<SidecarName> sidecar = ParseSidecarName(name.name);
    if (!sidecar) return false;
    const PastName database{directories, std::string(sidecar->database_name)};
    // Up to last_id_, as this restore may already have brought the database back.
    CFS_ASSIGN_OR_RETURN(const auto latest, TenanciesOf(*tree_, database, *last_id_, 1));
    if (latest.empty() || latest.front().is_directory) return false;
    const DirectorySet own_directory = {removal.tenancy.directory};
    CFS_ASSIGN_OR_RETURN(auto original,
                         TenanciesOf(*tree_, {own_directory, database.name}, removal.unlink, 1));
    if (original.empty()) return latest.front().placed > removal.unlink;
    CFS_ASSIGN_OR_RETURN(const bool is_copy,
                         HaveSameContent(*tree_, original.front().node, latest.front().node));
    return !is_copy;
  }

  // True for a SQLite journal or WAL whose database has been written since its removal, or was not
  // removed. SQLite would apply it to content that it does not belong to.
  StatusOr<bool> IsStaleSidecar(const DirectorySet& directories, const PastName& name,
                                const NameRemoval& removal) {
    const std::optional<SidecarName> sidecar = ParseSidecarName(name.name);
    if (!sidecar) return false;
    CFS_ASSIGN_OR_RETURN(const bool is_replaced, IsDatabaseReplaced(directories, name, removal));
    if (is_replaced || removal.operation == kTransactionEndOperation) return true;
    const PastName database{directories, std::string(sidecar->database_name)};
    CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(*tree_, database, removal.unlink, 1));
    if (tenancies.empty() || tenancies.front().is_directory) return false;
    CFS_ASSIGN_OR_RETURN(const auto database_removal,
                         FindRemoval(*tree_, tenancies.front(), database));
    if (!database_removal) return true;
    if (database_removal->IsSameOperation(removal)) return false;
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(*tree_, tenancies.front().node));
    return view.head != nullptr && IdOf(view.head->id()) > removal.unlink;
  }

  const bool includes_earlier_deletes_;
  Tree* tree_ = nullptr;
  PastName requested_name_;
  std::optional<RecordId> last_id_;  // Of the records that preceded the restore.
};

}  // namespace

std::unique_ptr<RestoreSource> CreateUndeleteSource(bool includes_earlier_deletes) {
  return std::make_unique<UndeleteSource>(includes_earlier_deletes);
}

}  // namespace cipherfs
