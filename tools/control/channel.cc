#include "tools/control/channel.h"

#include <sys/socket.h>

#include <algorithm>

#include "tools/system/interrupt.h"

namespace cipherfs {
namespace {

constexpr std::string_view kName = "the control socket";

}  // namespace

Channel::Channel(Descriptor socket) : socket_(std::move(socket)) {
  // With less than a few chunks in flight the two ends take turns. The kernel may grant less.
  const int bytes = kMaxPayloadBytes;
  setsockopt(descriptor(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
}

Status Channel::Send(FrameKind kind, std::string_view payload) {
  CFS_ASSIGN_OR_RETURN(auto encoded, EncodeFrameHeader({.kind = kind, .length = payload.size()}));
  return Write(View(encoded), payload);
}

Status Channel::Send(FrameKind kind, std::string_view payload,
                     absl::FunctionRef<void()> before_end) {
  CFS_ASSIGN_OR_RETURN(auto encoded, EncodeFrameHeader({.kind = kind, .length = payload.size()}));
  const size_t last = payload.size() - 1;
  CFS_RETURN_IF_ERROR(Write(View(encoded), payload.substr(0, last)));
  CFS_RETURN_IF_ERROR(WaitWritable(descriptor()));
  before_end();
  return Write({}, payload.substr(last));
}

Status Channel::Write(std::string_view header, std::string_view payload) {
  while (!header.empty() || !payload.empty()) {
    std::array<iovec, 2> parts = {{{const_cast<char*>(header.data()), header.size()},
                                   {const_cast<char*>(payload.data()), payload.size()}}};
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const ssize_t sent =
        RetryUnlessInterrupted([&] { return sendmsg(descriptor(), &message, MSG_NOSIGNAL); });
    if (sent < 0) return SystemError(errno, "cannot write to the control socket");
    const size_t of_header = std::min<size_t>(sent, header.size());
    header.remove_prefix(of_header);
    payload.remove_prefix(sent - of_header);
  }
  return Ok();
}

Status Channel::SendData(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); at += kMaxPayloadBytes) {
    CFS_RETURN_IF_ERROR(Send(FrameKind::kData, bytes.substr(at, kMaxPayloadBytes)));
  }
  return Ok();
}

StatusOr<FrameKind> Channel::Next() {
  std::array<char, kFrameHeaderBytes> bytes{};
  CFS_RETURN_IF_ERROR(ReadExactly(bytes));
  CFS_ASSIGN_OR_RETURN(const FrameHeader header, ParseFrameHeader(View(bytes)));
  payload_left_ = header.length;
  return header.kind;
}

StatusOr<size_t> Channel::ReceiveSome(MutableBytes out) {
  const size_t wanted = std::min(out.size(), payload_left_);
  if (wanted == 0) return 0;
  CFS_ASSIGN_OR_RETURN(const size_t count, Read(out.first(wanted)));
  payload_left_ -= count;
  return count;
}

StatusOr<std::string> Channel::ReceivePayload() {
  std::string payload(std::exchange(payload_left_, 0), '\0');
  CFS_RETURN_IF_ERROR(ReadExactly(payload));
  return payload;
}

StatusOr<std::string> Channel::Receive(FrameKind expected) {
  CFS_ASSIGN_OR_RETURN(const FrameKind kind, Next());
  if (kind != expected) return MalformedFrame();
  return ReceivePayload();
}

Status Channel::ReadExactly(MutableBytes out) {
  while (!out.empty()) {
    CFS_ASSIGN_OR_RETURN(const size_t count, Read(out));
    out = out.subspan(count);
  }
  return Ok();
}

StatusOr<size_t> Channel::Read(MutableBytes out) {
  CFS_ASSIGN_OR_RETURN(const size_t count, ReadSome(descriptor(), out, kName));
  if (count == 0) return SystemError(ECONNRESET, kName);
  return count;
}

bool IsHangUp(const Status& status) {
  const int error = SystemErrorOf(status).value_or(0);
  return error == ECONNRESET || error == EPIPE;
}

}  // namespace cipherfs
