#include "tools/control/server.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "storage/base/log.h"
#include "storage/base/thread.h"
#include "tools/control/address.h"

namespace cipherfs {
namespace {

// A client's input stream, asked for at the first read.
class RemoteInput {
 public:
  explicit RemoteInput(Channel& channel) : channel_(channel) {}

  StatusOr<size_t> Read(MutableBytes out) {
    if (!std::exchange(started_, true)) CFS_RETURN_IF_ERROR(channel_.Send(FrameKind::kWantInput));
    while (!ended_ && channel_.payload_left() == 0) {
      CFS_ASSIGN_OR_RETURN(const FrameKind kind, channel_.Next());
      if (kind != FrameKind::kData && kind != FrameKind::kEndOfInput) return MalformedFrame();
      ended_ = kind == FrameKind::kEndOfInput;
    }
    return channel_.ReceiveSome(out);
  }

  bool abandoned() const { return started_ && !ended_; }

 private:
  Channel& channel_;
  bool started_ = false;
  bool ended_ = false;
};

// On success `end_call` has run, before the client could have the whole reply.
Status Answer(Service& service, const rpc::Request& request, Channel& channel,
              absl::FunctionRef<void()> end_call) {
  RemoteInput input(channel);
  std::string reply = EncodeReply(service.Call(
      request, {.input = [&](MutableBytes out) { return input.Read(out); },
                .output = [&](std::string_view bytes) { return channel.SendData(bytes); }}));
  if (reply.size() > kMaxReplyBytes) {
    reply = EncodeReply(Fail(Failure::kOther, "the answer is too long; use a smaller --limit"));
  }
  if (!input.abandoned()) return channel.Send(FrameKind::kReply, reply, end_call);
  // The client is still sending, and only a hang-up makes it read the reply.
  CFS_RETURN_IF_ERROR(channel.Send(FrameKind::kReply, reply));
  return Fail(Failure::kOther, "the input was abandoned");
}

}  // namespace

ControlServer::ControlServer(Descriptor listener, Service& service,
                             std::function<rpc::Greeting()> greet)
    : listener_(std::move(listener)), service_(service), greet_(std::move(greet)) {}

Status ControlServer::Start() {
  CFS_ASSIGN_OR_RETURN(acceptor_, StartThread([this] { AcceptConnections(); }));
  return Ok();
}

ControlServer::~ControlServer() {
  StopListening();
  StopServing();
}

std::chrono::nanoseconds ControlServer::IdleTime() const {
  const MutexLock lock(mutex_);
  if (std::ranges::any_of(connections_, &Connection::in_call)) return {};
  return std::chrono::steady_clock::now() - last_used_;
}

void ControlServer::StopServing() {
  std::vector<std::jthread> threads;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    for (Connection& connection : connections_) {
      if (!connection.thread.joinable()) continue;
      shutdown(connection.channel.descriptor(), connection.in_call ? SHUT_RDWR : SHUT_RD);
      threads.push_back(std::move(connection.thread));
    }
  }
  for (std::jthread& thread : threads) thread.join();
}

void ControlServer::SayFarewell(const Status& outcome) {
  StopListening();
  StopServing();
  const std::string farewell = EncodeReply(outcome);
  const MutexLock lock(mutex_);
  for (Connection& connection : connections_) {
    fcntl(connection.channel.descriptor(), F_SETFL, O_NONBLOCK);  // It may have stopped reading.
    connection.channel.Send(FrameKind::kFarewell, farewell).IgnoreError();
    connection.channel.KeepOpenUntilExit();
  }
}

void ControlServer::StopListening() {
  shutdown(listener_.get(), SHUT_RDWR);
  if (acceptor_.joinable()) acceptor_.join();
}

void ControlServer::AcceptConnections() {
  while (true) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket.is_open()) {
      if (PeerIsSameUser(socket.get())) Admit(Channel(std::move(socket)));
    } else if (errno == EINVAL) {
      return;  // StopListening was called.
    } else if (errno != EINTR && errno != ECONNABORTED) {
      LogWarning(MessageOf(SystemError(errno, "cannot accept on the control socket")));
      std::this_thread::sleep_for(std::chrono::seconds(1));  // Out of descriptors or memory.
      const MutexLock lock(mutex_);
      if (stopping_) return;
    }
  }
}

// Sends under the lock, which cannot block as nothing is queued on the socket yet.
void ControlServer::Admit(Channel channel) {
  const rpc::Greeting greeting = greet_();
  const MutexLock lock(mutex_);
  // While stopping, a connection that has ended still waits for the farewell.
  for (auto it = connections_.begin(); !stopping_ && it != connections_.end();) {
    if (it->ended) it->thread.join();
    it = it->ended ? connections_.erase(it) : std::next(it);
  }
  if (connections_.size() >= kMaxConnections) {
    const Status full = Fail(Failure::kInUse,
                             "too many commands are using the vault; try again when some are done");
    channel.Send(FrameKind::kReply, EncodeReply(full)).IgnoreError();
    return;
  }
  Connection& connection = connections_.emplace_back(Connection{std::move(channel)});
  if (!stopping_) {
    StatusOr<std::jthread> thread = StartThread([this, &connection] { Serve(connection); });
    if (!thread.ok()) {
      const Status refusal = Annotate(thread.status(), "the daemon cannot serve this command");
      connection.channel.Send(FrameKind::kReply, EncodeReply(refusal)).IgnoreError();
      connections_.pop_back();
      return;
    }
    connection.thread = *std::move(thread);
  }
  // If the client is gone, the thread reads the end of the stream.
  connection.channel.Send(FrameKind::kGreeting, stopping_ ? "" : greeting.SerializeAsString())
      .IgnoreError();
}

void ControlServer::Serve(Connection& connection) {
  while (ServeCall(connection).ok()) {
  }
  const MutexLock lock(mutex_);
  connection.ended = true;
  if (!stopping_) shutdown(connection.channel.descriptor(), SHUT_RDWR);
}

Status ControlServer::ServeCall(Connection& connection) {
  CFS_ASSIGN_OR_RETURN(const std::string payload, connection.channel.Receive(FrameKind::kRequest));
  CFS_ASSIGN_OR_RETURN(const rpc::Request request, ParseRequest(payload));
  {
    const MutexLock lock(mutex_);
    if (stopping_) return Fail(Failure::kOther, "the daemon is stopping");
    connection.in_call = true;
  }
  const auto end_call = [&] {
    const MutexLock lock(mutex_);
    connection.in_call = false;
    if (!request.has_get_status()) last_used_ = std::chrono::steady_clock::now();
  };
  Status status = Answer(service_, request, connection.channel, end_call);
  if (!status.ok()) end_call();
  return status;
}

}  // namespace cipherfs
