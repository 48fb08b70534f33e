#include "tests/vault/simulation/simulated_peer.h"

#include <utility>

#include "vault/engine.h"
#include "vault/members/membership.h"
#include "vault/sync/synchronizer.h"

namespace cipherfs {
namespace {

class SimulatedPeer final : public Store {
 public:
  SimulatedPeer(std::function<Vault&()> get_server, const VerifyingKey& client,
                std::function<bool()> is_connected)
      : Store("simulated peer"),
        get_server_(std::move(get_server)),
        client_(client),
        is_connected_(std::move(is_connected)) {}

  Status Create() override { return Ok(); }
  bool keeps_everything() const override { return keeps_everything_; }

 private:
  template <class Request>
  auto Send(Request request) -> std::invoke_result_t<Request, Store&> {
    Engine& server = get_server_().engine();
    const auto membership = server.directory().membership();
    if (!is_connected_() || membership->own() == nullptr || !membership->RoleOf(client_))
      return Unreachable("no connection");
    const std::unique_ptr<Store> served = server.synchronizer().ServePeer(client_);
    auto reply = request(*served);
    keeps_everything_ = served->keeps_everything();
    return reply;
  }

  Status DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
               const StoreCall&) override {
    const Status status = Send([&](Store& served) { return served.Put(key, bytes, sha256); });
    return status.ok() ? status : Unreachable(MessageOf(status));
  }
  Status DoRemove(std::string_view key, const StoreCall&) override {
    return Send([&](Store& served) { return served.Remove(key); });
  }
  ReadResult DoGet(std::string_view key, MutableBytes out, const StoreCall&) override {
    return Send([&](Store& served) { return served.Get(key, out); });
  }
  ReadResult DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                        const StoreCall&) override {
    return Send([&](Store& served) { return served.GetRange(key, offset, out); });
  }
  Status DoList(std::string_view prefix, const Visitor& visit, const StoreCall&) override {
    return Send([&](Store& served) { return served.List(prefix, visit); });
  }

  const std::function<Vault&()> get_server_;
  const VerifyingKey client_;
  const std::function<bool()> is_connected_;
  bool keeps_everything_ = false;
};

}  // namespace

std::unique_ptr<Store> ConnectToPeer(std::function<Vault&()> get_server, const VerifyingKey& client,
                                     std::function<bool()> is_connected) {
  return std::make_unique<SimulatedPeer>(std::move(get_server), client, std::move(is_connected));
}

}  // namespace cipherfs
