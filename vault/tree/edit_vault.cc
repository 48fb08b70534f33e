#include "vault/tree/edit_vault.h"

#include "vault/tree/rows.h"

namespace cipherfs {

StatusOr<SnapshotInfo> AddSnapshot(Transaction& transaction, std::string_view name) {
  Tree& tree = transaction.tree();
  pb::Snapshot snapshot;
  snapshot.set_name(std::string(name));
  snapshot.set_had_conflicts(tree.may_have_conflicts());
  snapshot.set_uses_application_rules(true);
  CFS_RETURN_IF_ERROR(tree.ForEachLog([&](const Tree::LogSpan& span) {
    RecordId{.time = span.last, .log = span.log}.AppendTo(*snapshot.mutable_log_ends());
  }));
  CFS_RETURN_IF_ERROR(
      tree.ForEachDroppedMove([&](RecordId move) { Set(snapshot.add_dropped_moves(), move); }));
  CFS_RETURN_IF_ERROR(tree.index().Scan(
      rows::Key(rows::kSurvivor), {}, [&](std::string_view key, std::string_view) {
        Set(snapshot.add_survivors(), rows::LoadId<NodeId>(key.substr(1)));
        return true;
      }));

  SnapshotInfo info{transaction.next_id().As<SnapshotId>(), std::string(name), transaction.now()};
  transaction.Add().mutable_snapshot()->Swap(&snapshot);
  CFS_RETURN_IF_ERROR(transaction.Commit());
  return info;
}

Status EndSnapshot(Transaction& transaction, SnapshotId snapshot) {
  Set(transaction.Add().mutable_end_snapshot()->mutable_snapshot(), snapshot);
  return transaction.Commit();
}

StatusOr<std::optional<std::string>> SettingOf(const Tree& tree, std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const auto record,
                       ReadRow<pb::Record>(tree.index(), rows::Key(rows::kSetting, name)));
  if (!record) return std::nullopt;
  return record->setting().value();
}

Status ChangeSetting(Transaction& transaction, std::string_view name, std::string_view value) {
  pb::Setting& setting = *transaction.Add().mutable_setting();
  setting.set_name(std::string(name));
  setting.set_value(std::string(value));
  return transaction.Commit();
}

}  // namespace cipherfs
