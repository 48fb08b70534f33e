#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "vault/keys/identity.h"
#include "vault/members/membership.h"

namespace cipherfs {

// A small message that a member of any role signs. It is not encrypted, and stays valid for ever,
// so whoever holds it can replay it. A `topic` keeps one use from being taken for another.
//
//   preamble | vault id (32) | grant (32) | SHA-256 of the topic (32) | message | signature (64)
struct Statement {
  static constexpr std::string_view kMagic = "CFSSTMNT";
  static constexpr size_t kMaxBytes = 64 * kKiB;

  // `self` is the device whose view `membership` is.
  static StatusOr<std::string> Sign(std::string_view topic, std::string_view message,
                                    const Membership& membership, const Identity& self);
  // A refusal is NotYet if the author's grant is unknown, and else final.
  static StatusOr<Statement> Open(std::string_view topic, std::string_view bytes,
                                  const Membership& membership);

  // Whom `bytes` claims as its author, unverified.
  static std::optional<Digest> ClaimedAuthor(std::string_view bytes);

  Digest author;  // A grant, which clones of a vault's directory share.
  std::string message;
};

}  // namespace cipherfs
