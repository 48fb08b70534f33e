#include "vault/history/deleted.h"

#include <string>
#include <utility>

#include "vault/engine.h"
#include "vault/history/path_walk.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

using WalkStart = StatusOr<PathWalk> (*)(Tree&, std::string_view);

StatusOr<KeyPage> ListDeleted(Engine& engine, WalkStart start, std::string_view scope, size_t limit,
                              std::string_view token) {
  constexpr int kPathsPerTurn = 128;
  CFS_RETURN_IF_ERROR(CheckPageLimit(limit));
  CFS_ASSIGN_OR_RETURN(const auto position, ParsePageToken(token));
  CFS_ASSIGN_OR_RETURN(PathWalk walk, engine.ledger().Read([&](Tree& tree) -> StatusOr<PathWalk> {
    CFS_ASSIGN_OR_RETURN(PathWalk started, start(tree, scope));
    CFS_RETURN_IF_ERROR(started.Resume(tree, position));
    return started;
  }));

  KeyPage page;
  std::string last_position;
  bool done = false;
  const auto take_turn = [&](Tree& tree) -> Status {
    for (int i = 0; i < kPathsPerTurn && !done; ++i) {
      CFS_ASSIGN_OR_RETURN(const auto name, walk.Next(tree));
      done = !name;
      if (done) break;
      CFS_ASSIGN_OR_RETURN(const auto deletion, DeletionAt(tree, *name));
      if (!deletion) continue;
      done = page.entries.size() == limit;
      if (done) {
        page.next = MakePageToken(last_position);
        break;
      }
      CFS_ASSIGN_OR_RETURN(const Attributes attributes, AttributesOf(tree, deletion->node));
      page.entries.push_back({walk.key(), attributes, deletion->time});
      last_position = walk.position();
    }
    return Ok();
  };
  while (!done) CFS_RETURN_IF_ERROR(engine.ledger().catalog().ReadInTurn(take_turn));
  return page;
}

}  // namespace

StatusOr<KeyPage> ListDeletedKey(Vault& vault, std::string_view key, size_t limit,
                                 std::string_view token) {
  return vault.engine().ledger().Healing(
      [&] { return ListDeleted(vault.engine(), PathWalk::OfKey, key, limit, token); });
}

StatusOr<KeyPage> ListDeletedPrefix(Vault& vault, std::string_view prefix, size_t limit,
                                    std::string_view token) {
  return vault.engine().ledger().Healing(
      [&] { return ListDeleted(vault.engine(), PathWalk::OfPrefix, prefix, limit, token); });
}

}  // namespace cipherfs
