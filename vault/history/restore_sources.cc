#include "vault/history/restore_sources.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "vault/history/sqlite_files.h"
#include "vault/paths/key.h"
#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/past.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

using Names = std::span<const std::string_view>;
using Item = RestoreSource::Item;

constexpr size_t kSourcesReadAtOnce = 64;

class VersionSource final : public RestoreSource {
 public:
  VersionSource(NodeId file, VersionId version) : file_(file), version_(version) {}

  Status Begin(Tree& tree) override {
    tree_ = &tree;
    return Ok();
  }
  StatusOr<Item> Find(Names) override { return Item{.node = file_, .version = version_}; }
  StatusOr<Listing> List(const Item&, const std::string&) override { return Listing{}; }
  StatusOr<bool> Lacks(const Item&, const DirectoryEntry&) override { return false; }

  StatusOr<std::vector<Item>> FindSidecars(const Item&) override {
    std::vector<Item> items;
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(*tree_, file_));
    if (view.is_shown() && view.head != nullptr && IdOf<VersionId>(view.head->id()) == version_) {
      CFS_ASSIGN_OR_RETURN(const auto location, FindVisibleLocation(*tree_, file_));
      if (!location) return items;
      CFS_ASSIGN_OR_RETURN(const auto sidecars, ListSidecarFiles(*tree_, *location));
      for (const SidecarFile& sidecar : sidecars)
        items.push_back({.name = std::string(sidecar.suffix), .node = sidecar.node});
      return items;
    }
    CFS_ASSIGN_OR_RETURN(const auto record, tree_->FindRecord(file_, version_.As<RecordId>()));
    if (!record || !record->has_version()) return items;
    for (const std::string_view suffix : {kWalSuffix, kRollbackJournalSuffix}) {
      const PastName name{{NodeOf(record->version().directory())},
                          record->version().name() + std::string(suffix)};
      CFS_ASSIGN_OR_RETURN(std::optional<Item> item, FindLog(name));
      if (!item) continue;
      item->name = suffix;
      items.push_back(*std::move(item));
    }
    return items;
  }

  StatusOr<std::optional<Likeness>> Describe(const Item& item) override {
    CFS_ASSIGN_OR_RETURN(Likeness likeness, Likeness::Of(*tree_, item.node));
    likeness.keeps_attributes = true;
    if (!item.version) return likeness;
    CFS_ASSIGN_OR_RETURN(const bool kept, IsKept(*tree_, item.node, *item.version));
    CFS_ASSIGN_OR_RETURN(const auto summary, FindVersion(tree_->index(), item.node, *item.version));
    if (!kept || !summary) return std::nullopt;
    if (likeness.version == item.version) return likeness;
    likeness.version = item.version;
    likeness.mtime = TimeOf(summary->mtime());
    CFS_ASSIGN_OR_RETURN(likeness.content, ContentOf(*tree_, item.node, *item.version));
    return likeness;
  }

 private:
  // The most that the saves of a database and its log differ in time, if they are separate.
  static constexpr uint64_t kMaxSaveDistanceNanos = 2 * Timestamp::kNanosPerSecond;

  // The log at `name` that belongs to version_: the file that had the name when version_ was saved,
  // or one that was copied in right afterwards.
  StatusOr<std::optional<Item>> FindLog(const PastName& name) {
    const auto saved = version_.As<RecordId>();
    for (const RecordId newest : {saved, RecordId{.time = saved.time + kMaxSaveDistanceNanos}}) {
      CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(*tree_, name, newest, 1));
      if (tenancies.empty() || tenancies.front().is_directory) continue;
      const NodeId log = tenancies.front().node;
      CFS_ASSIGN_OR_RETURN(const TenancyEnd end, EndOf(*tree_, tenancies.front(), name));
      if (end.left && *end.left < saved) continue;
      CFS_ASSIGN_OR_RETURN(const auto version, SelectLogVersion(log));
      if (!version) continue;
      CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement, StandingOf(*tree_, log, *version));
      // SQLite had finished with a transient log, and no saved version depends on it.
      if (retirement != pb::TRANSIENT) return Item{.node = log, .version = version};
    }
    return std::nullopt;
  }

  // The version of `log` that names version_ as its database's and is nearest in time, or else the
  // nearest that the same opening saved without naming any.
  StatusOr<std::optional<VersionId>> SelectLogVersion(NodeId log) {
    std::vector<VersionId> versions;
    const VersionId end{.time = version_.time + kMaxSaveDistanceNanos};
    CFS_RETURN_IF_ERROR(
        ScanVersions(tree_->index(), log, end, [&](VersionId id, pb::VersionSummary&) {
          if (id.time + kMaxSaveDistanceNanos < version_.time) return false;
          versions.push_back(id);
          return true;
        }));
    std::ranges::sort(versions, {}, [&](VersionId id) {
      return std::max(id.time, version_.time) - std::min(id.time, version_.time);
    });
    std::optional<VersionId> nearest;
    for (const VersionId id : versions) {
      CFS_ASSIGN_OR_RETURN(const auto record, tree_->FindRecord(log, id.As<RecordId>()));
      if (!record) continue;
      const pb::Version& version = record->version();
      if (IdOf<VersionId>(version.database_version()) == version_) return id;
      if (!nearest && !version.has_database_version() && id.log == version_.log) nearest = id;
    }
    return nearest;
  }

  const NodeId file_;
  const VersionId version_;
  Tree* tree_ = nullptr;
};

class MomentSource final : public RestoreSource {
 public:
  explicit MomentSource(const Moment& at) : at_(at) {}

  Status Begin(Tree& tree) override {
    CFS_RETURN_IF_ERROR(tree.CheckLayout());
    if (at_.snapshot) {
      CFS_ASSIGN_OR_RETURN(cut_, tree.past().CutOf(*at_.snapshot));
    } else if (!cut_) {
      // A time that is still to come must not take in the restore's own records.
      CFS_ASSIGN_OR_RETURN(cut_,
                           tree.past().CreateCutAtTime(*at_.time, tree.totals().latest_time()));
    }
    tree_ = &tree;
    past_.emplace(tree, cut_, PastTree::Retired::kShown);
    return Ok();
  }

  StatusOr<Item> Find(Names names) override {
    Item item{.node = kRootNode, .directories = {kRootNode}};
    for (const std::string_view name : names) {
      std::optional<Resident> resident;
      if (!item.directories.empty()) {
        CFS_ASSIGN_OR_RETURN(resident, Resolve(*past_, item.node, name));
      }
      if (!resident) {
        return PosixError(ENOENT,
                          JoinKey(names) + (at_.snapshot ? " in that snapshot" : " at that time"));
      }
      item = ItemOf({item.node, std::string(name)}, resident->id, resident->is_directory);
    }
    return item;
  }

  StatusOr<Listing> List(const Item& directory, const std::string& position) override {
    CFS_ASSIGN_OR_RETURN(auto entries,
                         ListEntries(*past_, directory.node, position, kSourcesReadAtOnce));
    Listing listing;
    if (entries.size() == kSourcesReadAtOnce) listing.next = entries.back().position;
    for (DirectoryEntry& entry : entries) {
      listing.items.push_back(ItemOf({directory.node, std::move(entry.name)}, entry.attributes.node,
                                     S_ISDIR(entry.attributes.mode)));
      listing.items.back().next = std::move(entry.position);
      CFS_ASSIGN_OR_RETURN(const bool is_transient, IsTransient(entry.attributes.node));
      if (is_transient) listing.items.back().action = Item::Action::kTemporary;
    }
    return listing;
  }

  StatusOr<std::vector<Item>> FindSidecars(const Item& file) override {
    CFS_ASSIGN_OR_RETURN(
        const auto sidecars,
        ListSidecarFiles(*past_, {file.origin.directories.front(), file.origin.name}));
    std::vector<Item> items;
    for (const SidecarFile& sidecar : sidecars) {
      CFS_ASSIGN_OR_RETURN(const bool is_transient, IsTransient(sidecar.node));
      items.push_back({.name = std::string(sidecar.suffix),
                       .node = sidecar.node,
                       .action = is_transient ? Item::Action::kTemporary : Item::Action::kRestore});
    }
    return items;
  }

  StatusOr<std::optional<Item>> FindSibling(const Item& item, std::string_view name) override {
    return FindChild(item.origin.directories.front(), name);
  }

  StatusOr<std::optional<Likeness>> Describe(const Item& item) override {
    CFS_ASSIGN_OR_RETURN(Likeness likeness, Likeness::Of(*past_, item.node));
    if (!likeness.version) return likeness;
    CFS_ASSIGN_OR_RETURN(const bool kept, past_->Keeps(likeness.node, *likeness.version));
    if (!kept) return std::nullopt;
    return likeness;
  }

  StatusOr<bool> Lacks(const Item& directory, const DirectoryEntry& entry) override {
    if (const auto sidecar = ParseSidecarName(entry.name)) {
      // A database whose version is retired stays as it is, and needs its log.
      CFS_ASSIGN_OR_RETURN(const auto database, FindChild(directory.node, sidecar->database_name));
      if (database) {
        CFS_ASSIGN_OR_RETURN(const auto likeness, Describe(*database));
        if (!likeness) return false;
      }
    }
    CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(*past_, directory.node, entry.name));
    if (!resident) return !cut_->MayContainMisdated(entry.attributes.node.As<RecordId>());
    if (S_ISDIR(entry.attributes.mode) && !resident->is_directory) return true;
    return IsTransient(resident->id);
  }

 private:
  // True if the node's version at that time was retired because of its name.
  StatusOr<bool> IsTransient(NodeId node) {
    if (at_.snapshot || !tree_->totals().has_retired()) return false;
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(*past_, node));
    if (view.head == nullptr) return false;
    CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement,
                         StandingOf(*tree_, view.stored_as, IdOf<VersionId>(view.head->id())));
    return retirement == pb::TRANSIENT;
  }

  StatusOr<std::optional<Item>> FindChild(NodeId directory, std::string_view name) {
    if (!CheckName(name).ok()) return std::nullopt;
    CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(*past_, directory, name));
    if (!resident) return std::nullopt;
    return ItemOf({directory, std::string(name)}, resident->id, resident->is_directory);
  }

  static Item ItemOf(const Location& location, NodeId node, bool is_directory) {
    return {.name = location.name,
            .node = node,
            .directories = is_directory ? DirectorySet{node} : DirectorySet{},
            .origin = {{location.directory}, location.name}};
  }

  const Moment at_;
  std::shared_ptr<const Cut> cut_;
  Tree* tree_ = nullptr;
  std::optional<PastTree> past_;
};

}  // namespace

std::unique_ptr<RestoreSource> RestoreSource::OfVersion(NodeId file, VersionId version) {
  return std::make_unique<VersionSource>(file, version);
}

std::unique_ptr<RestoreSource> RestoreSource::OfMoment(const Moment& at) {
  return std::make_unique<MomentSource>(at);
}

}  // namespace cipherfs
