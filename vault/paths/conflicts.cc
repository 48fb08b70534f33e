#include "vault/paths/conflicts.h"

#include <absl/container/flat_hash_set.h>

#include <map>
#include <ranges>
#include <utility>

#include "vault/engine.h"
#include "vault/paths/key.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

constexpr size_t kNamesSearchedAtOnce = 256;

// Names clash within one directory, which the index lists, or across directories that show as one.
class ConflictFinder {
 public:
  ConflictFinder(ConflictScope scope, ConflictVisitor visit) : scope_(scope), visit_(visit) {}

  bool done() const { return !from_ && merged_.empty(); }
  Status TakeTurn(Tree& tree) {
    return from_ ? ReadContestedNames(tree) : ReadMergedDirectory(tree);
  }

 private:
  Status ReadContestedNames(Tree& tree) {
    size_t seen = 0;
    const std::string from = *std::exchange(from_, std::nullopt);
    return ScanRows(tree.index(), rows::Key(rows::kContested), from,
                    [&](std::string_view key, std::string_view) -> StatusOr<bool> {
                      if (++seen > kNamesSearchedAtOnce) {
                        from_ = key;
                        return false;
                      }
                      CFS_RETURN_IF_ERROR(Examine(tree, rows::LoadId<NodeId>(key.substr(1)),
                                                  key.substr(1 + rows::kIdBytes)));
                      return true;
                    });
  }

  Status ReadMergedDirectory(Tree& tree) {
    const auto [directory, after] = std::move(merged_.back());
    merged_.pop_back();
    const auto entries = ListEntries(tree, directory, after, kNamesSearchedAtOnce);
    if (!entries.ok()) return PosixErrorOf(entries.status()) ? Ok() : entries.status();
    if (entries->size() == kNamesSearchedAtOnce)
      merged_.emplace_back(directory, entries->back().position);
    for (const DirectoryEntry& entry : *entries) {
      const size_t end = entry.position.find('\0');
      if (end == std::string::npos && !S_ISDIR(entry.attributes.mode)) continue;
      CFS_RETURN_IF_ERROR(Examine(tree, directory, entry.position.substr(0, end)));
    }
    return Ok();
  }

  Status Examine(Tree& tree, NodeId directory, std::string_view name) {
    CFS_ASSIGN_OR_RETURN(const std::vector<Resident> residents, ResidentsOf(tree, directory, name));
    for (const Resident& resident : residents) {
      if (resident.is_directory && scope_ == ConflictScope::kAll) {
        CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree.MergedWith(resident.id));
        if (members.size() > 1 && seen_.insert(resident.id).second)
          merged_.emplace_back(resident.id, "");
      }
      if (resident.is_conflict_copy())
        CFS_RETURN_IF_ERROR(visit_(tree, {directory, std::string(name)}, resident));
    }
    return Ok();
  }

  const ConflictScope scope_;
  const ConflictVisitor visit_;
  std::optional<std::string> from_ = "";
  std::vector<std::pair<NodeId, std::string>> merged_;  // With the position to list on from.
  absl::flat_hash_set<NodeId> seen_;
};

}  // namespace

Status ScanConflictCopies(Catalog& catalog, ConflictScope scope, ConflictVisitor visit,
                          absl::FunctionRef<Status()> after_batch) {
  ConflictFinder finder(scope, visit);
  while (!finder.done()) {
    CFS_RETURN_IF_ERROR(catalog.ReadInTurn([&](Tree& tree) { return finder.TakeTurn(tree); }));
    CFS_RETURN_IF_ERROR(after_batch());
  }
  return Ok();
}

StatusOr<std::vector<Conflict>> ListConflicts(Vault& vault) {
  Ledger& ledger = vault.engine().ledger();
  CFS_RETURN_IF_ERROR(ledger.Read([](Tree& tree) { return tree.CheckLayout(); }));
  return ledger.Healing([&]() -> StatusOr<std::vector<Conflict>> {
    std::map<std::string, Conflict> found;
    const auto add = [&](Tree& tree, const Location& lost, const Resident& copy) -> Status {
      CFS_ASSIGN_OR_RETURN(const std::string parent, PathOf(tree, lost.directory));
      CFS_ASSIGN_OR_RETURN(const Attributes attributes, AttributesOf(tree, copy.id));
      const std::string key = KeyBeneath(parent, copy.shown_as);
      found[key] = {{key, attributes}, KeyBeneath(parent, lost.name)};
      return Ok();
    };
    CFS_RETURN_IF_ERROR(
        ScanConflictCopies(ledger.catalog(), ConflictScope::kAll, add, [] { return Ok(); }));
    return found | std::views::values | std::views::as_rvalue | std::ranges::to<std::vector>();
  });
}

}  // namespace cipherfs
