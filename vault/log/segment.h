#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/random.h"
#include "storage/crypto/sha256.h"
#include "storage/crypto/signature.h"
#include "vault/members/epoch.h"
#include "vault/types.h"

// A segment:
//
//   preamble | salt (32) | header length (4) | pb::SegmentHeader | sealed payload | signature (64)
//
// The payload is one zstd frame, sealed with AES-256-GCM under HKDF(epoch key, salt) with all that
// precedes it as associated data.

namespace cipherfs {

class Membership;

inline constexpr std::string_view kSegmentMagic = "CFSSEGMT";
inline constexpr size_t kMaxSegmentBytes = 32 * kMiB;
inline constexpr size_t kMaxSegmentHeaderBytes = kMiB;
inline constexpr size_t kMaxSegmentPayloadBytes = 24 * kMiB;

struct SegmentHeader {
  static StatusOr<SegmentHeader> Decode(std::string_view bytes);
  std::string Encode() const;

  // The segments to apply before this one: `frontier` and `previous`.
  std::vector<Digest> Dependencies() const;

  Digest grant;  // The writer's. Its proof ties the segment to one vault.
  EpochId epoch;
  LogId log = 0;
  uint64_t sequence = 0;           // Counts from 0 within the log.
  std::optional<Digest> previous;  // In the same log; absent exactly when `sequence` is 0.
  std::vector<Digest> frontier;    // The tips of what the writer had applied.
  // Greater than that of every segment the writer had applied. It orders segments even across one
  // that is lost.
  uint64_t depth = 0;
  // Tells another vault's segment from one whose grant has yet to arrive. Early segments lack it.
  std::optional<Digest> vault_id;
  // Segments that the writer gave up as lost. Nobody waits for them or reports them any more.
  std::vector<Digest> abandoned;

  friend bool operator==(const SegmentHeader&, const SegmentHeader&) = default;
};

// Sorts a segment after all those that it depends on.
struct SegmentPlace {
  uint64_t depth = 0;
  Digest digest;

  friend auto operator<=>(const SegmentPlace&, const SegmentPlace&) = default;
};

StatusOr<std::string> SealSegment(const SegmentHeader& header, std::string_view payload,
                                  const SecretKey& epoch_key, const SigningKey& writer,
                                  Random& random);

// Checks the form only: the result is not yet to be trusted.
StatusOr<SegmentHeader> ParseSegmentHeader(std::string_view bytes);

struct Segment {
  SegmentHeader header;
  std::string payload;
};
// Verifies a segment's signature and permission proof, which takes no other segment, and opens it.
// A refusal is NotYet if its grant or its epoch's key is unknown, and else final.
StatusOr<Segment> OpenSegment(std::string_view bytes, const Membership& membership);

}  // namespace cipherfs
