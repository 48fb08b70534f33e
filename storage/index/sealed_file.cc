#include "storage/index/sealed_file.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "storage/crypto/kdf.h"

namespace cipherfs {
namespace {

constexpr uint32_t kTableDomain = 0;
constexpr uint32_t kTableEndDomain = 1;
constexpr uint32_t kStreamDomain = 2;

constexpr size_t kTableFrameBytes = 4 * kKiB;
constexpr size_t kSealedTableFrameBytes = kTableFrameBytes + Aead::kTagBytes;
constexpr size_t kMaxStreamFrameBytes = kMiB;
constexpr size_t kLengthBytes = sizeof(uint32_t);
// Far above the size at which RocksDB is told to start a new manifest.
constexpr size_t kMaxStreamBytes = 32 * kMiB;
constexpr size_t kWriteBatchBytes = 256 * kKiB;

SecretKey SealedFileKey(const SecretKey& index_key, std::string_view salt, std::string_view label) {
  return DeriveKey(index_key, salt, absl::StrCat("cipherfs index file ", ToAbsl(label)));
}

Status Cut(std::string_view path) { return Damage(absl::StrCat(ToAbsl(path), " is cut short")); }

Status Forged(const File& file, uint64_t frame) {
  return Damage(absl::StrCat("frame ", frame, " of ", file.path(), " fails authentication"));
}

// Takes one frame's ciphertext and tag off the front of a stream, if it holds a whole one.
std::optional<std::string_view> TakeStreamFrame(std::string_view& stream) {
  if (stream.size() < kLengthBytes) return std::nullopt;
  const uint64_t size = uint64_t{LoadBigEndian<uint32_t>(stream.data())} + Aead::kTagBytes;
  if (size > stream.size() - kLengthBytes) return std::nullopt;
  const std::string_view frame = stream.substr(kLengthBytes, size);
  stream.remove_prefix(kLengthBytes + size);
  return frame;
}

}  // namespace

SealedWriter::SealedWriter(File file, SealedLayout layout, const SecretKey& index_key,
                           std::string_view label, Random& random)
    : file_(std::move(file)),
      layout_(layout),
      sealed_(random.NewSalt()),
      aead_(SealedFileKey(index_key, sealed_, label)) {}

Status SealedWriter::Append(std::string_view plaintext) {
  CFS_RETURN_IF_ERROR(status_);
  if (complete_) return Fail(Failure::kOther, absl::StrCat(file_.path(), " is already complete"));
  const bool table = layout_ == SealedLayout::kTable;
  const size_t frame_bytes = table ? kTableFrameBytes : kMaxStreamFrameBytes;
  plaintext_size_ += plaintext.size();
  while (!plaintext.empty()) {
    const std::string_view part = plaintext.substr(0, frame_bytes - pending_.size());
    pending_.append(part);
    plaintext.remove_prefix(part.size());
    if (pending_.size() == frame_bytes) SealPending(table ? kTableDomain : kStreamDomain);
    if (sealed_.size() >= kWriteBatchBytes) CFS_RETURN_IF_ERROR(WriteSealed());
  }
  return Ok();
}

Status SealedWriter::Drain() {
  CFS_RETURN_IF_ERROR(status_);
  if (layout_ == SealedLayout::kStream) {
    if (!pending_.empty()) SealPending(kStreamDomain);
  } else if (!complete_) {
    SealPending(kTableEndDomain);
    complete_ = true;
  }
  return WriteSealed();
}

Status SealedWriter::Sync() {
  CFS_RETURN_IF_ERROR(Drain());
  status_ = file_.SyncData();
  return status_;
}

void SealedWriter::SealPending(uint32_t domain) {
  if (layout_ == SealedLayout::kStream) {
    AppendBigEndian(static_cast<uint32_t>(pending_.size()), sealed_);
  }
  const size_t start = sealed_.size();
  sealed_.resize(start + pending_.size() + Aead::kTagBytes);
  aead_.Seal({.domain = domain, .counter = next_frame_++}, {}, pending_, &sealed_[start]);
  pending_.clear();
}

Status SealedWriter::WriteSealed() {
  status_ = file_.WriteAt(written_bytes_, sealed_);
  written_bytes_ += sealed_.size();
  sealed_.clear();
  return status_;
}

StatusOr<SealedTable> SealedTable::Open(File file, const SecretKey& index_key,
                                        std::string_view label) {
  CFS_ASSIGN_OR_RETURN(const uint64_t file_size, file.Size());
  CFS_ASSIGN_OR_RETURN(const uint64_t size, PlaintextSize(file_size, file.path()));
  std::string salt(kSaltBytes, '\0');
  CFS_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(0, salt));
  if (count < kSaltBytes) return Cut(file.path());
  return SealedTable(std::move(file), SealedFileKey(index_key, salt, label), size);
}

StatusOr<uint64_t> SealedTable::PlaintextSize(uint64_t file_size, std::string_view path) {
  if (file_size < kSaltBytes + Aead::kTagBytes) return Cut(path);
  const uint64_t body = file_size - kSaltBytes - Aead::kTagBytes;
  const uint64_t last_frame_bytes = body % kSealedTableFrameBytes;
  if (last_frame_bytes >= kTableFrameBytes) return Cut(path);
  return (body / kSealedTableFrameBytes * kTableFrameBytes) + last_frame_bytes;
}

SealedTable::SealedTable(File file, const SecretKey& key, uint64_t size)
    : file_(std::move(file)), key_(key), size_(size) {}

StatusOr<size_t> SealedTable::ReadAt(uint64_t offset, MutableBytes out) const {
  const uint64_t begin = std::min(offset, size_);
  const uint64_t end = begin + std::min<uint64_t>(out.size(), size_ - begin);
  // A read up to the end takes in the last frame, even an empty one, to prove that it is the end.
  const uint64_t end_frame = size_ / kTableFrameBytes;
  const uint64_t first = begin / kTableFrameBytes;
  const uint64_t past = end == size_ ? end_frame + 1 : CeilDiv(end, kTableFrameBytes);
  const uint64_t plaintext_bytes =
      std::min(size_, past * kTableFrameBytes) - (first * kTableFrameBytes);

  std::string sealed(plaintext_bytes + ((past - first) * Aead::kTagBytes), '\0');
  CFS_ASSIGN_OR_RETURN(const size_t count,
                       file_.ReadAt(kSaltBytes + (first * kSealedTableFrameBytes), sealed));
  if (count < sealed.size()) return Cut(file_.path());

  Aead aead(key_);
  for (uint64_t frame = first; frame < past; ++frame) {
    const size_t at = (frame - first) * kSealedTableFrameBytes;
    const Nonce nonce{.domain = frame == end_frame ? kTableEndDomain : kTableDomain,
                      .counter = frame};
    if (!aead.Open(nonce, {}, std::string_view(sealed).substr(at, kSealedTableFrameBytes),
                   &sealed[at])) {
      return Forged(file_, frame);
    }
    const uint64_t frame_start = frame * kTableFrameBytes;
    const uint64_t from = std::max(begin, frame_start);
    const uint64_t to = std::min(end, frame_start + kTableFrameBytes);
    std::copy_n(&sealed[at + (from - frame_start)], to - from, out.subspan(from - begin).begin());
  }
  return end - begin;
}

StatusOr<std::string> ReadSealedStream(const File& file, const SecretKey& index_key,
                                       std::string_view label) {
  CFS_ASSIGN_OR_RETURN(const std::string bytes, ReadWholeFile(file, kMaxStreamBytes));
  std::string plaintext;
  if (bytes.size() < kSaltBytes) return plaintext;
  std::string_view rest = bytes;
  Aead aead(SealedFileKey(index_key, rest.substr(0, kSaltBytes), label));
  rest.remove_prefix(kSaltBytes);

  std::optional<uint64_t> first_bad;
  std::string opened;
  for (uint64_t number = 0; const auto frame = TakeStreamFrame(rest); ++number) {
    opened.resize(frame->size() - Aead::kTagBytes);
    if (!aead.Open({.domain = kStreamDomain, .counter = number}, {}, *frame, opened.data())) {
      first_bad = first_bad.value_or(number);
    } else if (first_bad) {
      return Forged(file, *first_bad);
    } else {
      plaintext += opened;
    }
  }
  return plaintext;
}

}  // namespace cipherfs
