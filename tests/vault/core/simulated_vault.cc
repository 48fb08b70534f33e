#include "tests/vault/core/simulated_vault.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "vault/new_vault.h"
#include "vault/paths/key.h"

namespace cipherfs {

Password SimulatedVault::password() { return Password::Parse("password").value(); }

SimulatedVault::SimulatedVault(Blank, uint64_t seed, VaultOptions options)
    : options_(std::move(options)),
      seed_(seed),
      random_(seed),
      disk_(std::make_unique<SimulatedDisk>(seed)) {}

SimulatedVault::SimulatedVault(uint64_t seed, const VaultOptions& options)
    : SimulatedVault(Blank(), seed, options) {
  Status status =
      CreateVault(kPath, password(), {.password_cost = kCheapestArgon2Cost}, environment())
          .status();
  if (status.ok()) status = Open();
  if (!status.ok()) throw std::runtime_error(std::string(MessageOf(status)));
}

Status SimulatedVault::Open() {
  CFS_ASSIGN_OR_RETURN(auto unlocked, UnlockedVault::Unlock(kPath, password(), environment()));
  CFS_ASSIGN_OR_RETURN(vault_, Vault::Open(std::move(unlocked), options_));
  return Ok();
}

Status SimulatedVault::Close() {
  const std::unique_ptr<Vault> vault = std::move(vault_);
  return vault->Close();
}

Status SimulatedVault::Reopen() {
  CFS_RETURN_IF_ERROR(Close());
  return Open();
}

void SimulatedVault::CutPower(const std::function<void()>& drop_handles) {
  disk_->CutPowerAfter(0);
  drop_handles();
  vault_.reset();
  disk_->Reboot();
}

void SimulatedVault::Kill(const std::function<void()>& drop_handles) {
  const SimulatedDisk left_behind(*disk_, seed_);
  CutPower(drop_handles);
  Restore(left_behind);
}

void SimulatedVault::Restore(const SimulatedDisk& disk) {
  CutPower();
  disk_ = std::make_unique<SimulatedDisk>(disk, ++seed_);
}

Status SimulatedVault::Put(std::string_view key, std::string_view bytes) {
  const ByteSource source = [&](MutableBytes out) {
    const size_t size = bytes.copy(out.data(), out.size());
    bytes.remove_prefix(size);
    return size;
  };
  return PutFile(*vault_, key, source).status();
}

StatusOr<std::string> SimulatedVault::Get(std::string_view key, ByteRange range) {
  std::string bytes;
  const ByteSink sink = [&](std::string_view part) {
    bytes.append(part);
    return Ok();
  };
  CFS_RETURN_IF_ERROR(GetFile(*vault_, key, sink, range).status());
  return bytes;
}

StatusOr<Attributes> SimulatedVault::Stat(std::string_view key) {
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(key));
  return FindKey(*vault_, names);
}

StatusOr<std::unique_ptr<FileHandle>> SimulatedVault::OpenForWriting(const std::string& name) {
  CFS_ASSIGN_OR_RETURN(std::optional<Attributes> file, vault_->Lookup(kRootNode, name));
  if (!file) {
    CFS_ASSIGN_OR_RETURN(file, vault_->Create({kRootNode, name}, {}));
  }
  return vault_->OpenFile(file->node, {.write = true});
}

StatusOr<AnchoredDirectory> SimulatedVault::Directory(std::string_view name) {
  return AnchoredDirectory::Open(*disk_, std::string(kPath) + "/" + std::string(name),
                                 AnchoredDirectory::IfMissing::kFail);
}

std::string_view Noise(size_t size, uint64_t choice) {
  static const std::string kPool = SeededRandom(0).Bytes(41 * kMiB);
  return std::string_view(kPool).substr((choice * 7919) % kMiB, size);
}

}  // namespace cipherfs
