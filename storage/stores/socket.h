#pragma once

#include <chrono>
#include <stop_token>
#include <string>
#include <utility>

#include "storage/base/status.h"

namespace cipherfs {

// Every wait on a socket ends at the deadline, or with absl::CancelledError at the stop.
struct SocketWait {
  std::chrono::steady_clock::time_point deadline;
  std::stop_token stop;
};

// A TCP socket that never blocks. An address is HOST:PORT.
class Socket {
 public:
  static StatusOr<Socket> Listen(const std::string& address);
  static StatusOr<Socket> Connect(const std::string& address, const SocketWait& wait);
  StatusOr<Socket> Accept(const SocketWait& wait) const;

  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();

  // For poll's POLLIN or POLLOUT. A stop shuts the socket down for good.
  Status Await(short events, const SocketWait& wait) const;
  int descriptor() const { return descriptor_; }

 private:
  explicit Socket(int descriptor);

  int descriptor_;
};

}  // namespace cipherfs
