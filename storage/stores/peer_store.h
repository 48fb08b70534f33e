#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/stores/peer_protocol.h"
#include "storage/stores/store_url.h"
#include "storage/stores/tls_stream.h"

namespace cipherfs {

// Another device's PeerServer, as a store.
class PeerStore final : public Store {
 public:
  using Connector = std::function<std::unique_ptr<PeerStream>()>;

  // `connect`, if given, replaces TLS over TCP.
  PeerStore(const StoreUrl& url, const StoreOptions& options, Connector connect = {});

  Status Create() override { return Ok(); }
  bool keeps_everything() const override { return keeps_everything_; }

 private:
  // One request, and where its reply goes.
  struct Exchange {
    peer::Request request;
    std::string_view body = {};
    MutableBytes out = {};
    const Visitor* visit = nullptr;
    bool was_answered = false;
    ReadResult result = std::nullopt;
  };

  Status DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
               const StoreCall& call) override;
  ReadResult DoGet(std::string_view key, MutableBytes out, const StoreCall& call) override;
  ReadResult DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                        const StoreCall& call) override;
  Status DoList(std::string_view prefix, const Visitor& visit, const StoreCall& call) override;
  Status DoRemove(std::string_view key, const StoreCall& call) override;

  ReadResult Run(Exchange exchange, const StoreCall& call) CFS_EXCLUDES(mutex_);
  std::unique_ptr<PeerStream> TakeIdleStream() CFS_EXCLUDES(mutex_);
  StatusOr<std::unique_ptr<PeerStream>> Connect(const StoreCall& call) const;
  // These fail only for the connection's sake.
  Status Converse(PeerStream& stream, Exchange& exchange, const StoreCall& call);
  static Status VisitListed(std::string_view listed, Exchange& exchange);

  const std::string address_;
  const HttpOptions timeouts_;
  const TlsContext context_;
  const Connector connect_;
  std::atomic<bool> keeps_everything_ = false;

  Mutex mutex_;
  std::vector<std::unique_ptr<PeerStream>> idle_streams_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
