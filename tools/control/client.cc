#include "tools/control/client.h"

#include <sys/socket.h>

namespace cipherfs {
namespace {

// Less than a socket holds, so that both ends work at once, and within the processor's cache.
constexpr size_t kChunkBytes = 256 * kKiB;

Status DaemonStopped() {
  return Fail(Failure::kOther,
              "the vault was unmounted, or its daemon died, during the command; run it again");
}

Status ExplainHangUp(const Status& status) { return IsHangUp(status) ? DaemonStopped() : status; }

}  // namespace

StatusOr<std::unique_ptr<DaemonClient>> DaemonClient::Greet(Descriptor socket) {
  Channel channel(std::move(socket));
  const StatusOr<FrameKind> kind = channel.Next();
  if (IsHangUp(kind.status())) return nullptr;
  CFS_RETURN_IF_ERROR(kind.status());
  CFS_ASSIGN_OR_RETURN(const std::string payload, channel.ReceivePayload());
  if (*kind == FrameKind::kReply) CFS_RETURN_IF_ERROR(ParseReply(payload).status());  // A refusal.
  if (*kind != FrameKind::kGreeting) return MalformedFrame();
  CFS_ASSIGN_OR_RETURN(rpc::Greeting greeting, ParseGreeting(payload));
  return std::unique_ptr<DaemonClient>(new DaemonClient(std::move(channel), std::move(greeting)));
}

StatusOr<rpc::Response> DaemonClient::Call(const rpc::Request& request, const Streams& streams) {
  StatusOr<rpc::Response> response = Exchange(request, streams);
  if (!response.ok()) shutdown(descriptor(), SHUT_RDWR);  // Has the daemon abandon its side.
  return response;
}

StatusOr<rpc::Response> DaemonClient::Exchange(const rpc::Request& request,
                                               const Streams& streams) {
  CFS_RETURN_IF_ERROR(
      ExplainHangUp(channel_.Send(FrameKind::kRequest, request.SerializeAsString())));
  while (true) {
    const StatusOr<FrameKind> kind = channel_.Next();
    if (!kind.ok()) return ExplainHangUp(kind.status());
    if (*kind == FrameKind::kWantInput && streams.input) {
      CFS_RETURN_IF_ERROR(SendInput(streams.input));
    } else if (*kind == FrameKind::kData && streams.output) {
      CFS_RETURN_IF_ERROR(ReceiveOutput(streams.output));
    } else if (*kind == FrameKind::kReply) {
      const StatusOr<std::string> payload = channel_.ReceivePayload();
      if (!payload.ok()) return ExplainHangUp(payload.status());
      return ParseReply(*payload);
    } else {
      return *kind == FrameKind::kFarewell ? DaemonStopped() : MalformedFrame();
    }
  }
}

Status DaemonClient::SendInput(const ByteSource& input) {
  while (true) {
    CFS_ASSIGN_OR_RETURN(const size_t count, input(Buffer()));
    Status sent = count == 0 ? channel_.Send(FrameKind::kEndOfInput)
                             : channel_.SendData(View(Buffer().first(count)));
    if (IsHangUp(sent)) return Ok();  // The reply, if there is one, says why.
    if (count == 0 || !sent.ok()) return sent;
  }
}

Status DaemonClient::ReceiveOutput(const ByteSink& output) {
  while (channel_.payload_left() > 0) {
    const StatusOr<size_t> count = channel_.ReceiveSome(Buffer());
    if (!count.ok()) return ExplainHangUp(count.status());
    CFS_RETURN_IF_ERROR(output(View(Buffer().first(*count))));
  }
  return Ok();
}

MutableBytes DaemonClient::Buffer() {
  buffer_.resize(kChunkBytes);
  return buffer_;
}

Status DaemonClient::AwaitExit() {
  const StatusOr<std::string> farewell = channel_.Receive(FrameKind::kFarewell);
  if (IsHangUp(farewell.status())) {
    return Fail(Failure::kOther,
                "the daemon died before it had closed the vault; mount it again to recover "
                "everything that was synced");
  }
  CFS_RETURN_IF_ERROR(farewell.status());
  if (const Status end = channel_.Next().status(); !IsHangUp(end)) {
    return end.ok() ? MalformedFrame() : end;
  }
  return ParseReply(*farewell).status();
}

}  // namespace cipherfs
