#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/sha256.h"
#include "vault/keys/identity.h"

// The two texts that admit a device. Both are armoured, and parsing either fails with kBadInput,
// naming the cause, or with advice to upgrade.

namespace cipherfs {

// Tells a new device which vault to join and where to find it. It holds no secret, and nothing
// vouches for it until the fingerprints are compared; they do not cover `stores`.
//
//   preamble | pb::Invitation
struct Invitation {
  static constexpr std::string_view kMagic = "CFSINVIT";
  static constexpr size_t kMaxStores = 16;
  static constexpr size_t kMaxAddressBytes = 3 * kKiB;

  static StatusOr<Invitation> Parse(std::string_view text);
  // Fails with kBadInput past a limit.
  StatusOr<std::string> Text() const;

  Digest vault_id() const { return Sha256::Of(first_record); }

  std::string first_record;
  std::vector<std::string> stores;  // Addresses, which mean nothing here.
};

// What a new device shows to its user.
struct SignedRequest {
  std::string text;         // To send to an admin.
  std::string fingerprint;  // To compare with the one that the admin sees.
};

// A device's wish to become a member. Its name is not encrypted.
//
//   preamble | pb::JoinRequest | the device's signature (64)
struct JoinRequest {
  static constexpr std::string_view kMagic = "CFSJOINR";

  // Also verifies the signature and checks the name.
  static StatusOr<JoinRequest> Parse(std::string_view text);
  // Gives the same text each time.
  SignedRequest Sign(const SigningKey& device_key) const;

  std::string Fingerprint() const;

  Digest vault_id;
  PublicKeys device;
  std::string name;
};

}  // namespace cipherfs
