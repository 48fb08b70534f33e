#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <string_view>
#include <utility>

#include "storage/base/bytes.h"
#include "storage/base/status.h"
#include "tools/control/frame.h"
#include "tools/system/descriptor.h"

namespace cipherfs {

// Frames on a stream socket, for one thread at a time. Calls block; shutdown(2) on the descriptor
// ends them.
class Channel {
 public:
  explicit Channel(Descriptor socket);

  Status Send(FrameKind kind, std::string_view payload = {});
  // Runs `before_end` while the peer still lacks the last byte of `payload`, which must have one.
  // Nothing blocks after that.
  Status Send(FrameKind kind, std::string_view payload, absl::FunctionRef<void()> before_end);
  // As many Data frames as it takes.
  Status SendData(std::string_view bytes);

  // Starts the next frame. The payload of the last must have been taken.
  StatusOr<FrameKind> Next();
  size_t payload_left() const { return payload_left_; }
  // Takes what has come of the payload, straight into `out`.
  StatusOr<size_t> ReceiveSome(MutableBytes out);
  StatusOr<std::string> ReceivePayload();
  // Next and ReceivePayload, where only one kind may come.
  StatusOr<std::string> Receive(FrameKind expected);

  int descriptor() const { return socket_.get(); }
  // Leaves the socket open until the process exits, which tells the peer when that is.
  void KeepOpenUntilExit() { socket_.Release(); }

 private:
  Status Write(std::string_view header, std::string_view payload);
  Status ReadExactly(MutableBytes out);
  StatusOr<size_t> Read(MutableBytes out);

  Descriptor socket_;
  size_t payload_left_ = 0;
};

// Whether a Channel failed because its peer is gone.
bool IsHangUp(const Status& status);

}  // namespace cipherfs
