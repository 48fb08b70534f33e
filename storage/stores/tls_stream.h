#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <memory>
#include <string_view>

#include "storage/stores/socket.h"
#include "storage/stores/store.h"
#include "storage/stores/store_options.h"

struct ssl_ctx_st;
struct ssl_st;

namespace cipherfs {

// TLS 1.3 in which each end proves that it has a signing key, and accepts only keys that it trusts.
// Certificates merely carry the keys. Thread-safe.
class TlsContext {
 public:
  explicit TlsContext(PeerIdentity identity);
  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;

  bool Trusts(const VerifyingKey& key) const { return identity_.trusts(key); }

 private:
  friend class TlsStream;

  const PeerIdentity identity_;
  const std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

// An authenticated connection to another device, as the peer protocol uses it.
class PeerStream {
 public:
  // A transfer ends at the deadline, or once no byte has moved for `stall`.
  struct Pace {
    std::chrono::milliseconds stall;
    std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
    StoreCall call = {};
  };

  virtual ~PeerStream() = default;

  // Fills all of `out`, or fails.
  virtual Status Read(MutableBytes out, const Pace& pace) = 0;
  virtual Status Write(std::string_view bytes, const Pace& pace) = 0;
  virtual const VerifyingKey& other_key() const = 0;
};

// After a failure it can only be destroyed. Failure::kNotPermitted means that one end does not
// trust the other.
class TlsStream final : public PeerStream {
 public:
  enum class Side : uint8_t { kClient, kServer };

  // `context` must outlive the result.
  static StatusOr<std::unique_ptr<TlsStream>> Start(const TlsContext& context, Socket socket,
                                                    Side side, const SocketWait& wait);

  Status Read(MutableBytes out, const Pace& pace) override;
  Status Write(std::string_view bytes, const Pace& pace) override;
  const VerifyingKey& other_key() const override { return other_key_; }

 private:
  TlsStream(const TlsContext& context, Socket socket);
  // Repeats an OpenSSL call, which returns 1 for success, as the socket gets ready.
  Status Drive(absl::FunctionRef<int()> step, const SocketWait& wait);

  Socket socket_;
  const std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  VerifyingKey other_key_;
};

}  // namespace cipherfs
