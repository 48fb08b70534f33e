#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <thread>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "tools/control/channel.h"
#include "tools/service/service.h"

namespace cipherfs {

// Offers a Service to processes of the same user. Each connection has a thread, so a client that
// stalls holds up only itself. Nothing runs while no client is connected.
class ControlServer {
 public:
  static constexpr size_t kMaxConnections = 256;

  // `greet` describes the daemon to each new client.
  ControlServer(Descriptor listener, Service& service, std::function<rpc::Greeting()> greet);
  ~ControlServer();
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;

  // Starts accepting clients.
  Status Start();

  // How long the vault's files have not been used; zero during a call. Asking for the status does
  // not count, so that a monitor cannot keep a vault unlocked.
  std::chrono::nanoseconds IdleTime() const;

  // Cuts off the calls in progress and returns once the service is no longer used. Clients that
  // come later are greeted as by a daemon with no mount, and can only wait.
  void StopServing();

  // Stops serving and listening, and tells the clients that wait how the vault was closed. Their
  // connections end when the process does.
  void SayFarewell(const Status& outcome);

 private:
  struct Connection {
    Channel channel;
    std::jthread thread = {};
    // Never set while the client has its reply. One that has since unmounted the vault would take
    // being cut off for the daemon's death.
    bool in_call = false;
    bool ended = false;
  };

  void AcceptConnections();
  void Admit(Channel channel) CFS_EXCLUDES(mutex_);
  void Serve(Connection& connection) CFS_EXCLUDES(mutex_);
  Status ServeCall(Connection& connection) CFS_EXCLUDES(mutex_);
  void StopListening();

  const Descriptor listener_;
  Service& service_;
  const std::function<rpc::Greeting()> greet_;

  mutable Mutex mutex_;  // Also guards the members of each Connection, but for its channel.
  std::list<Connection> connections_ CFS_GUARDED_BY(mutex_);
  bool stopping_ CFS_GUARDED_BY(mutex_) = false;
  std::chrono::steady_clock::time_point last_used_ CFS_GUARDED_BY(mutex_) =
      std::chrono::steady_clock::now();

  std::jthread acceptor_;
};

}  // namespace cipherfs
