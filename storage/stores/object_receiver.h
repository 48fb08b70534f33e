#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/stores/http.h"

namespace cipherfs {

// Puts the body of one GET into the caller's buffer, and judges whether it is what was asked for.
class ObjectReceiver final : public HttpReceiver {
 public:
  enum class Verdict : uint8_t {
    kComplete,
    kTooLarge,    // The whole object was wanted, and does not fit.
    kShort,       // Fewer bytes came than the headers announced.
    kWrongRange,  // Other bytes than were asked for.
  };

  // With no offset, the whole object is wanted. With one, `out` must not be empty.
  ObjectReceiver(std::optional<uint64_t> offset, MutableBytes out);

  // The value of the request's Range header, or empty.
  std::string Range() const;

  bool Start(const HttpResponse& response) override;
  bool Take(std::string_view bytes) override;

  Verdict verdict() const;
  size_t received_bytes() const { return received_bytes_; }
  bool range_is_ignored() const { return range_is_ignored_; }

 private:
  bool StartPartial(std::string_view content_range);
  bool Reject(Verdict verdict);

  const std::optional<uint64_t> offset_;
  const MutableBytes out_;
  bool range_is_ignored_ = false;
  uint64_t bytes_to_skip_ = 0;
  std::optional<size_t> expected_bytes_;
  size_t received_bytes_ = 0;
  std::optional<Verdict> rejection_;
};

}  // namespace cipherfs
