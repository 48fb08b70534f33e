#pragma once

#include <memory>
#include <string_view>

#include "storage/index/index.h"
#include "vault/vault_directory.h"

// The parts of a vault's directory that hold files' records and content.

namespace cipherfs {

namespace layout {
inline constexpr std::string_view kPacks = "packs";
inline constexpr std::string_view kCache = "cache";
inline constexpr std::string_view kCorruptObjectsPrefix = "corrupt-in-store-";
inline constexpr std::string_view kJournal = "journal";
inline constexpr std::string_view kIndex = "index";
inline constexpr std::string_view kNewIndex = "index.new";  // While the index is being rebuilt.
inline constexpr std::string_view kReplicaMarker = "replica";
inline constexpr std::string_view kReserve = "reserve";
}  // namespace layout

inline StatusOr<AnchoredDirectory> Subdirectory(const UnlockedVault& vault, std::string_view name) {
  return vault.directory().Child(name, AnchoredDirectory::IfMissing::kCreate);
}

inline StatusOr<std::unique_ptr<Index>> OpenIndex(const UnlockedVault& vault,
                                                  std::string_view name) {
  CFS_ASSIGN_OR_RETURN(AnchoredDirectory directory, Subdirectory(vault, name));
  return Index::Open(std::move(directory), vault.local_key(), *vault.environment().random);
}

inline Status EraseIndex(const UnlockedVault& vault, std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory directory, Subdirectory(vault, name));
  return Index::Erase(directory);
}

}  // namespace cipherfs
