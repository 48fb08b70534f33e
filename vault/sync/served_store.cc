#include "vault/sync/served_store.h"

#include <cerrno>
#include <utility>

#include "storage/cas/cas.h"
#include "vault/engine.h"
#include "vault/members/roster.h"
#include "vault/members/statement.h"
#include "vault/partial/keeper.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {

ServedStore::ServedStore(Parts parts, const VerifyingKey& client)
    : Store("a peer"), parts_(std::move(parts)), client_(client) {}

bool ServedStore::keeps_everything() const {
  // A device is no second copy of itself.
  return !parts_.engine.keeper().is_partial() &&
         client_ != parts_.engine.directory().identity().signing.public_key();
}

Status ServedStore::DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
                          const StoreCall& /*call*/) {
  Engine& engine = parts_.engine;
  if (engine.directory().membership()->RoleOf(client_) < Role::kWriter) {
    return Fail(Failure::kNotPermitted, "it takes nothing from a reader");
  }
  const std::optional<SegmentPlace> segment = ParseSegmentKey(key);
  if (key == PackKey(sha256)) {
    CFS_RETURN_IF_ERROR(engine.AdmitOnDisk(bytes.size()));
    CFS_RETURN_IF_ERROR(parts_.transfers.Keep(sha256, bytes));
  } else if (segment && segment->digest == sha256) {
    CFS_RETURN_IF_ERROR(TakeSegment(sha256, bytes));
  } else if (key == MemberKey(sha256) && bytes.size() <= MemberObject::kMaxBytes) {
    const std::string object(bytes);
    CFS_ASSIGN_OR_RETURN(const auto intake, engine.directory().roster().AddMemberObjects(
                                                {&object, 1}, Roster::IfVoid::kKeep));
    if (!intake.waiting.empty() || !intake.refused.empty())
      return Fail(Failure::kOther, "a member object has no proof");
  } else if (key == HeadKey(DeviceTagOf(client_), sha256) && bytes.size() <= Statement::kMaxBytes) {
    if (const StatusOr<Head> head = Head::Open(bytes, *engine.directory().membership()); head.ok())
      CFS_RETURN_IF_ERROR(parts_.intake.ApplyDeferredThrough(head->tips));
    parts_.heads.Put(DeviceTagOf(client_), key, bytes);
  } else {
    return Fail(Failure::kBadInput, "an object does not match its key");
  }
  parts_.took_something();
  return Ok();
}

Status ServedStore::TakeSegment(const Digest& digest, std::string_view bytes) const {
  // A remaining writer vouches for what it sends, even if a revoked device wrote it.
  CFS_ASSIGN_OR_RETURN(const SegmentLog::Fetched fetched,
                       parts_.engine.ledger().parts().segments.Inspect(digest, std::string(bytes)));
  CFS_ASSIGN_OR_RETURN(const auto outcome, parts_.intake.Offer(fetched, name()));
  if (outcome == SegmentIntake::Outcome::kTaken || outcome == SegmentIntake::Outcome::kDeferred)
    return Ok();
  return Fail(Failure::kOther, outcome == SegmentIntake::Outcome::kEarly
                                   ? "a segment came before one that it depends on"
                                   : "a segment is malformed");
}

StatusOr<std::optional<std::string>> ServedStore::Find(std::string_view key) const {
  Engine& engine = parts_.engine;
  if (key == kLabelKey) return LabelOf(engine.directory().vault_id());
  if (key.starts_with(kHeadsPrefix)) return parts_.heads.Find(key);
  if (const std::optional<Digest> name = ParseMemberKey(key)) {
    const auto membership = engine.directory().membership();
    const auto found = membership->objects().find(*name);
    if (found != membership->objects().end()) return found->second;
  }
  SegmentLog& segments = engine.ledger().parts().segments;
  const std::optional<SegmentPlace> place = ParseSegmentKey(key);
  if (!place || !segments.Contains(place->digest)) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(std::string bytes, segments.ReadStored(place->digest));
  return bytes;
}

Store::ReadResult ServedStore::Read(std::string_view key, std::optional<uint64_t> offset,
                                    MutableBytes out) const {
  const std::optional<Digest> pack = ParsePackKey(key);
  if (!pack) {
    CFS_ASSIGN_OR_RETURN(const std::optional<std::string> bytes, Find(key));
    if (!bytes) return std::nullopt;
    if (!offset && bytes->size() > out.size()) return TooLarge(key, out.size());
    return bytes->copy(out.data(), out.size(),
                       std::min<uint64_t>(offset.value_or(0), bytes->size()));
  }
  CFS_RETURN_IF_ERROR(parts_.engine.contents().units().large().WaitDurable());
  const auto leaf = parts_.engine.packs().OpenLeaf({.digest = *pack});
  if (SystemErrorOf(leaf.status()) == ENOENT) return std::nullopt;
  CFS_RETURN_IF_ERROR(leaf.status());
  CFS_ASSIGN_OR_RETURN(const uint64_t size, (*leaf)->Size());
  if (!offset && size > out.size()) return TooLarge(key, out.size());
  const StatusOr<size_t> read = (*leaf)->ReadAt(offset.value_or(0), out);
  if (!read.ok()) return Damage(MessageOf(read.status()));
  return *read;
}

Store::ReadResult ServedStore::DoGet(std::string_view key, MutableBytes out,
                                     const StoreCall& /*call*/) {
  return Read(key, std::nullopt, out);
}

Store::ReadResult ServedStore::DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                                          const StoreCall& /*call*/) {
  return Read(key, offset, out);
}

Status ServedStore::DoList(std::string_view prefix, const Visitor& visit,
                           const StoreCall& /*call*/) {
  Engine& engine = parts_.engine;
  if (prefix == kHeadsPrefix) {
    CFS_ASSIGN_OR_RETURN(const auto heads, parts_.heads.Current());
    for (const auto& [key, bytes] : heads) CFS_RETURN_IF_ERROR(visit(key, bytes.size()));
  } else if (prefix == kMembersPrefix) {
    const auto membership = engine.directory().membership();
    for (const auto& [name, bytes] : membership->objects())
      CFS_RETURN_IF_ERROR(visit(MemberKey(name), bytes.size()));
  } else if (prefix == kSegmentsPrefix) {
    SegmentLog& segments = engine.ledger().parts().segments;
    for (const SegmentPlace& place : segments.AppliedInOrder()) {
      if (const auto size = segments.StoredSize(place.digest); size.ok())
        CFS_RETURN_IF_ERROR(visit(SegmentKey(place), *size));
    }
  } else if (prefix.starts_with(kPacksPrefix)) {
    return ListPacks(prefix, visit);
  }
  return Ok();
}

// From the disk, since a client may let go of its own copy on the strength of this.
Status ServedStore::ListPacks(std::string_view prefix, const Visitor& visit) const {
  Cas& packs = parts_.engine.packs();
  CFS_RETURN_IF_ERROR(parts_.engine.contents().units().large().WaitDurable());
  return packs.ForEachWithSize(
      prefix.substr(kPacksPrefix.size(), 2), [&](const LeafName& name, uint64_t size) {
        const std::string key = PackKey(name.digest);
        return name.suffix.empty() && key.starts_with(prefix) ? visit(key, size) : Ok();
      });
}

Status ServedStore::DoRemove(std::string_view key, const StoreCall& /*call*/) {
  parts_.heads.Remove(DeviceTagOf(client_), key);
  return Ok();
}

}  // namespace cipherfs
