#include "vault/paths/key.h"

#include <cerrno>
#include <ranges>
#include <string>
#include <utility>

#include "vault/vault.h"

namespace cipherfs {
namespace {

Status BadKey(std::string_view key, std::string_view reason) {
  return Fail(Failure::kBadInput, "the key '" + std::string(key) + "' " + std::string(reason));
}

}  // namespace

StatusOr<std::vector<std::string_view>> SplitKey(std::string_view key) {
  if (key.size() > kMaxKeyBytes) return Fail(Failure::kBadInput, "a key is longer than 1 MiB");
  if (key.starts_with('/')) return BadKey(key, "starts with a slash; give a path inside the vault");
  if (key.contains('\0')) return BadKey(key, "contains a NUL");
  std::vector<std::string_view> names;
  for (const auto part : std::views::split(key, '/')) {
    const std::string_view name(part.begin(), part.end());
    if (name == "..") return BadKey(key, "contains '..'; give the path from the vault's root");
    if (name.size() > kMaxNameBytes) return BadKey(key, "has a name longer than 255 bytes");
    if (!name.empty() && name != ".") names.push_back(name);
  }
  return names;
}

std::string KeyBeneath(std::string key, std::string_view name) {
  key.append(key.empty() ? "" : "/").append(name);
  return key;
}

std::string JoinKey(std::span<const std::string_view> names) {
  std::string key;
  for (const std::string_view name : names) key = KeyBeneath(std::move(key), name);
  return key;
}

StatusOr<Attributes> FindKey(Vault& vault, std::span<const std::string_view> names) {
  CFS_ASSIGN_OR_RETURN(Attributes found, vault.GetAttributes(kRootNode));
  std::string path;
  for (const std::string_view name : names) {
    if (!S_ISDIR(found.mode)) return PosixError(ENOTDIR, path);
    path = KeyBeneath(std::move(path), name);
    CFS_ASSIGN_OR_RETURN(const auto child, vault.Lookup(found.node, name));
    if (!child) return PosixError(ENOENT, path);
    found = *child;
  }
  return found;
}

}  // namespace cipherfs
