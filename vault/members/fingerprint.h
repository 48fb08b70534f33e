#pragma once

#include <string>

#include "storage/crypto/sha256.h"
#include "vault/keys/identity.h"

namespace cipherfs {

// Six groups of five digits for two people to compare aloud. They match only if both mean the same
// device and the same vault.
std::string FingerprintOf(const Digest& vault_id, const PublicKeys& device);

}  // namespace cipherfs
