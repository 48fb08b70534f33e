#include "tests/support/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "tests/support/system_call.h"

namespace cipherfs {
namespace {

int NewSocket() { return ThrowOnError(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

sockaddr_in AddressOf(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

sockaddr* Generic(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

}  // namespace

LoopbackSocket::LoopbackSocket(int descriptor) : descriptor_(descriptor) {
  const int on = 1;
  if (valid()) setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

LoopbackSocket::LoopbackSocket(LoopbackSocket&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)) {}

LoopbackSocket::~LoopbackSocket() {
  if (valid()) close(descriptor_);
}

LoopbackSocket LoopbackSocket::Bind() {
  LoopbackSocket bound(NewSocket());
  sockaddr_in address = AddressOf(0);
  ThrowOnError(bind(bound.descriptor_, Generic(address), sizeof(address)));
  return bound;
}

LoopbackSocket LoopbackSocket::Connect(uint16_t port) {
  LoopbackSocket connected(NewSocket());
  sockaddr_in address = AddressOf(port);
  if (connect(connected.descriptor_, Generic(address), sizeof(address)) == 0) return connected;
  return LoopbackSocket(-1);
}

uint16_t LoopbackSocket::port() const {
  sockaddr_in address{};
  socklen_t size = sizeof(address);
  ThrowOnError(getsockname(descriptor_, Generic(address), &size));
  return ntohs(address.sin_port);
}

void LoopbackSocket::Listen() const { ThrowOnError(listen(descriptor_, SOMAXCONN)); }

LoopbackSocket LoopbackSocket::Accept() const {
  return LoopbackSocket(TEMP_FAILURE_RETRY(accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC)));
}

bool LoopbackSocket::Send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

bool LoopbackSocket::Receive(std::string& bytes) const {
  std::array<char, 65536> chunk;
  const ssize_t count = TEMP_FAILURE_RETRY(recv(descriptor_, chunk.data(), chunk.size(), 0));
  if (count > 0) bytes.append(chunk.data(), count);
  return count > 0;
}

void LoopbackSocket::Shutdown() const { shutdown(descriptor_, SHUT_RDWR); }

void LoopbackSocket::Reset() const {
  // Connecting to no address sends RST and keeps the descriptor, which others may still use.
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  ThrowOnError(connect(descriptor_, &nowhere, sizeof(nowhere)));
}

std::string LoopbackEndpoint(uint16_t port, std::string_view scheme) {
  return std::string(scheme) + "://127.0.0.1:" + std::to_string(port);
}

}  // namespace cipherfs
