#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <thread>

#include "storage/base/memory_budget.h"
#include "storage/base/mutex.h"
#include "storage/stores/peer_protocol.h"
#include "storage/stores/tls_stream.h"

namespace cipherfs {

// Serves a store to the devices that `identity` trusts, with a thread for each connection. Anyone
// else gets no further than the handshake.
class PeerServer {
 public:
  struct Limits {
    std::chrono::milliseconds handshake = std::chrono::seconds(5);
    std::chrono::milliseconds stall = std::chrono::seconds(30);  // Also between requests.
    // Lets 32 MiB through at 10 kB/s.
    std::chrono::milliseconds request = std::chrono::hours(1);
    size_t handshakes = 64;  // Past this, the oldest is dropped.
    size_t connections = 256;
    // Of all requests together. A client's first may go on to twice that, so that a slow client
    // cannot starve the rest.
    uint64_t buffer_bytes = 34 * kMiB;
  };
  // Gives the store that one connection sees.
  using Host = std::function<std::unique_ptr<Store>(const VerifyingKey& client)>;

  PeerServer(Socket listener, PeerIdentity identity, Host host, MemoryBudget& memory,
             const Limits& limits);
  // Cuts every connection.
  ~PeerServer();

  // Starts accepting connections.
  Status Start();
  // Answers the requests of one connection until it fails or ends.
  void ServeRequests(PeerStream& stream, const std::stop_token& stop) CFS_EXCLUDES(mutex_);

 private:
  struct Connection {
    enum class State : uint8_t { kShakingHands, kServed, kEnded };
    State state = State::kShakingHands;  // Under the server's mutex.
    std::jthread thread;
  };
  class Session;

  void AcceptAll(const std::stop_token& stop) CFS_EXCLUDES(mutex_);
  void Serve(Connection& connection, Socket socket, const std::stop_token& stop)
      CFS_EXCLUDES(mutex_);
  size_t Count(Connection::State state) const CFS_REQUIRES(mutex_);
  // Waits while others have too much.
  Status Borrow(const VerifyingKey& client, uint64_t bytes, const std::stop_token& stop)
      CFS_EXCLUDES(mutex_);
  void GiveBack(const VerifyingKey& client, uint64_t bytes) CFS_EXCLUDES(mutex_);

  const Socket listener_;
  const TlsContext context_;
  const Host host_;
  MemoryBudget& memory_;
  const Limits limits_;

  Mutex mutex_;
  CondVar given_back_;
  uint64_t borrowed_bytes_ CFS_GUARDED_BY(mutex_) = 0;
  std::map<VerifyingKey, uint64_t> borrowed_by_ CFS_GUARDED_BY(mutex_);
  std::list<Connection> connections_ CFS_GUARDED_BY(mutex_);  // Oldest first.
  std::jthread acceptor_;
};

}  // namespace cipherfs
