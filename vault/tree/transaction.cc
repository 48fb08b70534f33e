#include "vault/tree/transaction.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;
using Records = google::protobuf::RepeatedPtrField<pb::Record>;

// Cuts a Retire down to the versions of `log`, and returns whether a non-admin may write the rest.
bool RestrictRetireToLog(pb::Record& record, LogId log) {
  const std::string_view closed_version = record.retire().closed_version();
  if (closed_version.size() == rows::kRetiredVersionBytes &&
      rows::LoadId<VersionId>(closed_version.substr(rows::kIdBytes)).log != log) {
    return false;
  }
  std::string own;
  for (std::string_view rest = record.retire().versions();
       rest.size() >= rows::kRetiredVersionBytes; rest.remove_prefix(rows::kRetiredVersionBytes)) {
    if (rows::LoadId<VersionId>(rest.substr(rows::kIdBytes)).log == log)
      own += rest.substr(0, rows::kRetiredVersionBytes);
  }
  record.mutable_retire()->set_versions(std::move(own));
  return record.retire().reason() != pb::PURGED;
}

// Returns whether `record` counts, which may take cutting it down. The switch has no default, so
// that a new type of record does not compile until it is listed.
bool Authorize(pb::Record& record, const Authority& authority) {
  const auto is_writer = [&](std::string_view author) {
    return !authority.device || author == authority.device->view();
  };
  switch (record.body_case()) {
    case pb::Record::kPlace:
    case pb::Record::kUnlink:
    case pb::Record::kVersion:
    case pb::Record::kAttr:
    case pb::Record::kLocator:
    case pb::Record::kBlocks:
    case pb::Record::kLogStart:
    case pb::Record::kSnapshot:
      return true;
    case pb::Record::kAnswer:
      return is_writer(record.answer().author());
    case pb::Record::kRetire:
      return authority.is_admin || RestrictRetireToLog(record, authority.log);
    case pb::Record::kCondemnation:
      return authority.is_admin && is_writer(record.condemnation().author());
    case pb::Record::kDrop:
    case pb::Record::kEndCondemnation:
    case pb::Record::kEndSnapshot:
    case pb::Record::kSetting:
      return authority.is_admin;
    case pb::Record::BODY_NOT_SET:
      break;
  }
  return false;
}

Status ApplyAll(Tree& tree, Records& records, const Authority& authority) {
  for (const pb::Record& record : records) {
    if (record.body_case() == pb::Record::BODY_NOT_SET)
      return Damage("a record has an unknown type");
  }
  const auto is_denied = [&](pb::Record& record) { return !Authorize(record, authority); };
  records.erase(std::remove_if(records.begin(), records.end(), is_denied), records.end());
  return tree.Apply({records.data(), static_cast<size_t>(records.size())});
}

}  // namespace

Transaction::Transaction(Tree& tree, LogId log, Timestamp now, std::string& output, bool is_admin)
    : tree_(tree),
      now_(now),
      is_admin_(is_admin),
      output_(output),
      next_id_{.time = std::max(NanosOf(now), tree.totals().latest_time() + 1), .log = log} {}

pb::Record& Transaction::Add() {
  pb::Record& record = *records_.Add();
  Set(record.mutable_id(), next_id_);
  Set(record.mutable_wall(), now_);
  record.set_clock_skew_nanos(clock_skew_nanos_);
  ++next_id_.time;
  return record;
}

pb::Record& Transaction::Add(NodeId node) {
  pb::Record& record = Add();
  Set(record.mutable_node(), node);
  return record;
}

Status Transaction::Commit() {
  failure_.Update(ApplyAll(tree_, records_, {is_admin_, next_id_.log}));
  CFS_RETURN_IF_ERROR(failure_);
  for (const pb::Record& record : records_) AppendRecord(record, output_);
  records_.Clear();
  return Ok();
}

Status Transaction::ApplyForeign(std::string_view records, const Authority& authority) {
  failure_.Update(ApplyRecords(tree_, records, authority));
  return failure_;
}

void AppendRecord(const pb::Record& record, std::string& records) {
  const auto size = static_cast<uint32_t>(record.ByteSizeLong());
  const size_t start = records.size();
  records.resize(start + CodedOutputStream::VarintSize32(size) + size);
  record.SerializeWithCachedSizesToArray(
      CodedOutputStream::WriteVarint32ToArray(size, reinterpret_cast<uint8_t*>(&records[start])));
}

Status TakeRecord(std::string_view& records, pb::Record& first) {
  CodedInputStream input(reinterpret_cast<const uint8_t*>(records.data()),
                         static_cast<int>(records.size()));
  int size = 0;
  if (input.ReadVarintSizeAsInt(&size)) {
    const auto start = static_cast<size_t>(input.CurrentPosition());
    if (input.Skip(size) && ParseMessage(records.substr(start, size), first)) {
      records.remove_prefix(start + size);
      return Ok();
    }
  }
  return Damage("a record cannot be read");
}

Status ApplyRecords(Tree& tree, std::string_view records, const Authority& authority) {
  // Parsed records take ten times their stored size, so only this many are held at once.
  constexpr int kGroupSize = 256;
  Records group;
  while (!records.empty()) {
    CFS_RETURN_IF_ERROR(TakeRecord(records, *group.Add()));
    if (group.size() == kGroupSize) {
      CFS_RETURN_IF_ERROR(ApplyAll(tree, group, authority));
      group.Clear();
    }
  }
  return ApplyAll(tree, group, authority);
}

}  // namespace cipherfs
