#include "vault/sync/revoked_records.h"

#include <algorithm>
#include <map>
#include <set>

#include "vault/engine.h"
#include "vault/ledger/journal.pb.h"
#include "vault/log/segment_log.h"
#include "vault/members/membership.h"
#include "vault/settings/settings.h"
#include "vault/sync/pack_inventory.h"
#include "vault/sync/vouching.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

constexpr std::string_view kWithdrawnSetting = "withdrawn_for";

enum class Vouchers : uint8_t { kCuts, kCutsAndWriters };

StatusOr<std::vector<Digest>> FindUnvouched(Engine& engine, Vouchers vouchers) {
  const auto membership = engine.directory().membership();
  Vouching vouching;
  std::vector<Digest> revoked;
  std::vector<Digest> trusted = membership->cuts();
  CFS_RETURN_IF_ERROR(engine.ledger().Read([&](Tree&) {
    return engine.ledger().parts().segments.ForEachHeader(
        [&](const Digest& digest, const SegmentHeader& header) {
          vouching.SetAside(digest, header.Dependencies());
          if (membership->IsRevoked(header.grant)) {
            revoked.push_back(digest);
          } else if (vouchers == Vouchers::kCutsAndWriters) {
            trusted.push_back(digest);
          }
        });
  }));
  vouching.Vouch(trusted);
  std::erase_if(revoked, [&](const Digest& digest) { return vouching.IsVouched(digest); });
  return revoked;
}

// Passes over a segment that is lost.
Status ForEachRecord(Engine& engine, const std::vector<Digest>& segments,
                     absl::FunctionRef<void(const pb::Record&)> visit) {
  for (const Digest& digest : segments) {
    const StatusOr<std::string> bytes = engine.ledger().parts().segments.ReadStored(digest);
    if (FailureOf(bytes.status()) == Failure::kDamage) continue;
    CFS_RETURN_IF_ERROR(bytes.status());
    CFS_ASSIGN_OR_RETURN(const Segment segment,
                         OpenSegment(*bytes, *engine.directory().membership()));
    pb::SegmentPayload payload;
    if (!ParseMessage(segment.payload, payload)) continue;
    pb::Record record;
    for (std::string_view rest = payload.records(); !rest.empty(); visit(record)) {
      CFS_RETURN_IF_ERROR(TakeRecord(rest, record));
    }
  }
  return Ok();
}

struct Showing {
  bool is_directory = false;
  std::vector<Location> names = {};
};

// Of `nodes`, and of every directory above them.
std::map<NodeId, Showing> ShowingOf(Engine& engine, std::vector<NodeId> nodes) {
  std::map<NodeId, Showing> all;
  while (!nodes.empty()) {
    const NodeId node = nodes.back();
    nodes.pop_back();
    if (all.contains(node)) continue;
    Showing& showing = all[node] = engine.ledger().Read([&](Tree& tree) {
      const StatusOr<NodeView> view = ViewNode(tree, node);
      if (!view.ok()) return Showing();
      return Showing{view->is_directory(), NamesOf(tree, node).value_or(std::vector<Location>())};
    });
    for (const Location& name : showing.names) nodes.push_back(name.directory);
  }
  return all;
}

// `after` has every node of `before`.
TreeChanges Difference(std::map<NodeId, Showing> before, const std::map<NodeId, Showing>& after) {
  TreeChanges changes;
  for (const auto& [node, now] : after) {
    const Showing& old = before[node];
    const bool is_directory = old.is_directory || now.is_directory;
    (is_directory ? changes.directories : changes.replaced_files).push_back(node);
    if (is_directory && old.names == now.names) continue;
    changes.names.append_range(old.names);
    changes.names.append_range(now.names);
  }
  return changes;
}

Status Withdraw(Engine& engine, const std::vector<Digest>& segments) {
  std::set<NodeId> touched;
  CFS_RETURN_IF_ERROR(ForEachRecord(engine, segments, [&](const pb::Record& record) {
    if (record.has_node()) touched.insert(NodeOf(record.node()));
    if (record.has_unlink()) touched.insert(NodeOf(record.unlink().directory()));
  }));
  const std::map<NodeId, Showing> before = ShowingOf(engine, {touched.begin(), touched.end()});

  std::vector<NodeId> nodes;
  nodes.reserve(before.size());
  for (const auto& [node, showing] : before) nodes.push_back(node);
  CFS_RETURN_IF_ERROR(engine.ledger().Withdraw(segments));
  engine.inventory().Forget();
  engine.files().Show(Difference(before, ShowingOf(engine, nodes)));
  if (const auto listener = engine.files().listener())
    listener->PastChanged(ChangeListener::Past::kTimesAndSnapshots);
  return Ok();
}

}  // namespace

StatusOr<bool> WithdrawUnvouchedRecords(Engine& engine) {
  const auto membership = engine.directory().membership();
  const bool only_reads = membership->HasRole(Role::kReader) && !membership->HasRole(Role::kWriter);
  if (!only_reads || membership->revocations().empty()) return false;
  Sha256 hash;
  for (const Digest& revocation : membership->revocations()) hash.Update(revocation.view());
  const std::string revocations = hash.Finish().Hex();
  Settings& settings = engine.directory().settings();
  CFS_ASSIGN_OR_RETURN(const auto done, settings.Get(kWithdrawnSetting));
  if (done == revocations) return false;

  CFS_ASSIGN_OR_RETURN(const auto segments, FindUnvouched(engine, Vouchers::kCutsAndWriters));
  if (!segments.empty()) CFS_RETURN_IF_ERROR(Withdraw(engine, segments));
  CFS_RETURN_IF_ERROR(settings.Set(kWithdrawnSetting, revocations));
  return !segments.empty();
}

StatusOr<LateChanges> FindLateChanges(Engine& engine) {
  LateChanges late;
  const auto membership = engine.directory().membership();
  if (membership->revocations().empty() || membership->is_revoked()) return late;
  CFS_ASSIGN_OR_RETURN(const auto segments, FindUnvouched(engine, Vouchers::kCuts));
  std::set<NodeId> nodes;
  CFS_RETURN_IF_ERROR(ForEachRecord(engine, segments, [&](const pb::Record& record) {
    if (record.has_log_start() || record.has_locator() || record.has_blocks() ||
        record.has_answer())
      return;
    ++late.records;
    if (record.has_node() && nodes.size() < LateChanges::kMaxKeys)
      nodes.insert(NodeOf(record.node()));
  }));
  std::set<std::string> keys;
  for (const NodeId node : nodes) {
    keys.insert(
        engine.ledger().Read([&](Tree& tree) { return PathOf(tree, node); }).value_or(node.Hex()));
  }
  late.keys.assign(keys.begin(), keys.end());
  return late;
}

}  // namespace cipherfs
