// Both parsers of the peer protocol, as they run once TLS has authenticated the other device.

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>
#include <vector>

#include "storage/stores/open_store.h"
#include "storage/stores/peer_protocol.h"
#include "storage/stores/peer_server.h"
#include "storage/stores/peer_store.h"
#include "tests/fuzz/target.h"
#include "tests/support/simulated_disk.h"

namespace cipherfs {
namespace {

// Delivers `input` and then ends. Keeps what is written to it.
class ScriptedStream final : public PeerStream {
 public:
  explicit ScriptedStream(std::string_view input) : input_(input) {}

  Status Read(MutableBytes out, const Pace& /*pace*/) override {
    if (out.size() > input_.size()) return SystemError(ECONNRESET, "the input has ended");
    input_.remove_prefix(input_.copy(out.data(), out.size()));
    return Ok();
  }
  Status Write(std::string_view bytes, const Pace& /*pace*/) override {
    output_ += bytes;
    return Ok();
  }
  const VerifyingKey& other_key() const override { return key_; }
  const std::string& output() const { return output_; }

 private:
  std::string_view input_;
  std::string output_;
  const VerifyingKey key_;
};

// A server with a directory store in memory. Its listener accepts nothing.
struct FuzzedPeerServer {
  std::unique_ptr<Store> OpenEmptyStore() {
    disk = std::make_unique<SimulatedDisk>(1);
    std::unique_ptr<Store> store =
        OpenStore({.path = "/store"}, {.disk = disk.get(), .writer_id = "fuzz"});
    Require(store->Create().ok());
    return store;
  }

  const SigningKey key{SystemRandom().NewKey()};
  std::unique_ptr<SimulatedDisk> disk;
  MemoryBudget memory{0};
  PeerServer server{Socket::Listen("127.0.0.1:0").value(),
                    {&key, [](const VerifyingKey&) { return true; }},
                    [this](const VerifyingKey&) { return OpenEmptyStore(); },
                    memory,
                    {}};
};

struct FuzzedPeerClient {
  std::string_view input;
  const SigningKey key{SystemRandom().NewKey()};
  // Trusting nobody, it reuses no connection of an earlier input.
  PeerStore store{StoreUrl::FromPeerAddress("127.0.0.1:1").value(),
                  {.peer = {&key, [](const VerifyingKey&) { return false; }}},
                  [this] { return std::make_unique<ScriptedStream>(input); }};
};

std::string EncodePeerReply(peer::Verdict verdict, std::string_view payload) {
  return peer::Reply{verdict, true, static_cast<uint32_t>(payload.size())}.Encode().append(payload);
}

// The input is what an authenticated client sends to a PeerServer.
FuzzTarget MakePeerServerTarget() {
  using peer::Operation;
  using peer::Request;
  const std::string put = Request{Operation::kPut, "packs/a", 0, 4}.Encode() + "data";
  return {
      {put + Request{Operation::kGet, "packs/a", 0, 16}.Encode(),
       put + Request{Operation::kGetRange, "packs/a", 1, 2}.Encode(),
       put + Request{Operation::kList, "packs/"}.Encode(),
       put + Request{Operation::kRemove, "packs/a"}.Encode()},
      [fuzzed = std::make_shared<FuzzedPeerServer>()](std::string_view input) {
        ScriptedStream stream(input);
        fuzzed->server.ServeRequests(stream, {});
        // It sends whole replies only, and no more of an object than was put.
        for (std::string_view rest = stream.output(); !rest.empty();) {
          peer::Reply::Head head{};
          Require(rest.copy(head.data(), head.size()) == head.size());
          const peer::Reply reply = peer::Reply::From(head);
          Require(std::string_view("KALDF").contains(static_cast<char>(reply.verdict)));
          Require(reply.size <=
                  (reply.verdict == peer::Verdict::kDone ? input.size() : peer::kMaxMessageBytes));
          Require(head.size() + reply.size <= rest.size());
          rest.remove_prefix(head.size() + reply.size);
        }
      }};
}

void CallPeerStore(Store& store, char selector) {
  std::vector<char> out(8);
  if (selector == 'P') {
    store.Put("packs/a", "data", Sha256::Of("data")).IgnoreError();
  } else if (selector == 'D') {
    store.Remove("packs/a").IgnoreError();
  } else if (selector == 'G' || selector == 'R') {
    const Store::ReadResult size =
        selector == 'G' ? store.Get("packs/a", out) : store.GetRange("packs/a", 1, out);
    Require(!size.ok() || size->value_or(0) <= out.size());
  } else {
    const auto visit = [](std::string_view key, uint64_t) {
      Require(Store::IsKey(key) && key.starts_with("packs/"));
      return Ok();
    };
    store.List("packs/", visit).IgnoreError();
  }
}

// The first byte selects a PeerStore's request, and the rest is an authenticated server's answer.
FuzzTarget MakePeerClientTarget() {
  using peer::Verdict;
  const std::string listed = std::string("\7\0\0\0\4", peer::kListedHeadBytes) + "packs/a";
  return {
      {"G" + EncodePeerReply(Verdict::kDone, "data"), "R" + EncodePeerReply(Verdict::kAbsent, ""),
       "P" + EncodePeerReply(Verdict::kDamage, "message"),
       "D" + EncodePeerReply(Verdict::kFailed, "message"),
       "L" + EncodePeerReply(Verdict::kListed, listed + listed) +
           EncodePeerReply(Verdict::kDone, "")},
      [fuzzed = std::make_shared<FuzzedPeerClient>()](std::string_view input) {
        if (input.empty()) return;
        fuzzed->input = input.substr(1);
        CallPeerStore(fuzzed->store, input.front());
      }};
}

}  // namespace

FuzzTargets PeerTargets() {
  return {{"peer-client", MakePeerClientTarget}, {"peer-server", MakePeerServerTarget}};
}

}  // namespace cipherfs
