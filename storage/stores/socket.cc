#include "storage/stores/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "storage/stores/waiting.h"

namespace cipherfs {
namespace {

using std::chrono::steady_clock;
using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int kOn = 1;

StatusOr<Addresses> Resolve(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string host =
      address.starts_with('[') ? address.substr(1, colon - 2) : address.substr(0, colon);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), address.substr(colon + 1).c_str(), &hints, &found);
  if (error != 0)
    return Fail(Failure::kOther, "cannot look up " + host + ": " + gai_strerror(error));
  return Addresses(found, freeaddrinfo);
}

}  // namespace

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  if (descriptor_ >= 0) setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

StatusOr<Socket> Socket::Listen(const std::string& address) {
  CFS_ASSIGN_OR_RETURN(const Addresses found, Resolve(address));
  Socket listener(socket(found->ai_family, SOCK_STREAM | kFlags, 0));
  const int descriptor = listener.descriptor_;
  if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof(kOn)) != 0 ||
      bind(descriptor, found->ai_addr, found->ai_addrlen) != 0 ||
      listen(descriptor, SOMAXCONN) != 0) {
    return SystemError(errno, "cannot listen on " + address);
  }
  return listener;
}

StatusOr<Socket> Socket::Connect(const std::string& address, const SocketWait& wait) {
  CFS_ASSIGN_OR_RETURN(const Addresses found, Resolve(address));
  int left = 0;
  for (const addrinfo* one = found.get(); one != nullptr; one = one->ai_next) ++left;
  Status failure;
  for (const addrinfo* one = found.get(); one != nullptr && !absl::IsCancelled(failure);
       one = one->ai_next, --left) {
    Socket client(socket(one->ai_family, SOCK_STREAM | kFlags, 0));
    const bool connected =
        client.descriptor_ >= 0 && connect(client.descriptor_, one->ai_addr, one->ai_addrlen) == 0;
    int error = connected ? 0 : errno;
    if (error == EINPROGRESS) {
      // Each address gets its share of the time.
      const auto now = steady_clock::now();
      failure = client.Await(POLLOUT, {now + ((wait.deadline - now) / left), wait.stop});
      if (!failure.ok()) continue;
      socklen_t size = sizeof(error);
      getsockopt(client.descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error == 0) return client;
    failure = SystemError(error, "no connection");
  }
  return failure;
}

StatusOr<Socket> Socket::Accept(const SocketWait& wait) const {
  CFS_RETURN_IF_ERROR(Await(POLLIN, wait));
  const int accepted = accept4(descriptor_, nullptr, nullptr, kFlags);
  if (accepted < 0) return SystemError(errno, "cannot accept a connection");
  return Socket(accepted);
}

Status Socket::Await(short events, const SocketWait& wait) const {
  const std::stop_callback wake(wait.stop, [this] { shutdown(descriptor_, SHUT_RDWR); });
  for (pollfd watched{.fd = descriptor_, .events = events};;) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(wait.deadline - steady_clock::now());
    if (left.count() <= 0) return SystemError(ETIMEDOUT, "no answer");
    const int ready =
        poll(&watched, 1, static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX)));
    CFS_RETURN_IF_ERROR(CheckNotStopped(wait.stop));
    if (ready > 0) return Ok();
  }
}

}  // namespace cipherfs
