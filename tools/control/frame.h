#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/base/status.h"
#include "tools/control/control.pb.h"

// The control socket's protocol, as functions of bytes. A frame is
//
//   kind (1 byte) | length (4 bytes, big-endian) | payload
//
// and a connection, with the client's frames in brackets, is
//
//   Greeting { [Request] ( WantInput [Data... EndOfInput] )? Data... Reply }... Farewell?
//
// Input counts only once EndOfInput has come, so a client that dies has not merely sent less.

namespace cipherfs {

enum class FrameKind : uint8_t {
  kGreeting = 1,  // An rpc::Greeting.
  kRequest,       // An rpc::Request.
  kWantInput,
  kData,
  kEndOfInput,
  kReply,     // An rpc::Reply.
  kFarewell,  // An rpc::Reply: how closing the vault went. The daemon then exits.
};

inline constexpr size_t kFrameHeaderBytes = 5;
inline constexpr size_t kMaxPayloadBytes = kMiB;
inline constexpr size_t kMaxReplyBytes = 64 * kMiB;  // A full page of very deep keys.

struct FrameHeader {
  FrameKind kind = FrameKind::kData;
  size_t length = 0;
};

// Both refuse a length past its kind's limit.
StatusOr<std::array<char, kFrameHeaderBytes>> EncodeFrameHeader(const FrameHeader& header);
StatusOr<FrameHeader> ParseFrameHeader(std::string_view bytes);

StatusOr<rpc::Greeting> ParseGreeting(std::string_view payload);
StatusOr<rpc::Request> ParseRequest(std::string_view payload);

// A failure comes out as it went in, so that it has the same exit code on either side.
std::string EncodeReply(StatusOr<rpc::Response> outcome);
std::string EncodeReply(const Status& outcome);
StatusOr<rpc::Response> ParseReply(std::string_view payload);

Status MalformedFrame();

}  // namespace cipherfs
