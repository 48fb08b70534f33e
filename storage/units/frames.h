#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/base/status.h"
#include "storage/crypto/aead.h"
#include "storage/crypto/secret.h"
#include "storage/crypto/sha256.h"

// A unit is plaintext sealed once under a key of its own, as a run of frames:
//
//   frame = ciphertext (2^frame_shift bytes, less in the last) | tag (16)
//   nonce = 1 in the last frame, else 0 (4) | frame number (8)

namespace cipherfs {

inline constexpr size_t kMaxUnitBytes = 16 * kMiB;
inline constexpr uint32_t kMinFrameShift = 12;
inline constexpr uint32_t kMaxFrameShift = 16;

struct SealedSpan {
  size_t offset = 0;
  size_t size = 0;
};

// All that is needed to find, open and verify a unit.
struct Unit {
  Digest id;  // Of the sealed bytes.
  SecretKey key;
  uint32_t size = 0;  // Of the plaintext; never 0.
  uint32_t frame_shift = kMinFrameShift;

  size_t frame_bytes() const { return size_t{1} << frame_shift; }
  size_t sealed_size() const { return size + (CeilDiv(size, frame_bytes()) * Aead::kTagBytes); }
  // The frames that hold this much plaintext, which must lie within the unit.
  SealedSpan FramesOf(size_t offset, size_t length) const {
    const size_t stride = frame_bytes() + Aead::kTagBytes;
    const size_t begin = (offset >> frame_shift) * stride;
    return {begin,
            std::min(CeilDiv(offset + length, frame_bytes()) * stride, sealed_size()) - begin};
  }
};

// Seals the concatenation of `pieces`, which is unit.size bytes, into unit.sealed_size() bytes at
// `out`, and returns their digest.
Digest SealFrames(const Unit& unit, std::span<const std::string_view> pieces, char* out);

// Returns the scratch.size() sealed bytes at `offset`, in `scratch` or wherever they already are.
using SealedReader =
    absl::FunctionRef<StatusOr<std::string_view>(size_t offset, MutableBytes scratch)>;

// Fills `out` with the plaintext at `offset`, opening only the frames that hold it.
Status OpenFrames(const Unit& unit, size_t offset, MutableBytes out, SealedReader read);

}  // namespace cipherfs
