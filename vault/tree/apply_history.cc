// The rows about versions, snapshots and settings.

#include <algorithm>
#include <string>

#include "vault/tree/applier.h"
#include "vault/tree/rows.h"
#include "vault/tree/versions.h"

namespace cipherfs {

Status Applier::AddVersionSummary(const pb::Record& record, bool is_late) {
  const pb::Version& version = record.version();
  const std::string key = VersionKey(NodeOf(record.node()), VersionIdOf(record));
  pb::VersionSummary summary;
  bool is_new = true;
  if (is_late || version.adopted()) {
    CFS_ASSIGN_OR_RETURN(const auto known, ReadRow<pb::VersionSummary>(index_, key));
    is_new = !known || !known->has_record();
    if (!is_new && IdOf(known->record()) < IdOf(record.id())) return Ok();
    if (known) {
      summary.set_retirement(known->retirement());
      summary.set_is_closed(known->is_closed());
    }
  }
  *summary.mutable_record() = record.id();
  *summary.mutable_wall() = record.wall();
  *summary.mutable_mtime() = version.mtime();
  summary.set_is_autosave(version.is_autosave());
  summary.set_size(version.content().size());
  summary.set_data_bytes(version.content().data_bytes());
  if (!version.adopted()) *summary.mutable_parents() = version.parents();
  index_.Put(key, summary.SerializeAsString());
  if (is_new) totals_.set_versions(totals_.versions() + 1);
  return Ok();
}

Status Applier::AddRetire(const pb::Retire& retire) {
  if (!retire.closed_version().empty()) {
    const std::string_view closed = retire.closed_version();
    if (closed.size() != rows::kRetiredVersionBytes) return Ok();
    const std::string key = VersionKey(rows::LoadId<NodeId>(closed),
                                       rows::LoadId<VersionId>(closed.substr(rows::kIdBytes)));
    CFS_ASSIGN_OR_RETURN(auto summary, ReadRow<pb::VersionSummary>(index_, key));
    if (!summary) summary.emplace();
    summary->set_is_closed(true);
    index_.Put(key, summary->SerializeAsString());
    return Ok();
  }
  totals_.set_has_retired(true);
  for (std::string_view rest = retire.versions(); !rest.empty();
       rest.remove_prefix(rows::kRetiredVersionBytes)) {
    const std::string key = VersionKey(rows::LoadId<NodeId>(rest),
                                       rows::LoadId<VersionId>(rest.substr(rows::kIdBytes)));
    CFS_ASSIGN_OR_RETURN(auto summary, ReadRow<pb::VersionSummary>(index_, key));
    if (!summary) summary.emplace();
    summary->set_retirement(std::max(summary->retirement(), retire.reason()));
    index_.Put(key, summary->SerializeAsString());
  }
  return Ok();
}

Status Applier::AddSnapshot(const pb::Record& record) {
  const std::string key = rows::Key(rows::kSnapshot, IdOf(record.id()));
  CFS_ASSIGN_OR_RETURN(const auto known, index_.Get(key));
  if (known) return Ok();
  pb::Record summary;
  *summary.mutable_id() = record.id();
  *summary.mutable_wall() = record.wall();
  summary.mutable_snapshot()->set_name(record.snapshot().name());
  index_.Put(key, summary.SerializeAsString());
  return Ok();
}

Status Applier::AddSetting(const pb::Record& record) {
  const std::string key = rows::Key(rows::kSetting, record.setting().name());
  CFS_ASSIGN_OR_RETURN(const auto known, ReadRow<pb::Record>(index_, key));
  if (!known || IdOf(known->id()) < IdOf(record.id())) index_.Put(key, record.SerializeAsString());
  return Ok();
}

}  // namespace cipherfs
