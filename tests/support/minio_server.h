#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "storage/stores/store_options.h"
#include "storage/stores/store_url.h"
#include "tests/support/process.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/skip.h"

// For a test or its SetUp.
#define SKIP_WITHOUT_MINIO()                                                                    \
  do {                                                                                          \
    if (!::cipherfs::MinioServer::IsInstalled())                                                \
      SKIP_OR_FAIL("MinIO is not installed; tools/run-tests does that if micromamba is there"); \
  } while (false)

namespace cipherfs {

// A real MinIO on loopback, with its data in a scratch directory. It ends with the thread that
// started it, so start it on the main one. Throws when it cannot do as asked.
class MinioServer {
 public:
  enum class Transport : uint8_t { kPlain, kTls };
  static constexpr const char* kRegion = "eu-test-1";

  static bool IsInstalled();
  // One for the whole test program, started when it is first used.
  static MinioServer& Shared();

  explicit MinioServer(Transport transport = Transport::kPlain);

  pid_t pid() const { return process_->pid(); }
  uint16_t port() const { return port_; }
  std::string data_directory() const { return directory_ / "data"; }
  std::string endpoint() const;
  // The credentials, and with TLS the certificate to trust.
  StoreOptions options() const;
  // The credentials, for ProcessOptions::environment.
  std::map<std::string, std::string> environment() const;

  // Makes an empty bucket. To go through a FaultProxy, replace the result's endpoint.
  StoreUrl NewBucket();

 private:
  void MakeCertificate() const;
  bool TryToStart();

  const Transport transport_;
  const ScratchDirectory directory_;
  uint16_t port_ = 0;
  int buckets_ = 0;
  std::unique_ptr<Process> process_;
};

}  // namespace cipherfs
