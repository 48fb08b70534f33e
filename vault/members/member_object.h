#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/key_wrap.h"
#include "storage/crypto/sha256.h"
#include "vault/keys/identity.h"
#include "vault/members/device_name.h"
#include "vault/members/epoch.h"

namespace cipherfs {

// The values are stored. Each role may do what those before it may.
enum class Role : uint8_t { kReader = 1, kWriter = 2, kAdmin = 3 };

// "reader", "writer" or "admin".
std::string_view NameOf(Role role);
// The inverse, in any case. Fails with kBadInput.
StatusOr<Role> ParseRole(std::string_view name);

// Founds a vault. Its hash is the vault's id, and stands for the recovery key wherever a grant's
// hash stands for a device.
struct FirstRecord {
  PublicKeys recovery;
};

struct Grant {
  PublicKeys device;
  Role role = Role::kReader;
  SealedName name;
  std::vector<Digest> frontier;  // The tips of the segments that the approver had applied.
};

struct Epoch {
  EpochId id;
  std::map<Digest, WrappedKey> wraps;    // By the recipient's grant.
  std::map<EpochId, SealedKey> carried;  // Earlier epochs' keys, under this one's.
  // All that its author had. It counts only with them, or a device that was kept from seeing one
  // could pass this key on to the revoked.
  std::vector<Digest> revocations = {};
};

// Ends a device's membership, and says how much of its doing stands.
struct Revocation {
  PublicKeys device;
  std::vector<Digest> kept;      // Those of its member objects that still count, sorted.
  std::vector<Digest> frontier;  // The tips of the segments that the revoker had applied.
};

// A kind that a later program defines.
struct UnknownKind {};

// A small signed statement about who belongs to a vault.
//
//   preamble | pb::MemberObject | the author's signature (64)
struct MemberObject {
  static constexpr std::string_view kMagic = "CFSMEMBR";
  static constexpr size_t kMaxBytes = 64 * kKiB;

  // Checks the form only: whose signature it takes depends on the other objects.
  static StatusOr<MemberObject> Parse(std::string_view bytes);
  std::string Sign(const SigningKey& author_key) const;

  Digest author;  // The signer's grant; zeros in a first record.
  std::variant<UnknownKind, FirstRecord, Grant, Epoch, Revocation> content;
};

// Stored member objects by their SHA-256.
using MemberObjects = std::map<Digest, std::string>;

MemberObjects ByDigest(std::span<const std::string> objects);

// Empty unless `bytes` is a first record that its own key has signed.
std::optional<FirstRecord> OpenFirstRecord(std::string_view bytes);

}  // namespace cipherfs
