#include "tools/control/frame.h"

#include <absl/strings/cord.h>

#include "vault/parse_message.h"

namespace cipherfs {
namespace {

Status Check(const FrameHeader& header) {
  size_t limit = 0;
  switch (header.kind) {
    case FrameKind::kWantInput:
    case FrameKind::kEndOfInput:
      break;
    case FrameKind::kGreeting:
    case FrameKind::kRequest:
    case FrameKind::kData:
    case FrameKind::kFarewell:
      limit = kMaxPayloadBytes;
      break;
    case FrameKind::kReply:
      limit = kMaxReplyBytes;
      break;
    default:
      return MalformedFrame();
  }
  if (header.length <= limit) return Ok();
  return Fail(Failure::kOther, "a message of " + std::to_string(header.length) +
                                   " bytes is too long for the control socket");
}

template <class Message>
StatusOr<Message> Parse(std::string_view payload) {
  Message message;
  if (payload.size() > kMaxReplyBytes || !ParseMessage(payload, message)) {
    return MalformedFrame();
  }
  return message;
}

}  // namespace

StatusOr<std::array<char, kFrameHeaderBytes>> EncodeFrameHeader(const FrameHeader& header) {
  CFS_RETURN_IF_ERROR(Check(header));
  std::array<char, kFrameHeaderBytes> bytes{static_cast<char>(header.kind)};
  StoreBigEndian(static_cast<uint32_t>(header.length), &bytes[1]);
  return bytes;
}

StatusOr<FrameHeader> ParseFrameHeader(std::string_view bytes) {
  if (bytes.size() != kFrameHeaderBytes) return MalformedFrame();
  const FrameHeader header{.kind = static_cast<FrameKind>(bytes[0]),
                           .length = LoadBigEndian<uint32_t>(&bytes[1])};
  CFS_RETURN_IF_ERROR(Check(header));
  return header;
}

StatusOr<rpc::Greeting> ParseGreeting(std::string_view payload) {
  return Parse<rpc::Greeting>(payload);
}

StatusOr<rpc::Request> ParseRequest(std::string_view payload) {
  return Parse<rpc::Request>(payload);
}

std::string EncodeReply(StatusOr<rpc::Response> outcome) {
  if (!outcome.ok()) return EncodeReply(outcome.status());
  rpc::Reply reply;
  *reply.mutable_response() = *std::move(outcome);
  return reply.SerializeAsString();
}

std::string EncodeReply(const Status& outcome) {
  rpc::Reply reply;
  if (outcome.ok()) {
    reply.mutable_response();
  } else {
    rpc::Error& error = *reply.mutable_error();
    error.set_message(std::string(MessageOf(outcome)));
    outcome.ForEachPayload([&](absl::string_view tag, const absl::Cord& value) {
      rpc::Error::Payload& payload = *error.add_payloads();
      payload.set_tag(std::string(tag));
      payload.set_value(std::string(value));
    });
  }
  return reply.SerializeAsString();
}

StatusOr<rpc::Response> ParseReply(std::string_view payload) {
  CFS_ASSIGN_OR_RETURN(rpc::Reply reply, Parse<rpc::Reply>(payload));
  if (reply.has_response()) return std::move(*reply.mutable_response());
  if (!reply.has_error()) return MalformedFrame();
  Status status = absl::UnknownError(reply.error().message());
  for (const rpc::Error::Payload& tagged : reply.error().payloads()) {
    status.SetPayload(tagged.tag(), absl::Cord(tagged.value()));
  }
  return status;
}

Status MalformedFrame() {
  return Fail(Failure::kOther,
              "a malformed message came over the control socket; if cipherfs was upgraded, unmount "
              "the vault with umount and mount it again");
}

}  // namespace cipherfs
