#pragma once

#include <functional>

#include "tools/service/service.h"

// Events on an operation's output stream, each after its length in four bytes.
namespace cipherfs {

Status SendEvent(const rpc::Event& event, const ByteSink& output);
// Sends some twenty a second, which is also how an operation learns that its caller has left.
// `output` must outlive the result.
ProgressSink SendProgress(const ByteSink& output);

ByteSink ReceiveEvents(std::function<Status(const rpc::Event&)> handle);

}  // namespace cipherfs
