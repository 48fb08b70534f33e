#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/scratch_directory.h"
#include "vault/new_vault.h"
#include "vault/vault_directory.h"

namespace cipherfs {

inline Password Pass(std::string_view text) { return Password::Parse(text).value(); }
inline CreateOptions QuickOptions() {
  return {.device_name = "my-own-laptop", .password_cost = kCheapestArgon2Cost};
}

// A new vault in a real directory, with the password "password".
class ScratchVault {
 public:
  ScratchVault();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }
  RecoveryKey recovery_key() const { return RecoveryKey::Parse(recovery_text_.Reveal()).value(); }
  StatusOr<std::unique_ptr<UnlockedVault>> Unlock(std::string_view password = "password",
                                                  const Environment& environment = {}) const {
    return UnlockedVault::Unlock(path_, Pass(password), environment);
  }

 private:
  ScratchDirectory scratch_;
  std::string path_;
  SecretBytes recovery_text_;
};

std::string Contents(const std::string& path);
// Makes missing parents.
void Overwrite(const std::string& path, std::string_view bytes);
// The content of each file under `root`, by relative path. A directory's path ends with a slash.
std::map<std::string, std::string> ListTree(const std::string& root);
// The paths of the leaves under a CAS root, relative to it.
std::vector<std::string> Leaves(const std::string& root);
std::string LeafPath(const Digest& digest);

enum class Harm : uint8_t { kFlip, kZero, kCut, kEmpty, kGrow, kDelete, kSwap };
inline constexpr std::array kHarms = {Harm::kFlip, Harm::kZero,   Harm::kCut, Harm::kEmpty,
                                      Harm::kGrow, Harm::kDelete, Harm::kSwap};
// kSwap puts the file `substitute` in its place.
void Inflict(Harm harm, const std::string& path, const std::string& substitute);

}  // namespace cipherfs
