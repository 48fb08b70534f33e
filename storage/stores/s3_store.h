#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "storage/stores/retry.h"
#include "storage/stores/s3_client.h"
#include "storage/stores/s3_xml.h"
#include "storage/stores/store.h"

namespace cipherfs {

// Keeps each object as PREFIX/KEY in a bucket, with single PUT, GET, DELETE and ListObjectsV2
// requests, each retried by itself. The server checks a PUT's hash.
class S3Store final : public Store {
 public:
  S3Store(const StoreUrl& url, const StoreOptions& options);

  // A prefix needs no making, and buckets are left to their owners.
  Status Create() override { return Ok(); }
  bool ignores_ranges() const override { return ignores_ranges_; }

 private:
  Status DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
               const StoreCall& call) override;
  ReadResult DoGet(std::string_view key, MutableBytes out, const StoreCall& call) override;
  ReadResult DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                        const StoreCall& call) override;
  Status DoList(std::string_view prefix, const Visitor& visit, const StoreCall& call) override;
  Status DoRemove(std::string_view key, const StoreCall& call) override;

  // Retries, and names this store in the final failure.
  Status Persist(const StoreCall& call, const std::function<Status()>& attempt) const;
  // With no offset, reads the whole object.
  ReadResult Read(std::string_view key, std::optional<uint64_t> offset, MutableBytes out,
                  const StoreCall& call);
  ReadResult ReadOnce(std::string_view key, std::optional<uint64_t> offset, MutableBytes out,
                      const StoreCall& call);
  StatusOr<S3ListPage> FetchPage(const std::string& prefix, const std::string& token,
                                 const StoreCall& call);
  std::string InBucket(std::string_view key) const { return prefix_ + std::string(key); }

  const std::string prefix_;  // Empty, or ends in a slash.
  const size_t keys_per_page_;
  const Retrier retrier_;
  S3Client client_;
  std::atomic<bool> ignores_ranges_ = false;
};

}  // namespace cipherfs
