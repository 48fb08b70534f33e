#include "vault/history/restore.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <utility>
#include <vector>

#include "vault/engine.h"
#include "vault/history/history.h"
#include "vault/history/past_name.h"
#include "vault/history/restore_sources.h"
#include "vault/history/sqlite_files.h"
#include "vault/history/tree_removal.h"
#include "vault/history/undelete_source.h"
#include "vault/ledger/stored_content.h"
#include "vault/paths/key.h"
#include "vault/sync/reference_guard.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/sidecar_name.h"

namespace cipherfs {
namespace {

using Names = std::span<const std::string_view>;
using Item = RestoreSource::Item;

// What the records of one step take in the journal, two segments and the index.
constexpr uint64_t kStepDiskBytes = 128 * kKiB;
constexpr size_t kNamesPerStep = 64;
constexpr size_t kMaxStepAttributeBytes = kMiB;

class Restorer {
 public:
  Restorer(Engine& engine, std::unique_ptr<RestoreSource> source, const RestoreOptions& options)
      : engine_(engine), source_(std::move(source)), options_(options) {}

  StatusOr<RestoreSummary> Run(Names from, Names to) {
    CFS_RETURN_IF_ERROR(
        Step([&](Transaction& transaction) { return Start(transaction, from, to); }));
    while (!frames_.empty() || !removal_.done()) {
      CFS_RETURN_IF_ERROR(options_.progress(summary_.restored + summary_.unchanged, 0));
      CFS_RETURN_IF_ERROR(Step([&](Transaction& transaction) { return Advance(transaction); }));
    }
    return summary_;
  }

 private:
  // A directory that is being restored.
  struct Frame {
    enum class Phase : uint8_t { kExtras, kEntries, kTimes };

    Item source;
    NodeId target;
    std::optional<Timestamp> mtime = {};
    Phase phase = Phase::kEntries;
    std::string position = {};
  };

  struct HeaderQuery {
    NodeId node;
    std::vector<pb::Content> contents;
  };

  Status Step(absl::FunctionRef<Status(Transaction&)> step) {
    CFS_RETURN_IF_ERROR(engine_.Admit(kStepDiskBytes));
    const UnitPins::Carrier carrier(engine_.contents().units().pins());
    while (true) {
      bool has_run = false;
      CFS_RETURN_IF_ERROR(engine_.files().ReplaceAndShow([&](Transaction& transaction) -> Status {
        if (std::exchange(has_run, true)) return Damage("the index had to be rebuilt; try again");
        CFS_RETURN_IF_ERROR(source_->Begin(transaction.tree()));
        return step(transaction);
      }));
      if (!header_query_) return Ok();
      ReadHeaders(*header_query_);
      header_query_.reset();
    }
  }

  // Whether one of `contents`, which `item` and its sidecars have or replace, is SQLite's. Content
  // cannot be read under the tree's lock, so the first call sets header_query_ and returns false.
  // The caller must then leave `item` alone, and Step repeats the step.
  bool IsSqliteGroup(const Item& item, std::vector<pb::Content> contents) {
    const auto found = is_sqlite_by_node_.find(item.node);
    if (found != is_sqlite_by_node_.end()) return found->second;
    header_query_ = HeaderQuery{item.node, std::move(contents)};
    return false;
  }

  void ReadHeaders(const HeaderQuery& query) {
    constexpr size_t kMaxCachedNodes = 1024;
    if (is_sqlite_by_node_.size() == kMaxCachedNodes) is_sqlite_by_node_.clear();
    // Unreadable content counts as SQLite's: a wrong log corrupts, while a removal can be undone.
    is_sqlite_by_node_[query.node] =
        std::ranges::any_of(query.contents, [&](const pb::Content& content) {
          return HasSqliteHeader(engine_.contents(), content).value_or(true);
        });
  }

  Status Start(Transaction& transaction, Names from, Names to) {
    CFS_ASSIGN_OR_RETURN(const Item item, source_->Find(from));
    if (item.action == Item::Action::kOnlySearch) {
      if (options_.to) {
        return Fail(Failure::kBadInput, "to undelete to another key, name what was deleted itself");
      }
      return Take(transaction, item, {});
    }
    CFS_ASSIGN_OR_RETURN(const std::optional<Likeness> likeness, source_->Describe(item));
    if (!likeness)
      return PosixError(ENOENT, "that version of " + JoinKey(from) + " has been retired");
    if (to.empty()) {
      if (!S_ISDIR(likeness->type)) return PosixError(EISDIR, "the vault's root");
      CFS_RETURN_IF_ERROR(ImitateAttributes(transaction, *likeness, kRootNode).status());
      Enter(item, kRootNode, likeness->mtime);
      return Ok();
    }
    CFS_ASSIGN_OR_RETURN(const NodeId parent, MakeParents(transaction, to.first(to.size() - 1)));
    const std::string name(to.back());
    std::vector<Item> sidecars;
    if (S_ISREG(likeness->type)) {
      CFS_ASSIGN_OR_RETURN(sidecars, PrepareSidecars(transaction, item, *likeness, {parent, name}));
      if (header_query_) return Ok();
    }
    CFS_RETURN_IF_ERROR(Take(transaction, item, {parent, name}));
    for (const Item& sidecar : sidecars) {
      if (name.size() + sidecar.name.size() > kMaxNameBytes) continue;
      CFS_RETURN_IF_ERROR(Take(transaction, sidecar, {parent, name + sidecar.name}));
    }
    return Ok();
  }

  // If `file` is a SQLite database, removes the sidecars at `location` that belong to another
  // version, and returns the sidecars that it has in the source. May set header_query_.
  StatusOr<std::vector<Item>> PrepareSidecars(Transaction& transaction, const Item& file,
                                              const Likeness& likeness, const Location& location) {
    Tree& tree = transaction.tree();
    const bool is_in_tree = !frames_.empty();  // The listing then yields the source's sidecars.
    CFS_ASSIGN_OR_RETURN(const auto present, ListSidecarFiles(tree, location));
    if (present.empty() && is_in_tree) return std::vector<Item>();
    CFS_ASSIGN_OR_RETURN(std::vector<Item> own, source_->FindSidecars(file));
    CFS_ASSIGN_OR_RETURN(const auto database, Resolve(tree, location.directory, location.name));
    if ((present.empty() && own.empty()) || (database && database->is_directory))
      return std::vector<Item>();

    std::vector<pb::Content> contents = {likeness.content};
    std::map<std::string_view, pb::Content> own_contents;  // By suffix.
    for (const Item& sidecar : own) {
      CFS_ASSIGN_OR_RETURN(const auto state, source_->Describe(sidecar));
      if (!state || sidecar.action != Item::Action::kRestore) continue;
      contents.push_back(state->content);
      own_contents[sidecar.name] = state->content;
    }
    bool is_database_replaced = false;
    if (database) {
      CFS_ASSIGN_OR_RETURN(const pb::Content content, GetCurrentContent(tree, database->id));
      is_database_replaced = !IsSameContent(content, likeness.content);
    }
    std::vector<SidecarFile> outdated;
    for (const SidecarFile& sidecar : present) {
      CFS_ASSIGN_OR_RETURN(contents.emplace_back(), GetCurrentContent(tree, sidecar.node));
      const auto expected = own_contents.find(sidecar.suffix);
      if (is_database_replaced || expected == own_contents.end() ||
          !IsSameContent(contents.back(), expected->second)) {
        outdated.push_back(sidecar);
      }
    }
    if ((outdated.empty() && is_in_tree) || !IsSqliteGroup(file, std::move(contents)))
      return std::vector<Item>();

    CFS_RETURN_IF_ERROR(engine_.contents().Pin(FromProto(likeness.content)));
    for (const SidecarFile& sidecar : outdated) {
      CFS_RETURN_IF_ERROR(RemoveNameAndKeep(transaction, sidecar.location, false));
      if (own_contents.contains(sidecar.suffix)) continue;
      CFS_RETURN_IF_ERROR(AddOmission(tree, sidecar.location, summary_.removed_logs));
      const bool was_counted_as_extra =
          is_in_tree && !options_.removes_extras && summary_.extras > 0;
      if (was_counted_as_extra) --summary_.extras;
    }
    return own;
  }

  // True if `item`, of a tree at a moment, is a SQLite log whose database was not restored, so that
  // it would be beside another version. May set header_query_.
  StatusOr<bool> IsMismatchedLog(Tree& tree, const Item& item, const Likeness& likeness,
                                 const Location& location) {
    const std::optional<SidecarName> name = ParseSidecarName(location.name);
    if (!name || !options_.at.is_past() || !CheckName(name->database_name).ok()) return false;
    CFS_ASSIGN_OR_RETURN(const auto database,
                         Resolve(tree, location.directory, name->database_name));
    if (!database || database->is_directory) return false;
    CFS_ASSIGN_OR_RETURN(const pb::Content content, GetCurrentContent(tree, database->id));
    CFS_ASSIGN_OR_RETURN(const auto own_database, source_->FindSibling(item, name->database_name));
    if (own_database) {
      CFS_ASSIGN_OR_RETURN(const auto state, source_->Describe(*own_database));
      if (state && IsSameContent(state->content, content)) return false;
    }
    return IsSqliteGroup(item, {content, likeness.content});
  }

  // A directory that was deleted comes back as private as it was.
  StatusOr<NodeId> MakeParents(Transaction& transaction, Names names) const {
    constexpr size_t kMaxNewParents = 4096;
    Tree& tree = transaction.tree();
    NodeId parent = kRootNode;
    DirectorySet former = {kRootNode};
    for (size_t depth = 0; depth < names.size(); ++depth) {
      const Location location{parent, std::string(names[depth])};
      CFS_ASSIGN_OR_RETURN(former, DirectoriesAt(tree, PastName{former, location.name}));
      CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, parent, location.name));
      if (resident) {
        if (!resident->is_directory) {
          return Fail(Failure::kOther, JoinKey(names.first(depth + 1)) +
                                           " is not a directory; restore to another key with --to");
        }
        parent = resident->id;
        continue;
      }
      if (names.size() - depth > kMaxNewParents) {
        return Fail(Failure::kBadInput, "a restore makes at most 4096 parent directories");
      }
      CFS_ASSIGN_OR_RETURN(parent, CreateNode(transaction, location,
                                              {.mode = S_IFDIR | 0777, .umask = options_.umask}));
      if (former.empty()) continue;
      CFS_ASSIGN_OR_RETURN(const Likeness likeness, Likeness::Of(tree, former.back()));
      CFS_RETURN_IF_ERROR(ImitateAttributes(transaction, likeness, parent).status());
    }
    return parent;
  }

  void Enter(const Item& item, NodeId target, Timestamp mtime) {
    frames_.push_back({item, target});
    if (!options_.at.is_past()) return;
    frames_.back().mtime = mtime;
    frames_.back().phase = Frame::Phase::kExtras;
  }

  Status Take(Transaction& transaction, const Item& item, const Location& location) {
    if (item.action == Item::Action::kDeletedEarlier) {
      return AddOmission(transaction.tree(), location, summary_.deleted_earlier);
    }
    if (item.action == Item::Action::kTemporary) {
      return AddOmission(transaction.tree(), location, summary_.temporary);
    }
    if (item.action == Item::Action::kSuperseded) {
      return AddOmission(transaction.tree(), location, summary_.superseded);
    }
    if (item.action == Item::Action::kOnlySearch) {
      frames_.push_back({item, item.node});
      return Ok();
    }
    CFS_ASSIGN_OR_RETURN(const std::optional<Likeness> likeness, source_->Describe(item));
    if (!likeness) return AddOmission(transaction.tree(), location, summary_.retired);
    if (S_ISREG(likeness->type) && !frames_.empty()) {
      CFS_ASSIGN_OR_RETURN(const bool is_foreign,
                           IsMismatchedLog(transaction.tree(), item, *likeness, location));
      if (is_foreign) return AddOmission(transaction.tree(), location, summary_.temporary);
      if (!header_query_)
        CFS_RETURN_IF_ERROR(PrepareSidecars(transaction, item, *likeness, location).status());
      if (header_query_) return Ok();
    }
    CFS_RETURN_IF_ERROR(engine_.contents().Pin(FromProto(likeness->content)));
    attribute_bytes_ += likeness->attributes.ByteSizeLong();

    const auto twin = twins_.find(item.node);
    CFS_ASSIGN_OR_RETURN(
        const Imitation made,
        Imitate(transaction, *likeness, location,
                twin == twins_.end() ? std::nullopt : std::optional(twin->second)));
    if (made.outcome == Imitation::Outcome::kBlocked) {
      return AddOmission(transaction.tree(), location, summary_.blocked);
    }
    ++(made.outcome == Imitation::Outcome::kChanged ? summary_.restored : summary_.unchanged);
    if (S_ISDIR(likeness->type)) {
      Enter(item, made.node, likeness->mtime);
    } else if (likeness->may_have_links) {
      twins_.emplace(item.node, made.node);
    }
    return Ok();
  }

  static Status AddOmission(Tree& tree, const Location& location, OmittedNames& omitted) {
    if (++omitted.count > OmittedNames::kMaxKeys) return Ok();
    CFS_ASSIGN_OR_RETURN(const std::string parent, PathOf(tree, location.directory));
    omitted.keys.push_back(KeyBeneath(parent, location.name));
    return Ok();
  }

  Status Advance(Transaction& transaction) {
    if (!removal_.done()) return removal_.Step(transaction);
    switch (frames_.back().phase) {
      case Frame::Phase::kExtras:
        return FindExtras(transaction.tree(), frames_.back());
      case Frame::Phase::kEntries:
        return TakeEntries(transaction);
      case Frame::Phase::kTimes:
        break;
    }
    const Frame frame = std::move(frames_.back());
    frames_.pop_back();
    CFS_ASSIGN_OR_RETURN(const Attributes now, AttributesOf(transaction.tree(), frame.target));
    if (!frame.mtime || frame.mtime == now.mtime) return Ok();
    return ChangeAttributes(transaction, frame.target, {.mtime = frame.mtime});
  }

  Status FindExtras(Tree& tree, Frame& frame) {
    CFS_ASSIGN_OR_RETURN(const auto entries,
                         ListEntries(tree, frame.target, frame.position, kNamesPerStep));
    for (const DirectoryEntry& entry : entries) {
      CFS_ASSIGN_OR_RETURN(const bool is_extra, source_->Lacks(frame.source, entry));
      if (!is_extra) continue;
      ++summary_.extras;
      if (options_.removes_extras) removal_.Add({frame.target, entry.name});
    }
    frame.position = entries.size() == kNamesPerStep ? entries.back().position : "";
    if (frame.position.empty()) frame.phase = Frame::Phase::kEntries;
    return Ok();
  }

  Status TakeEntries(Transaction& transaction) {
    const size_t at = frames_.size() - 1;  // Subdirectories go on top of it.
    CFS_ASSIGN_OR_RETURN(const RestoreSource::Listing listing,
                         source_->List(frames_[at].source, frames_[at].position));
    attribute_bytes_ = 0;
    for (const Item& item : listing.items) {
      // A transaction must fit in a segment.
      if (item.action == Item::Action::kRestore && attribute_bytes_ > kMaxStepAttributeBytes)
        return Ok();
      CFS_RETURN_IF_ERROR(Take(transaction, item, {frames_[at].target, item.name}));
      if (header_query_) return Ok();
      frames_[at].position = item.next;
    }
    if (listing.next) {
      frames_[at].position = *listing.next;
    } else {
      frames_[at].phase = Frame::Phase::kTimes;
    }
    return Ok();
  }

  Engine& engine_;
  const std::unique_ptr<RestoreSource> source_;
  const RestoreOptions& options_;
  RestoreSummary summary_;
  std::vector<Frame> frames_;
  TreeRemoval removal_;
  absl::flat_hash_map<NodeId, NodeId> twins_;  // What stands for each file with several names.
  size_t attribute_bytes_ = 0;
  std::optional<HeaderQuery> header_query_;
  absl::flat_hash_map<NodeId, bool> is_sqlite_by_node_;
};

StatusOr<std::unique_ptr<RestoreSource>> SourceFor(Vault& vault, std::string_view key,
                                                   const RestoreOptions& options) {
  if (options.at.is_past()) return RestoreSource::OfMoment(options.at);
  if (!options.version) return CreateUndeleteSource(options.includes_earlier_deletes);
  CFS_ASSIGN_OR_RETURN(const HistoryEntry found, FindInHistory(vault, key, *options.version));
  return RestoreSource::OfVersion(found.file, found.version);
}

}  // namespace

StatusOr<RestoreSummary> Restore(Vault& vault, std::string_view key,
                                 const RestoreOptions& options) {
  if (options.version && options.at.is_past()) {
    return Fail(Failure::kBadInput, "a restore takes a version or a moment, not both");
  }
  CFS_ASSIGN_OR_RETURN(const auto from, SplitKey(key));
  CFS_ASSIGN_OR_RETURN(const auto to, SplitKey(options.to ? *options.to : key));
  Engine& engine = vault.engine();
  CFS_RETURN_IF_ERROR(engine.Admit(0));
  CFS_RETURN_IF_ERROR(PrepareAnyReference(engine));
  // What is about to be replaced must be in history.
  CFS_RETURN_IF_ERROR(engine.files().SaveAllWrites());
  CFS_ASSIGN_OR_RETURN(auto source, SourceFor(vault, key, options));
  StatusOr<RestoreSummary> summary = Restorer(engine, std::move(source), options).Run(from, to);
  if (summary.ok()) CFS_RETURN_IF_ERROR(vault.Sync());
  return summary;
}

}  // namespace cipherfs
