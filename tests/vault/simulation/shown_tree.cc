#include "tests/vault/simulation/shown_tree.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "vault/vault.h"

namespace cipherfs {
namespace {

Status Walk(Vault& vault, NodeId directory, const std::string& prefix,
            std::map<std::string, Attributes>& found) {
  constexpr size_t kMoreThanAnyDirectory = 1000;
  CFS_ASSIGN_OR_RETURN(const auto entries, vault.List(directory, {}, kMoreThanAnyDirectory));
  for (const DirectoryEntry& entry : entries) {
    const std::string path = absl::StrCat(prefix, "/", entry.name);
    if (!found.emplace(path, entry.attributes).second) {
      return Fail(Failure::kOther, path + " is listed twice");
    }
    CFS_ASSIGN_OR_RETURN(const auto looked_up, vault.Lookup(directory, entry.name));
    if (!looked_up || looked_up->node != entry.attributes.node) {
      return Fail(Failure::kOther, path + " is listed, but a lookup does not find it");
    }
    if (S_ISDIR(entry.attributes.mode)) {
      CFS_RETURN_IF_ERROR(Walk(vault, entry.attributes.node, path, found));
    }
  }
  return Ok();
}

}  // namespace

StatusOr<std::map<std::string, Attributes>> ReadAllAttributes(Vault& vault) {
  std::map<std::string, Attributes> found;
  CFS_RETURN_IF_ERROR(Walk(vault, kRootNode, "", found));
  return found;
}

StatusOr<ShownTree> ReadTree(Vault& vault) {
  CFS_ASSIGN_OR_RETURN(const auto all, ReadAllAttributes(vault));
  ShownTree tree;
  for (const auto& [path, one] : all) tree[path] = {one.node, one.mode, one.version};
  return tree;
}

std::string Describe(const ShownTree& tree) {
  std::string text;
  for (const auto& [path, shown] : tree) {
    absl::StrAppendFormat(&text, "  %s: mode %o, node %s, version %s\n", path, shown.mode,
                          shown.node.Hex(), shown.version ? shown.version->Hex() : "none");
  }
  return text;
}

}  // namespace cipherfs
