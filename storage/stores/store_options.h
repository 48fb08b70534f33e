#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>

#include "storage/base/clock.h"
#include "storage/crypto/random.h"
#include "storage/crypto/signature.h"
#include "storage/disk/sharing_disk.h"
#include "storage/stores/retry.h"
#include "storage/stores/s3_credentials.h"
#include "storage/stores/waiting.h"

namespace cipherfs {

struct HttpOptions {
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(10);
  // How long a request may go without a byte moving, not counting waits for the limiter.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(30);
  // A PEM file of certificate authorities to trust. Empty means the system's.
  std::string ca_file;
};

// This end of a connection between devices.
struct PeerIdentity {
  const SigningKey* key = nullptr;
  // Asked of the other end's key in the handshake, and again before each request. Thread-safe.
  std::function<bool(const VerifyingKey&)> trusts;
};

// What the pointers refer to must outlive the store.
struct StoreOptions {
  Clock* clock = &SystemClock();
  Random* random = &SystemRandom();

  // For a directory.
  Disk* disk = &SharingSystemDisk();
  // Marks this device's temporary files, which only it sweeps: up to 64 of [a-z0-9]. Needed only
  // to write.
  std::string writer_id;

  // For S3. If the credentials could not be loaded, each call to the store gives the reason.
  StatusOr<S3Credentials> credentials = S3Credentials();
  HttpOptions http;
  RetryPolicy retry;
  Sleep sleep = SleepUnlessStopped;
  size_t keys_per_page = 1000;

  // For a peer, with the two timeouts in `http`.
  PeerIdentity peer;
};

}  // namespace cipherfs
