#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "tests/support/fakes.h"
#include "tests/support/simulated_disk.h"
#include "vault/keys/password.h"
#include "vault/paths/transfer.h"
#include "vault/vault.h"

namespace cipherfs {

// A vault whose disk, clock and randomness all follow from a seed.
class SimulatedVault {
 public:
  static constexpr std::string_view kPath = "/vault";

  // Makes the vault and opens it.
  explicit SimulatedVault(uint64_t seed, const VaultOptions& options = {.use_threads = false});
  // Has no vault until Restore gives it one, or one is made at kPath in environment().
  struct Blank {};
  SimulatedVault(Blank, uint64_t seed, VaultOptions options);

  static Password password();
  Environment environment() { return {disk_.get(), &clock_, &random_}; }
  Vault& operator*() { return *vault_; }
  Vault* operator->() { return vault_.get(); }
  SimulatedDisk& disk() { return *disk_; }
  FakeClock& clock() { return clock_; }

  Status Open();
  Status Close();
  Status Reopen();
  // Both end the vault at once, after `drop_handles` has destroyed its handles to no effect.
  void CutPower(const std::function<void()>& drop_handles = [] {});
  void Kill(const std::function<void()>& drop_handles = [] {});

  // Goes on, closed, with a copy of `disk`.
  void Restore(const SimulatedDisk& disk);

  Status Put(std::string_view key, std::string_view bytes);
  StatusOr<std::string> Get(std::string_view key, ByteRange range = {});
  StatusOr<Attributes> Stat(std::string_view key);
  // Opens `name` in the root for writing, making it if need be.
  StatusOr<std::unique_ptr<FileHandle>> OpenForWriting(const std::string& name);
  StatusOr<AnchoredDirectory> Directory(std::string_view name);

 private:
  const VaultOptions options_;
  uint64_t seed_;
  FakeClock clock_;
  SeededRandom random_;
  std::unique_ptr<SimulatedDisk> disk_;
  std::unique_ptr<Vault> vault_;
};

// `size` random-looking bytes, at most 40 MiB, which differ with `choice`. Takes no time.
std::string_view Noise(size_t size, uint64_t choice = 0);

}  // namespace cipherfs
