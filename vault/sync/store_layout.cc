#include "vault/sync/store_layout.h"

#include <algorithm>

#include "storage/stores/probe.h"
#include "vault/members/member_object.h"

namespace cipherfs {
namespace {

constexpr size_t kDigestDigits = 2 * Digest::kSize;
// A store cannot make a device read or remember without end.
constexpr size_t kMaxMemberObjects = 16'384;

std::optional<Digest> DigestAtEnd(std::string_view text) {
  return Digest::From(
      FromHex(text.substr(text.size() - std::min(text.size(), kDigestDigits))).value_or(""));
}

// If so, a label that names another vault is corrupt.
StatusOr<bool> HasFirstRecord(Store& store, const Digest& vault_id, const StoreCall& call) {
  CFS_ASSIGN_OR_RETURN(const auto record, ReadObject(store, MemberKey(vault_id), vault_id,
                                                     MemberObject::kMaxBytes, call));
  return record.has_value();
}

}  // namespace

std::string DeviceTagOf(const VerifyingKey& device) {
  return Sha256::Of(device.view()).Hex().substr(0, 16);
}

std::string MemberKey(const Digest& object) { return std::string(kMembersPrefix) + object.Hex(); }

std::string SegmentKey(const SegmentPlace& segment) {
  std::string depth;
  AppendBigEndian(segment.depth, depth);
  return std::string(kSegmentsPrefix) + ToHex(depth) + "-" + segment.digest.Hex();
}

std::string PackKey(const Digest& pack) {
  return std::string(kPacksPrefix) + pack.Hex().insert(2, "/");
}

std::string HeadKey(std::string_view device, const Digest& head) {
  return std::string(kHeadsPrefix) + std::string(device) + "-" + head.Hex();
}

std::optional<Digest> ParseMemberKey(std::string_view key) {
  const auto name = DigestAtEnd(key);
  return name && MemberKey(*name) == key ? name : std::nullopt;
}

std::optional<SegmentPlace> ParseSegmentKey(std::string_view key) {
  const auto digest = DigestAtEnd(key);
  if (!digest) return std::nullopt;
  const auto depth = FromHex(key.substr(kSegmentsPrefix.size(), 2 * sizeof(uint64_t)));
  if (!depth) return std::nullopt;
  const SegmentPlace place{LoadBigEndian<uint64_t>(depth->data()), *digest};
  return SegmentKey(place) == key ? std::optional(place) : std::nullopt;
}

std::optional<Digest> ParsePackKey(std::string_view key) {
  std::string digits(key);
  std::erase(digits, '/');
  const auto digest = DigestAtEnd(digits);
  return digest && PackKey(*digest) == key ? digest : std::nullopt;
}

std::optional<Digest> ParseHeadKey(std::string_view key) { return DigestAtEnd(key); }

std::string LabelOf(const Digest& vault_id) { return "cipherfs vault " + vault_id.Hex() + "\n"; }

StatusOr<std::optional<std::string>> ReadLabel(Store& store, const StoreCall& call) {
  std::string label(256, '\0');
  CFS_ASSIGN_OR_RETURN(const auto size, store.GetRange(kLabelKey, 0, label, call));
  if (!size) return std::nullopt;
  return label.substr(0, *size);
}

Status ProbeAndLabel(Store& store, const Digest& vault_id, Random& random) {
  CFS_RETURN_IF_ERROR(store.Create());
  const std::string own = LabelOf(vault_id);
  CFS_ASSIGN_OR_RETURN(const auto label, ReadLabel(store, {}));
  if (label && !own.starts_with(*label)) {
    CFS_ASSIGN_OR_RETURN(const bool is_own, HasFirstRecord(store, vault_id, {}));
    if (!is_own) return HoldsAnotherVault(store);
  }
  CFS_RETURN_IF_ERROR(ProbeStore(store, random));
  return label == own ? Ok() : store.Put(kLabelKey, own, Sha256::Of(own));
}

Status RequireLabel(Store& store, const std::optional<std::string>& label, const Digest& vault_id,
                    const StoreCall& call) {
  if (label == LabelOf(vault_id)) return Ok();
  if (!label || LabelOf(vault_id).starts_with(*label)) return HoldsNoVault(store);
  CFS_ASSIGN_OR_RETURN(const bool is_own, HasFirstRecord(store, vault_id, call));
  if (!is_own) return HoldsAnotherVault(store);
  return Fail(Failure::kUnreachable, "the object 'vault' in the store " + store.name() +
                                         " is corrupt; run 'cipherfs store add' to rewrite it");
}

Status CheckLabel(Store& store, const Digest& vault_id, const StoreCall& call) {
  CFS_ASSIGN_OR_RETURN(const auto label, ReadLabel(store, call));
  return RequireLabel(store, label, vault_id, call);
}

Status HoldsNoVault(const Store& store) {
  return Fail(Failure::kUnreachable,
              "the store " + store.name() +
                  " holds no vault; check the address, or if it was emptied, run 'cipherfs store "
                  "add' on it to fill it again");
}

Status HoldsAnotherVault(const Store& store) {
  return Fail(Failure::kUnreachable, "the store " + store.name() +
                                         " holds another vault; use another directory or prefix");
}

StatusOr<std::map<Digest, uint64_t>> ListMemberObjects(Store& store, const StoreCall& call) {
  std::map<Digest, uint64_t> names;
  const auto visit = [&](std::string_view key, uint64_t size) {
    if (const auto name = ParseMemberKey(key)) names[*name] = size;
    if (names.size() <= kMaxMemberObjects) return Ok();
    return Fail(Failure::kUnreachable,
                "the store " + store.name() + " lists too many member objects");
  };
  CFS_RETURN_IF_ERROR(store.List(kMembersPrefix, visit, call));
  return names;
}

StatusOr<std::optional<std::string>> ReadObject(Store& store, const std::string& key,
                                                const Digest& digest, size_t max_bytes,
                                                const StoreCall& call) {
  std::string bytes(max_bytes, '\0');
  const Store::ReadResult size = store.Get(key, bytes, call);
  if (FailureOf(size.status()) == Failure::kDamage) return std::nullopt;
  CFS_RETURN_IF_ERROR(size.status());
  bytes.resize(size->value_or(0));
  if (Sha256::Of(bytes) != digest) return std::nullopt;
  bytes.shrink_to_fit();
  return bytes;
}

}  // namespace cipherfs
