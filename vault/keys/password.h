#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

#include "storage/base/status.h"
#include "storage/crypto/secret.h"

namespace cipherfs {

// A password in its one spelling, wherever it came from.
class Password {
 public:
  static constexpr size_t kMaxBytes = 4096;

  // Takes the first line of `text`, less its LF or CRLF and a UTF-8 byte-order mark, normalised to
  // NFC. Spaces count. A line that is empty, too long or not UTF-8 is kBadInput, naming the cause.
  static StatusOr<Password> Parse(std::string_view text);

  std::string_view Reveal() const { return bytes_.Reveal(); }

 private:
  explicit Password(SecretBytes bytes) : bytes_(std::move(bytes)) {}

  SecretBytes bytes_;
};

}  // namespace cipherfs
