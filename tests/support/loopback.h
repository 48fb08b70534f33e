#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cipherfs {

// A TCP socket on 127.0.0.1. Failures of the peer are results; others throw, which fails the test.
class LoopbackSocket {
 public:
  // Holds a free port, which refuses connections until Listen().
  static LoopbackSocket Bind();
  // Not valid() if the connection was refused.
  static LoopbackSocket Connect(uint16_t port);

  LoopbackSocket(LoopbackSocket&& other) noexcept;
  ~LoopbackSocket();

  bool valid() const { return descriptor_ >= 0; }
  uint16_t port() const;

  void Listen() const;
  // Not valid() after Shutdown().
  LoopbackSocket Accept() const;

  bool Send(std::string_view bytes) const;
  // Appends what has arrived, waiting for some. False at the end.
  bool Receive(std::string& bytes) const;
  // Ends both directions, and wakes any thread that waits on this socket.
  void Shutdown() const;
  // Drops the connection as a crashed peer does.
  void Reset() const;

 private:
  explicit LoopbackSocket(int descriptor);

  int descriptor_;
};

// "http://127.0.0.1:PORT"
std::string LoopbackEndpoint(uint16_t port, std::string_view scheme = "http");

}  // namespace cipherfs
