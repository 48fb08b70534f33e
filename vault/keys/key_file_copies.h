#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/disk/anchored_directory.h"
#include "storage/disk/finding.h"
#include "vault/keys/key_file.h"

namespace cipherfs {

// The two copies of a vault's key file, as they were when read. Writers exclude each other with a
// lock on the first directory, not with the vault's, so a password can change under a mount.
class KeyFileCopies {
 public:
  static constexpr std::array<std::string_view, 2> kDirectories = {"keys", "keys.copy"};
  static constexpr std::string_view kFileName = "keyfile";

  // Stores a new vault's key file.
  static Status Create(const AnchoredDirectory& vault, const KeyFile& file);

  // Reads both copies, whatever state they are in.
  explicit KeyFileCopies(AnchoredDirectory vault);

  // Fails with kNotAVault, NewerFormat or Damage unless there is a copy to try a password on.
  Status CheckUsable() const;

  struct Opened {
    KeyFile file;
    SecretKey device_key;
  };
  // Offers the copies that `open` opens to `accept`, until it finds one to be this vault's. A copy
  // that the other one has superseded counts as a wrong password. Writes nothing.
  Status Open(absl::FunctionRef<StatusOr<SecretKey>(const KeyFile&)> open,
              absl::FunctionRef<Status(const Opened&)> accept) const;

  // Makes `file` both copies, each atomically. Fails if a later generation has been stored since.
  Status Replace(const KeyFile& file, const SecretKey& device_key) const;

  // Lists the copies that differ from the newest authentic one among them and `known`. With
  // `repair`, overwrites them with it.
  std::vector<Finding> Verify(const KeyFile& known, const SecretKey& device_key, bool repair) const;

 private:
  struct Copy {
    std::string_view directory;
    StatusOr<std::string> bytes;
    StatusOr<KeyFile> file;
  };

  Copy Read(std::string_view directory) const;
  std::string PathOf(const Copy& copy) const;
  const KeyFile& Newest(const KeyFile& known, const SecretKey& device_key) const;
  // `repair` takes the writers' lock to be held.
  std::vector<Finding> Compare(const KeyFile& known, const SecretKey& device_key,
                               bool repair) const;

  AnchoredDirectory vault_;
  std::array<Copy, 2> copies_;
};

}  // namespace cipherfs
