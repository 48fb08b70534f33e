#pragma once

#include <optional>

#include "tests/mounted/devices_fixture.h"
#include "tests/support/fault_proxy.h"
#include "tests/support/minio_server.h"

namespace cipherfs {

// Devices that can meet in a bucket of a real MinIO, through a proxy.
class BucketFixture : public DevicesFixture {
 protected:
  using Fault = FaultProxy::Fault;

  void SetUp() override {
    DevicesFixture::SetUp();
    SKIP_WITHOUT_MINIO();
    environment_ = MinioServer::Shared().environment();
    proxy_.emplace(MinioServer::Shared().port());
    bucket_ = MinioServer::Shared().NewBucket();
    bucket_.endpoint = proxy_->endpoint();
  }

  Outcome AddStore(const std::string& bucket, const std::string& region = MinioServer::kRegion) {
    return Try({"store", "add", "vault", "s3://" + bucket + "/my vault/", "--endpoint",
                bucket_.endpoint, "--region", region});
  }

  std::optional<FaultProxy> proxy_;
  StoreUrl bucket_;
};

}  // namespace cipherfs
