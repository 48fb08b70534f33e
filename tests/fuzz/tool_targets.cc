#include "tests/fuzz/target.h"
#include "tests/vault/core/simulated_vault.h"
#include "tools/control/frame.h"
#include "tools/service/local_service.h"
#include "vault/text/times.h"

namespace cipherfs {
namespace {

std::string Framed(const rpc::Request& request) {
  const std::string payload = request.SerializeAsString();
  const auto header = EncodeFrameHeader({FrameKind::kRequest, payload.size()}).value();
  return std::string(header.data(), header.size()) + payload;
}

// Any frame is parsed or refused, and any request gets a reply that reads back as it was.
FuzzTarget ControlSocket() {
  const auto vault = std::make_shared<SimulatedVault>(1, VaultOptions{.use_threads = false});
  Require(vault->Put("a/b", "text").ok());
  std::array<rpc::Request, 7> seeds;
  seeds[0].mutable_get()->set_key("a/b");
  seeds[0].mutable_get()->set_length(3);
  seeds[1].mutable_list()->set_prefix("a");
  seeds[1].mutable_list()->set_limit(1);
  seeds[2].mutable_put()->set_key("a/c");
  seeds[3].mutable_get_status();
  seeds[4].mutable_history()->set_key("a/b");
  seeds[4].mutable_history()->set_limit(1);
  seeds[5].mutable_list()->set_deleted(true);
  seeds[5].mutable_list()->set_limit(1);
  seeds[6].mutable_retire()->mutable_retention()->set_keep_last(1);
  FuzzTarget target;
  for (const rpc::Request& seed : seeds) target.seeds.push_back(Framed(seed));
  target.run = [vault](std::string_view input) {
    const auto header = ParseFrameHeader(input.substr(0, kFrameHeaderBytes));
    if (!header.ok()) return;
    Require(header->length <= kMaxReplyBytes);
    const std::string_view payload = input.substr(kFrameHeaderBytes);
    ParseGreeting(payload).IgnoreError();
    ParseReply(payload).IgnoreError();
    const StatusOr<rpc::Request> request = ParseRequest(payload);
    // These are too slow to repeat this often.
    if (!request.ok() || request->has_check() || request->has_collect()) return;
    const StatusOr<rpc::Response> response =
        LocalService(**vault, "")
            .Call(*request, {.input = [](MutableBytes) { return size_t{0}; },
                             .output = [](std::string_view) { return Ok(); }});
    Require(MessageOf(ParseReply(EncodeReply(response)).status()) == MessageOf(response.status()));
  };
  return target;
}

// A time that is accepted can be written down and read back.
FuzzTarget TimeText() {
  return {
      .seeds = {"2027-01-02", "2027-01-02 10:30", "2027-01-02T10:30:00.5+01:00", "2h ago"},
      .run = [](std::string_view input) {
        const Timestamp now{.seconds = 1'800'000'000};
        const auto typed = ParseTime(input, now, absl::UTCTimeZone());
        if (!typed.ok()) return;
        const auto again = ParseTime(FormatUtc(typed->time), now, absl::UTCTimeZone());
        // Only a year of four digits can be read.
        Require(again.ok() ? again->time == typed->time : FormatUtc(typed->time).find('-') != 4);
      }};
}

}  // namespace

FuzzTargets ToolTargets() { return {{"control-socket", ControlSocket}, {"time-text", TimeText}}; }

}  // namespace cipherfs
