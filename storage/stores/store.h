#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/base/status.h"
#include "storage/crypto/sha256.h"

namespace cipherfs {

class BandwidthLimiter;

struct StoreCall {
  // Ends the call with absl::CancelledError. A cancelled Put or Remove may have taken effect.
  std::stop_token stop;
  // Paces the bytes of objects. Null means full speed.
  BandwidthLimiter* limiter = nullptr;
  // If given, it rises as an object's bytes come over a network, which tells slow from dead.
  std::atomic<uint64_t>* received_bytes = nullptr;
  // If given, List calls it before it visits an object that cannot be read until the provider has
  // restored it from an archive tier.
  std::function<void(std::string_view key)> on_archived = {};
};

// A place that keeps immutable objects under keys, and is trusted with nothing: the caller checks
// what it reads. Nothing relies on conditional writes, locks or the store's clock. Thread-safe.
//
// Failure::kUnreachable  the store cannot be used now; the message names it and says what to do.
//                        The same Store works again once the cause is gone.
// Failure::kDamage       this one object is too large or cannot be read.
// Failure::kBadInput     a malformed key or prefix, or a size past the limit.
class Store {
 public:
  static constexpr size_t kMaxObjectBytes = 32 * kMiB;
  static constexpr size_t kMaxKeyBytes = 255;

  // The bytes read, or nullopt if the store said for certain that it has no such object.
  using ReadResult = StatusOr<std::optional<size_t>>;
  // May call the store. A failure ends the listing, which returns it unchanged.
  using Visitor = std::function<Status(std::string_view key, uint64_t size)>;

  // Names of [a-z0-9._-] that neither start nor end with a dot, joined by single slashes.
  static bool IsKey(std::string_view text);

  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  // For messages. Holds no secret.
  const std::string& name() const { return name_; }

  // Both may change with each call. False for a peer that lets go of what it is given.
  virtual bool keeps_everything() const { return true; }
  // Whether a range has been seen to cost as much as its object.
  virtual bool ignores_ranges() const { return false; }

  // Makes the place for a new store, and leaves an existing one as it is. No other call does, so
  // that an unplugged disk is never mistaken for an empty store.
  virtual Status Create() = 0;

  // Atomic, durable and idempotent. Replaces an object that differs from `bytes`.
  Status Put(std::string_view key, std::string_view bytes, const Digest& sha256,
             const StoreCall& call = {});
  // Reads a whole object. One larger than `out` is damage, and is not downloaded.
  ReadResult Get(std::string_view key, MutableBytes out, const StoreCall& call = {});
  // Reads less than out.size() only at the end of the object, and nothing past it.
  ReadResult GetRange(std::string_view key, uint64_t offset, MutableBytes out,
                      const StoreCall& call = {});
  // Visits, in no promised order, every object at any depth beneath `prefix`, which is empty or
  // ends in a slash. Skips whatever is not named like a key. Succeeds only if the listing was
  // complete; objects put or removed meanwhile may or may not be in it.
  Status List(std::string_view prefix, const Visitor& visit, const StoreCall& call = {});
  // Durable. Succeeds if there is no such object.
  Status Remove(std::string_view key, const StoreCall& call = {});

 protected:
  explicit Store(std::string name);

  // A kUnreachable failure that names this store.
  Status Unreachable(std::string_view cause) const;
  Status TooLarge(std::string_view key, size_t limit_bytes) const;

 private:
  // These get valid arguments only, and DoGetRange never an empty `out`.
  virtual Status DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
                       const StoreCall& call) = 0;
  virtual ReadResult DoGet(std::string_view key, MutableBytes out, const StoreCall& call) = 0;
  virtual ReadResult DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                                const StoreCall& call) = 0;
  virtual Status DoList(std::string_view prefix, const Visitor& visit, const StoreCall& call) = 0;
  virtual Status DoRemove(std::string_view key, const StoreCall& call) = 0;

  const std::string name_;
};

}  // namespace cipherfs
