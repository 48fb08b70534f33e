#include "tools/scale/generator.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <stdexcept>

namespace cipherfs::scale {

std::string Generator::SeedOf(uint64_t file, uint64_t version) {
  return absl::StrCat("cipherfs-scale-v1:", file, ":", version);
}

Generator::Generator(uint64_t file, uint64_t version, uint64_t end, uint64_t begin)
    : input_(SeedOf(file, version) + std::string(sizeof(uint64_t), '\0')),
      offset_(begin),
      end_(end) {}

size_t Generator::Read(MutableBytes out) {
  out = out.first(std::min({out.size(), kBufferBytes, end_ - offset_}));
  for (size_t done = 0; done < out.size();) {
    StoreBigEndian<uint64_t>(offset_ / Digest::kSize, &input_[input_.size() - sizeof(uint64_t)]);
    const size_t copied =
        Sha256::Of(input_).view().copy(&out[done], out.size() - done, offset_ % Digest::kSize);
    done += copied;
    offset_ += copied;
  }
  hash_.Update(View(out));
  return out.size();
}

Digest Generator::Finish() {
  if (offset_ < end_) {
    for (std::string buffer(kBufferBytes, '\0'); Read(buffer) > 0;) {
    }
  }
  return hash_.Finish();
}

CompressedSize::CompressedSize()
    : context_(ZSTD_createCCtx(), ZSTD_freeCCtx), discarded_(ZSTD_CStreamOutSize(), '\0') {}

void CompressedSize::Add(std::string_view bytes) { Compress(bytes, false); }

uint64_t CompressedSize::Finish() {
  Compress({}, true);
  return bytes_;
}

void CompressedSize::Compress(std::string_view bytes, bool is_last) {
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  for (size_t unflushed = 1; is_last ? unflushed > 0 : in.pos < in.size;) {
    ZSTD_outBuffer out{discarded_.data(), discarded_.size(), 0};
    unflushed =
        ZSTD_compressStream2(context_.get(), &out, &in, is_last ? ZSTD_e_end : ZSTD_e_continue);
    if (ZSTD_isError(unflushed) != 0) throw std::runtime_error(ZSTD_getErrorName(unflushed));
    bytes_ += out.pos;
  }
}

}  // namespace cipherfs::scale
