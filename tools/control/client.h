#pragma once

#include <memory>
#include <string>

#include "storage/base/status.h"
#include "tools/control/channel.h"
#include "tools/service/service.h"

namespace cipherfs {

// A connection to a daemon, for one thread at a time. After a call that failed, make a new one.
class DaemonClient final : public Service {
 public:
  // Waits for the greeting. Null if the daemon exited instead.
  static StatusOr<std::unique_ptr<DaemonClient>> Greet(Descriptor socket);

  // As it was when the connection was made.
  const rpc::Greeting& greeting() const { return greeting_; }
  bool is_mounted() const { return !greeting_.mount_directory().empty(); }
  int descriptor() const { return channel_.descriptor(); }

  StatusOr<rpc::Response> Call(const rpc::Request& request, const Streams& streams) override;

  // Blocks until the daemon has exited, and fails if it did not close its vault cleanly.
  Status AwaitExit();

 private:
  DaemonClient(Channel channel, rpc::Greeting greeting)
      : channel_(std::move(channel)), greeting_(std::move(greeting)) {}

  StatusOr<rpc::Response> Exchange(const rpc::Request& request, const Streams& streams);
  Status SendInput(const ByteSource& input);
  Status ReceiveOutput(const ByteSink& output);
  MutableBytes Buffer();

  Channel channel_;
  const rpc::Greeting greeting_;
  std::string buffer_;
};

}  // namespace cipherfs
