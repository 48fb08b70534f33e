#include "tools/service/event_stream.h"

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "storage/base/bytes.h"
#include "vault/parse_message.h"

namespace cipherfs {

Status SendEvent(const rpc::Event& event, const ByteSink& output) {
  std::string bytes;
  AppendBigEndian(static_cast<uint32_t>(event.ByteSizeLong()), bytes);
  event.AppendToString(&bytes);
  return output(bytes);
}

ProgressSink SendProgress(const ByteSink& output) {
  using std::chrono::steady_clock;
  return [&output, sent = steady_clock::now()](uint64_t done, uint64_t total) mutable {
    if (steady_clock::now() - sent < std::chrono::milliseconds(50)) return Ok();
    sent = steady_clock::now();
    rpc::Event event;
    event.set_done(done);
    event.set_total(total);
    return SendEvent(event, output);
  };
}

ByteSink ReceiveEvents(std::function<Status(const rpc::Event&)> handle) {
  return [handle = std::move(handle), pending = std::string()](std::string_view bytes) mutable {
    pending.append(bytes);
    std::string_view rest = pending;
    while (rest.size() >= sizeof(uint32_t)) {
      const size_t size = LoadBigEndian<uint32_t>(rest.data());
      if (rest.size() - sizeof(uint32_t) < size) break;
      rpc::Event event;
      if (!ParseMessage(rest.substr(sizeof(uint32_t), size), event)) {
        return Fail(Failure::kOther, "the daemon sent an event that cannot be read");
      }
      CFS_RETURN_IF_ERROR(handle(event));
      rest.remove_prefix(sizeof(uint32_t) + size);
    }
    pending.erase(0, pending.size() - rest.size());
    return Ok();
  };
}

}  // namespace cipherfs
