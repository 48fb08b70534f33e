#pragma once

#include <memory>
#include <string_view>

#include "storage/base/bytes.h"

struct evp_md_ctx_st;

namespace cipherfs {

using Digest = FixedBytes<struct DigestTag, 32>;

class Sha256 {
 public:
  static Digest Of(std::string_view bytes);

  Sha256();
  void Update(std::string_view bytes);
  // Ends the use of this object.
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace cipherfs
