#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "storage/crypto/random.h"
#include "storage/crypto/signature.h"
#include "storage/stores/store.h"
#include "vault/log/segment.h"

// What a vault keeps in a store. Each DIGEST is the object's SHA-256, in hex.
//
//   vault                   the label: which vault this is
//   members/DIGEST
//   segments/DEPTH-DIGEST   so that a listing tells in which order to apply them
//   packs/DI/GEST
//   heads/DEVICE-DIGEST
namespace cipherfs {

inline constexpr std::string_view kLabelKey = "vault";
inline constexpr std::string_view kMembersPrefix = "members/";
inline constexpr std::string_view kSegmentsPrefix = "segments/";
inline constexpr std::string_view kPacksPrefix = "packs/";
inline constexpr std::string_view kHeadsPrefix = "heads/";

// Marks what a device puts in stores. It tells nothing but that two are the same device's.
std::string DeviceTagOf(const VerifyingKey& device);

std::string MemberKey(const Digest& object);
std::string SegmentKey(const SegmentPlace& segment);
std::string PackKey(const Digest& pack);
std::string HeadKey(std::string_view device, const Digest& head);

// Each is empty for a stranger's file.
std::optional<Digest> ParseMemberKey(std::string_view key);
std::optional<SegmentPlace> ParseSegmentKey(std::string_view key);
std::optional<Digest> ParsePackKey(std::string_view key);
std::optional<Digest> ParseHeadKey(std::string_view key);

std::string LabelOf(const Digest& vault_id);
// Empty if the store has none.
StatusOr<std::optional<std::string>> ReadLabel(Store& store, const StoreCall& call);
// Makes the store if need be, tries all that it must offer, and labels it. Fails, having put
// nothing there, if it is another vault's.
Status ProbeAndLabel(Store& store, const Digest& vault_id, Random& random);
// Fails unless `label`, which was read from `store`, is this vault's.
Status RequireLabel(Store& store, const std::optional<std::string>& label, const Digest& vault_id,
                    const StoreCall& call);
// The same for the label that it has now.
Status CheckLabel(Store& store, const Digest& vault_id, const StoreCall& call);
Status HoldsNoVault(const Store& store);
Status HoldsAnotherVault(const Store& store);

// With their sizes.
StatusOr<std::map<Digest, uint64_t>> ListMemberObjects(Store& store, const StoreCall& call);

// Empty if the object is absent, is not all there, is too large or does not match `digest`: a sync
// client may still be copying it.
StatusOr<std::optional<std::string>> ReadObject(Store& store, const std::string& key,
                                                const Digest& digest, size_t max_bytes,
                                                const StoreCall& call);

}  // namespace cipherfs
