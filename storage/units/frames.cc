#include "storage/units/frames.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

namespace cipherfs {
namespace {

// Sealed bytes are read in batches that stay in the processor's cache until they are opened.
constexpr size_t kFrameBatchBytes = 128 * kKiB;
constexpr size_t kScratchBytes =
    kFrameBatchBytes + ((kFrameBatchBytes >> kMinFrameShift) * Aead::kTagBytes);

Nonce NonceOf(const Unit& unit, size_t frame) {
  const bool last = (frame + 1) * unit.frame_bytes() >= unit.size;
  return {.domain = last ? 1U : 0U, .counter = frame};
}

// Cuts a list of pieces into frames.
class Gatherer {
 public:
  explicit Gatherer(std::span<const std::string_view> pieces) : pieces_(pieces) {}

  // Copies to `scratch` only if the bytes span pieces.
  std::string_view Next(size_t size, char* scratch) {
    const std::string_view first = Take(size);
    if (first.size() == size) return first;
    for (size_t done = first.copy(scratch, size); done < size;) {
      done += Take(size - done).copy(scratch + done, size - done);
    }
    return {scratch, size};
  }

 private:
  std::string_view Take(size_t at_most) {
    if (current_.empty()) {
      current_ = pieces_.front();
      pieces_ = pieces_.subspan(1);
    }
    const std::string_view taken = current_.substr(0, at_most);
    current_.remove_prefix(taken.size());
    return taken;
  }

  std::span<const std::string_view> pieces_;
  std::string_view current_;
};

}  // namespace

Digest SealFrames(const Unit& unit, std::span<const std::string_view> pieces, char* out) {
  Aead aead(unit.key);
  Sha256 hash;
  Gatherer plaintext(pieces);
  for (size_t at = 0; at < unit.size; at += unit.frame_bytes()) {
    const size_t size = std::min(unit.frame_bytes(), unit.size - at);
    aead.Seal(NonceOf(unit, at >> unit.frame_shift), {}, plaintext.Next(size, out), out);
    hash.Update({out, size + Aead::kTagBytes});
    out += size + Aead::kTagBytes;
  }
  return hash.Finish();
}

Status OpenFrames(const Unit& unit, size_t offset, MutableBytes out, SealedReader read) {
  if (offset > unit.size || out.size() > unit.size - offset) {
    return Damage("a range lies outside unit " + unit.id.Hex());
  }
  thread_local std::vector<char> scratch(kScratchBytes);
  const size_t stride = unit.frame_bytes() + Aead::kTagBytes;
  const size_t end = offset + out.size();
  const SealedSpan span = unit.FramesOf(offset, out.size());
  const size_t sealed_end = span.offset + span.size;
  Aead aead(unit.key);

  for (size_t frame = offset >> unit.frame_shift; frame * stride < sealed_end;) {
    const size_t batch =
        std::min((kFrameBatchBytes >> unit.frame_shift) * stride, sealed_end - (frame * stride));
    CFS_ASSIGN_OR_RETURN(const std::string_view sealed,
                         read(frame * stride, {scratch.data(), batch}));
    for (size_t at = 0; at < batch; at += stride, ++frame) {
      const std::string_view framed = sealed.substr(at, stride);
      const size_t frame_begin = frame << unit.frame_shift;
      const size_t from = std::max(frame_begin, offset);
      const size_t size = std::min(frame_begin + unit.frame_bytes(), end) - from;
      const bool whole = size + Aead::kTagBytes == framed.size();
      char* plain = whole ? &out[from - offset] : &scratch[at];
      if (!aead.Open(NonceOf(unit, frame), {}, framed, plain)) {
        return Damage("frame " + std::to_string(frame) + " of unit " + unit.id.Hex() +
                      " fails authentication");
      }
      if (!whole) std::memcpy(&out[from - offset], plain + (from - frame_begin), size);
    }
  }
  return Ok();
}

}  // namespace cipherfs
