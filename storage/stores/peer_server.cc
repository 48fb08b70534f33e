#include "storage/stores/peer_server.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <utility>

#include "storage/base/thread.h"
#include "storage/stores/waiting.h"

namespace cipherfs {

using peer::Operation;
using peer::Verdict;
using std::chrono::steady_clock;

constexpr uint64_t kSmallRequestBytes = 256 * kKiB;

// The requests of one connection. Its calls fail only when the connection must end.
class PeerServer::Session {
 public:
  Session(PeerServer& server, PeerStream& stream, const std::stop_token& stop)
      : server_(server),
        stream_(stream),
        store_(server.host_(stream.other_key())),
        pace_{.stall = server.limits_.stall, .call = {.stop = stop}} {}

  Status ServeNext() {
    pace_.deadline = steady_clock::now() + pace_.stall;
    peer::Request::Head head{};
    CFS_RETURN_IF_ERROR(stream_.Read(head, pace_));
    peer::Request request = peer::Request::From(head);
    CFS_RETURN_IF_ERROR(stream_.Read(request.key, pace_));
    if (request.size > Store::kMaxObjectBytes || !server_.context_.Trusts(stream_.other_key())) {
      return absl::CancelledError();
    }
    pace_.deadline = steady_clock::now() + server_.limits_.request;
    if (request.operation == Operation::kList) return List(request.key);
    if (request.operation == Operation::kRemove)
      return Conclude(store_->Remove(request.key, pace_.call));

    CFS_RETURN_IF_ERROR(server_.Borrow(stream_.other_key(), request.size, pace_.call.stop));
    const absl::Cleanup give_back = [&] { server_.GiveBack(stream_.other_key(), request.size); };
    const Buffer buffer = server_.memory_.TakeRegardless(request.size);
    return Transfer(request, {buffer.data(), request.size});
  }

 private:
  Status Transfer(const peer::Request& request, MutableBytes bytes) {
    if (request.operation == Operation::kPut) {
      CFS_RETURN_IF_ERROR(stream_.Read(bytes, pace_));
      return Conclude(store_->Put(request.key, View(bytes), Sha256::Of(View(bytes)), pace_.call));
    }
    if (request.operation != Operation::kGet && request.operation != Operation::kGetRange) {
      return Send(Verdict::kFailed, "it does not know the request; upgrade cipherfs there");
    }
    const Store::ReadResult size =
        request.operation == Operation::kGet
            ? store_->Get(request.key, bytes, pace_.call)
            : store_->GetRange(request.key, request.offset, bytes, pace_.call);
    if (!size.ok()) return Conclude(size.status());
    return *size ? Send(Verdict::kDone, View(bytes.first(**size))) : Send(Verdict::kAbsent, {});
  }

  Status List(const std::string& prefix) {
    std::string listed;
    Status sent;
    const auto visit = [&](std::string_view key, uint64_t size) {
      if (listed.size() + peer::kListedHeadBytes + key.size() > peer::kMaxMessageBytes) {
        sent = Send(Verdict::kListed, std::exchange(listed, {}));
      }
      listed.push_back(static_cast<char>(key.size()));
      AppendBigEndian(static_cast<uint32_t>(std::min<uint64_t>(size, UINT32_MAX)), listed);
      listed += key;
      return sent;
    };
    const Status status = store_->List(prefix, visit, pace_.call);
    CFS_RETURN_IF_ERROR(sent);
    if (!listed.empty()) CFS_RETURN_IF_ERROR(Send(Verdict::kListed, listed));
    return Conclude(status);
  }

  Status Conclude(const Status& status) {
    if (status.ok()) return Send(Verdict::kDone, {});
    return Send(FailureOf(status) == Failure::kDamage ? Verdict::kDamage : Verdict::kFailed,
                MessageOf(status).substr(0, peer::kMaxMessageBytes));
  }

  Status Send(Verdict verdict, std::string_view bytes) {
    const peer::Reply reply{verdict, store_->keeps_everything(),
                            static_cast<uint32_t>(bytes.size())};
    CFS_RETURN_IF_ERROR(stream_.Write(reply.Encode(), pace_));
    return stream_.Write(bytes, pace_);
  }

  PeerServer& server_;
  PeerStream& stream_;
  const std::unique_ptr<Store> store_;
  PeerStream::Pace pace_;
};

PeerServer::PeerServer(Socket listener, PeerIdentity identity, Host host, MemoryBudget& memory,
                       const Limits& limits)
    : listener_(std::move(listener)),
      context_(std::move(identity)),
      host_(std::move(host)),
      memory_(memory),
      limits_(limits) {}

Status PeerServer::Start() {
  CFS_ASSIGN_OR_RETURN(acceptor_,
                       StartThread([this](const std::stop_token& stop) { AcceptAll(stop); }));
  return Ok();
}

PeerServer::~PeerServer() {
  acceptor_.request_stop();
  if (acceptor_.joinable()) acceptor_.join();
  std::list<Connection> ending;  // Joined after the lock is gone.
  const MutexLock lock(mutex_);
  for (Connection& connection : connections_) connection.thread.request_stop();
  given_back_.NotifyAll();
  ending.swap(connections_);
}

size_t PeerServer::Count(Connection::State state) const {
  return static_cast<size_t>(std::ranges::count(connections_, state, &Connection::state));
}

void PeerServer::AcceptAll(const std::stop_token& stop) {
  using State = Connection::State;
  while (!stop.stop_requested()) {
    StatusOr<Socket> socket = listener_.Accept({steady_clock::time_point::max(), stop});
    if (!socket.ok()) {
      SleepUnlessStopped(std::chrono::milliseconds(100), stop);  // Descriptors may have run out.
      continue;
    }
    std::list<Connection> ousted;  // Stopped and joined after the lock is gone.
    const MutexLock lock(mutex_);
    connections_.remove_if([](const Connection& old) { return old.state == State::kEnded; });
    // So that strangers who hold connections open cannot keep members out.
    if (Count(State::kShakingHands) >= limits_.handshakes) {
      ousted.splice(ousted.end(), connections_,
                    std::ranges::find(connections_, State::kShakingHands, &Connection::state));
    }
    Connection& connection = connections_.emplace_back();
    StatusOr<std::jthread> thread = StartThread(
        [this, &connection, accepted = *std::move(socket)](const std::stop_token& cut) mutable {
          Serve(connection, std::move(accepted), cut);
          const MutexLock ending(mutex_);
          connection.state = State::kEnded;
        });
    if (thread.ok()) {
      connection.thread = *std::move(thread);
    } else {
      connections_.pop_back();  // The socket is closed, and the client tries again later.
    }
  }
}

void PeerServer::Serve(Connection& connection, Socket socket, const std::stop_token& stop) {
  const auto stream = TlsStream::Start(context_, std::move(socket), TlsStream::Side::kServer,
                                       {steady_clock::now() + limits_.handshake, stop});
  if (!stream.ok()) return;
  {
    const MutexLock lock(mutex_);
    if (Count(Connection::State::kServed) >= limits_.connections) return;
    connection.state = Connection::State::kServed;
  }
  ServeRequests(**stream, stop);
}

void PeerServer::ServeRequests(PeerStream& stream, const std::stop_token& stop) {
  Session session(*this, stream, stop);
  while (session.ServeNext().ok()) {
  }
}

Status PeerServer::Borrow(const VerifyingKey& client, uint64_t bytes, const std::stop_token& stop) {
  const auto deadline = steady_clock::now() + limits_.stall;
  const MutexLock lock(mutex_);
  // Small requests never wait, so that polls and reads get past slow transfers.
  while (bytes > kSmallRequestBytes && borrowed_bytes_ > 0 &&
         borrowed_bytes_ + bytes >
             limits_.buffer_bytes * (borrowed_by_[client] > kSmallRequestBytes ? 1 : 2)) {
    CFS_RETURN_IF_ERROR(CheckNotStopped(stop));
    // The client has given up by then.
    if (!given_back_.WaitUntil(mutex_, deadline)) return absl::DeadlineExceededError("");
  }
  borrowed_bytes_ += bytes;
  borrowed_by_[client] += bytes;
  return Ok();
}

void PeerServer::GiveBack(const VerifyingKey& client, uint64_t bytes) {
  const MutexLock lock(mutex_);
  borrowed_bytes_ -= bytes;
  borrowed_by_[client] -= bytes;
  given_back_.NotifyAll();
}

}  // namespace cipherfs
