#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "storage/stores/open_store.h"
#include "storage/stores/peer_server.h"
#include "tests/support/loopback.h"

namespace cipherfs {

// A PeerServer for a directory, and the one client that it trusts.
class LoopbackPeer {
 public:
  explicit LoopbackPeer(const std::string& directory, const PeerServer::Limits& limits = {}) {
    const auto open = [directory](int session) {
      return OpenStore({.path = directory}, {.writer_id = "session" + std::to_string(session)});
    };
    if (!open(0)->Create().ok()) throw std::runtime_error("cannot make " + directory);
    const PeerIdentity identity{&server_key_, [this](const VerifyingKey& key) {
                                  return is_trusting && key == client_key_.public_key();
                                }};
    const auto host = [this, open](const VerifyingKey&) { return open(++sessions); };
    server_ = std::make_unique<PeerServer>(Socket::Listen(url().endpoint).value(), identity, host,
                                           memory_, limits);
    if (!server_->Start().ok()) throw std::runtime_error("cannot start the peer server");
  }

  uint16_t port() const { return port_; }
  StoreUrl url() const {
    return StoreUrl::FromPeerAddress("127.0.0.1:" + std::to_string(port_)).value();
  }
  StoreOptions options() const {
    return {.peer = {&client_key_,
                     [this](const VerifyingKey& key) { return key == server_key_.public_key(); }}};
  }

  std::atomic<bool> is_trusting = true;
  std::atomic<int> sessions = 0;  // The connections that got past the handshake.

 private:
  const SigningKey server_key_{SystemRandom().NewKey()};
  const SigningKey client_key_{SystemRandom().NewKey()};
  const uint16_t port_ = LoopbackSocket::Bind().port();
  MemoryBudget memory_{0};
  std::unique_ptr<PeerServer> server_;
};

}  // namespace cipherfs
