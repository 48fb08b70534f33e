#pragma once

#include <functional>
#include <optional>
#include <string>

#include "storage/crypto/signature.h"
#include "storage/stores/store.h"
#include "vault/sync/pack_transfers.h"
#include "vault/sync/segment_intake.h"
#include "vault/sync/served_heads.h"

namespace cipherfs {

// This device, as the store that one peer sees. What a writer puts there is verified and taken into
// the vault at once. Nothing but the peer's own heads can be removed.
class ServedStore final : public Store {
 public:
  struct Parts {
    Engine& engine;
    PackTransfers& transfers;
    SegmentIntake& intake;
    ServedHeads& heads;
    std::function<void()> took_something;
  };

  ServedStore(Parts parts, const VerifyingKey& client);

  Status Create() override { return Ok(); }
  bool keeps_everything() const override;

 private:
  Status DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
               const StoreCall& call) override;
  ReadResult DoGet(std::string_view key, MutableBytes out, const StoreCall& call) override;
  ReadResult DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                        const StoreCall& call) override;
  Status DoList(std::string_view prefix, const Visitor& visit, const StoreCall& call) override;
  Status DoRemove(std::string_view key, const StoreCall& call) override;

  // With no offset, all of it or nothing.
  ReadResult Read(std::string_view key, std::optional<uint64_t> offset, MutableBytes out) const;
  // Anything but a pack.
  StatusOr<std::optional<std::string>> Find(std::string_view key) const;
  Status TakeSegment(const Digest& digest, std::string_view bytes) const;
  Status ListPacks(std::string_view prefix, const Visitor& visit) const;

  const Parts parts_;
  const VerifyingKey client_;
};

}  // namespace cipherfs
