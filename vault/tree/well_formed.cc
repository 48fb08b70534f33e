#include "vault/tree/well_formed.h"

#include <sys/stat.h>

#include "storage/crypto/sha256.h"
#include "vault/tree/proto_types.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

bool IsWellPlaced(const pb::Place& place, RecordId id, NodeId node) {
  const bool known_type = (place.type() & ~uint32_t{S_IFMT}) == 0 && place.type() != 0;
  // A directory can only be named after it was made, which keeps creations free of cycles.
  return known_type && CheckName(place.name()).ok() && node != kRootNode &&
         IdOf(place.directory()) < id && (place.type() != S_IFDIR || NodeOf(place.entry()) == node);
}

}  // namespace

Status CheckName(std::string_view name) {
  if (name.size() > kMaxNameBytes) return PosixError(ENAMETOOLONG);
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    return PosixError(EINVAL);
  }
  return Ok();
}

bool IsWellFormed(const pb::Record& record) {
  const RecordId id = IdOf(record.id());
  if (IdOf(record.node()) > id) return false;
  switch (record.body_case()) {
    case pb::Record::kPlace:
      return IsWellPlaced(record.place(), id, NodeOf(record.node()));
    case pb::Record::kVersion:
      return record.version().content().size() <= kMaxFileBytes &&
             CheckName(record.version().name()).ok();
    case pb::Record::kAttr:
      return record.attr().permissions() <= ALLPERMS &&
             record.attr().link_target().size() <= kMaxLinkTargetBytes;
    case pb::Record::kLocator:
      return record.locator().pack().size() == Digest::kSize &&
             record.locator().padding() <= kKiB &&
             record.locator().units().size() ==
                 Digest::kSize * static_cast<size_t>(record.locator().sealed_sizes_size());
    case pb::Record::kDrop:
      return record.drop().packs().size() % Digest::kSize == 0;
    case pb::Record::kBlocks:
      return record.blocks().pack().size() == Digest::kSize &&
             record.blocks().digests().size() <= 4 * kKiB;
    case pb::Record::kCondemnation:
      return record.condemnation().packs().size() % Digest::kSize == 0 &&
             record.condemnation().replacements().size() % Digest::kSize == 0;
    case pb::Record::kAnswer:
      return record.answer().vetoed().size() % Digest::kSize == 0;
    case pb::Record::kRetire:
      return record.retire().versions().size() % rows::kRetiredVersionBytes == 0 &&
             pb::Retirement_IsValid(record.retire().reason());
    case pb::Record::kSnapshot:
      return CheckName(record.snapshot().name()).ok() &&
             record.snapshot().log_ends().size() % rows::kIdBytes == 0;
    case pb::Record::kEndCondemnation:
    case pb::Record::kEndSnapshot:
    case pb::Record::kSetting:
    case pb::Record::kUnlink:
    case pb::Record::kLogStart:
      return true;
    case pb::Record::BODY_NOT_SET:
      break;
  }
  return false;
}

}  // namespace cipherfs
