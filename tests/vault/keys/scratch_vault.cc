#include "tests/vault/keys/scratch_vault.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "vault/log/segment.h"

namespace cipherfs {

namespace fs = std::filesystem;

ScratchVault::ScratchVault()
    : path_(scratch_ / "vault"),
      recovery_text_(CreateVault(path_, Pass("password"), QuickOptions()).value()) {}

std::string Contents(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

void Overwrite(const std::string& path, std::string_view bytes) {
  fs::create_directories(fs::path(path).parent_path());
  std::ofstream(path) << bytes;
}

std::map<std::string, std::string> ListTree(const std::string& root) {
  std::map<std::string, std::string> tree;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    const std::string name = entry.path().lexically_relative(root);
    if (name.starts_with("lease-")) continue;  // Exists only while the vault is unlocked.
    if (entry.is_directory()) {
      tree[name + "/"] = {};
    } else {
      tree[name] = Contents(entry.path());
    }
  }
  return tree;
}

std::vector<std::string> Leaves(const std::string& root) {
  std::vector<std::string> leaves;
  for (const auto& [name, bytes] : ListTree(root)) {
    if (name.size() == LeafPath({}).size()) leaves.push_back(name);
  }
  return leaves;
}

std::string LeafPath(const Digest& digest) { return digest.Hex().insert(2, "/"); }

void Inflict(Harm harm, const std::string& path, const std::string& substitute) {
  std::string bytes = Contents(path);
  switch (harm) {
    case Harm::kFlip:
      bytes[bytes.size() / 2] ^= 1;
      return Overwrite(path, bytes);
    case Harm::kZero:
      return Overwrite(path, std::string(bytes.size(), '\0'));
    case Harm::kCut:
      return fs::resize_file(path, bytes.size() - 1);
    case Harm::kEmpty:
      return fs::resize_file(path, 0);
    case Harm::kGrow:
      return fs::resize_file(path, kMaxSegmentBytes + 1);
    case Harm::kDelete:
      fs::remove(path);
      return;
    case Harm::kSwap:
      return Overwrite(path, Contents(substitute));
  }
}

}  // namespace cipherfs
