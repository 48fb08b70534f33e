#include "storage/stores/peer_store.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace cipherfs {
namespace {

using peer::Operation;
using peer::Verdict;

constexpr size_t kMaxIdleStreams = 24;

Status Malformed() { return Fail(Failure::kOther, "its answer is malformed"); }

uint32_t Capped(size_t size) {
  return static_cast<uint32_t>(std::min(size, Store::kMaxObjectBytes));
}

}  // namespace

PeerStore::PeerStore(const StoreUrl& url, const StoreOptions& options, Connector connect)
    : Store(url.ToText()),
      address_(url.endpoint),
      timeouts_(options.http),
      context_(options.peer),
      connect_(std::move(connect)) {}

Status PeerStore::DoPut(std::string_view key, std::string_view bytes, const Digest& /*sha256*/,
                        const StoreCall& call) {
  return Run({{Operation::kPut, std::string(key), 0, Capped(bytes.size())}, bytes}, call).status();
}

Store::ReadResult PeerStore::DoGet(std::string_view key, MutableBytes out, const StoreCall& call) {
  return Run({.request = {Operation::kGet, std::string(key), 0, Capped(out.size())}, .out = out},
             call);
}

Store::ReadResult PeerStore::DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                                        const StoreCall& call) {
  return Run(
      {.request = {Operation::kGetRange, std::string(key), Capped(offset), Capped(out.size())},
       .out = out},
      call);
}

Status PeerStore::DoList(std::string_view prefix, const Visitor& visit, const StoreCall& call) {
  if (prefix.size() > kMaxKeyBytes) return Ok();
  return Run({.request = {Operation::kList, std::string(prefix)}, .visit = &visit}, call).status();
}

Status PeerStore::DoRemove(std::string_view key, const StoreCall& call) {
  return Run({{Operation::kRemove, std::string(key)}}, call).status();
}

std::unique_ptr<PeerStream> PeerStore::TakeIdleStream() {
  const MutexLock lock(mutex_);
  if (idle_streams_.empty()) return nullptr;
  std::unique_ptr<PeerStream> stream = std::move(idle_streams_.back());
  idle_streams_.pop_back();
  return context_.Trusts(stream->other_key()) ? std::move(stream) : nullptr;
}

StatusOr<std::unique_ptr<PeerStream>> PeerStore::Connect(const StoreCall& call) const {
  if (connect_) return connect_();
  const SocketWait wait{std::chrono::steady_clock::now() + timeouts_.connect_timeout, call.stop};
  CFS_ASSIGN_OR_RETURN(Socket socket, Socket::Connect(address_, wait));
  return TlsStream::Start(context_, std::move(socket), TlsStream::Side::kClient, wait);
}

Store::ReadResult PeerStore::Run(Exchange exchange, const StoreCall& call) {
  std::unique_ptr<PeerStream> stream = TakeIdleStream();
  Status status;
  if (stream) {
    status = Converse(*stream, exchange, call);
    // The other end closes connections that lie idle.
    const bool was_closed = !status.ok() && !exchange.was_answered && !absl::IsCancelled(status) &&
                            SystemErrorOf(status) != ETIMEDOUT;
    if (was_closed) stream.reset();
  }
  if (!stream) {
    auto connected = Connect(call);
    status = connected.status();
    if (status.ok()) {
      stream = *std::move(connected);
      status = Converse(*stream, exchange, call);
    }
  }
  if (absl::IsCancelled(status)) return exchange.result.ok() ? status : exchange.result;

  const MutexLock lock(mutex_);
  if (!status.ok()) {
    idle_streams_.clear();  // After a change of network, each would stall in its turn.
    return Unreachable(MessageOf(status));
  }
  if (idle_streams_.size() < kMaxIdleStreams) idle_streams_.push_back(std::move(stream));
  return exchange.result;
}

Status PeerStore::Converse(PeerStream& stream, Exchange& exchange, const StoreCall& call) {
  const PeerStream::Pace plain{.stall = timeouts_.stall_timeout, .call = {.stop = call.stop}};
  const PeerStream::Pace paced{.stall = timeouts_.stall_timeout, .call = call};
  Status sent = stream.Write(exchange.request.Encode(), plain);
  if (sent.ok()) sent = stream.Write(exchange.body, paced);
  if (absl::IsCancelled(sent) || SystemErrorOf(sent) == ETIMEDOUT) return sent;
  while (true) {
    // Also if the other end hung up, as it may have said why.
    peer::Reply::Head head{};
    CFS_RETURN_IF_ERROR(stream.Read(head, plain));
    CFS_RETURN_IF_ERROR(sent);
    exchange.was_answered = true;
    const peer::Reply reply = peer::Reply::From(head);
    keeps_everything_ = reply.keeps_everything;
    if (reply.verdict == Verdict::kDone) {
      if (reply.size > exchange.out.size()) return Malformed();
      CFS_RETURN_IF_ERROR(stream.Read(exchange.out.first(reply.size), paced));
      exchange.result = reply.size;
      return Ok();
    }
    if (reply.size > peer::kMaxMessageBytes) return Malformed();
    std::string bytes(reply.size, '\0');
    CFS_RETURN_IF_ERROR(stream.Read(bytes, plain));
    if (reply.verdict == Verdict::kListed && exchange.visit != nullptr && !bytes.empty()) {
      CFS_RETURN_IF_ERROR(VisitListed(bytes, exchange));
      continue;
    }
    if (reply.verdict == Verdict::kAbsent && exchange.request.operation != Operation::kPut &&
        exchange.visit == nullptr)
      return Ok();
    exchange.result =
        reply.verdict == Verdict::kDamage ? Damage(name() + ": " + bytes) : Unreachable(bytes);
    return Ok();
  }
}

Status PeerStore::VisitListed(std::string_view listed, Exchange& exchange) {
  while (!listed.empty()) {
    const size_t length = static_cast<uint8_t>(listed.front());
    if (listed.size() < peer::kListedHeadBytes + length) return Malformed();
    const std::string_view key = listed.substr(peer::kListedHeadBytes, length);
    if (!IsKey(key) || !key.starts_with(exchange.request.key)) return Malformed();
    if (Status visited = (*exchange.visit)(key, LoadBigEndian<uint32_t>(&listed[1]));
        !visited.ok()) {
      exchange.result = std::move(visited);
      return absl::CancelledError();
    }
    listed.remove_prefix(peer::kListedHeadBytes + length);
  }
  return Ok();
}

}  // namespace cipherfs
