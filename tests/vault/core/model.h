#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "vault/vault.h"

namespace cipherfs {

// What a tree holds, by path, in a form that prints well when two differ.
using TreeSummary = std::map<std::string, std::string>;

StatusOr<TreeSummary> Summarize(Vault& vault, const Moment& at = {});
StatusOr<std::string> ReadAll(FileHandle& file);

// A plain file system in memory. Operations return an errno.
class Model {
 public:
  struct Node;
  using NodePtr = std::shared_ptr<Node>;
  struct Node {
    uint32_t mode = 0;
    std::string data = {};           // Content, or a link's target.
    std::string saved_summary = {};  // Of the content as a crash would leave it.
    std::map<std::string, std::string> xattrs = {};
    std::map<std::string, NodePtr> children = {};
    Node* parent = nullptr;
    uint32_t links = 1;
    size_t writers = 0;
    NodeId id = kRootNode;  // In the vault under test.

    void Save();
  };
  struct Name {
    NodePtr directory;
    std::string name;

    NodePtr node() const;
    Location location() const { return {directory->id, name}; }
  };

  static int Create(const Name& at, uint32_t mode, const std::string& target);
  static int Link(const NodePtr& node, const Name& at);
  static int Remove(const Name& at, bool directory);
  static int Rename(const Name& from, const Name& to, RenameMode mode);

  const NodePtr& root() const { return root_; }
  // Those of this S_IFMT type that have a name, the root included.
  std::vector<NodePtr> Nodes(uint32_t type) const;
  // With each file's content as last saved, or as it is now.
  TreeSummary Summary(bool saved) const;
  // As a view of the past gives it.
  TreeSummary PastSummary() const;
  // A copy of each regular file, by path.
  std::map<std::string, Node> Files() const;
  std::string PathOf(const Name& name) const;

 private:
  TreeSummary Summary(bool saved, bool counts_subdirectories) const;

  NodePtr root_ = std::make_shared<Node>(Node{.mode = S_IFDIR | 0700});
};

}  // namespace cipherfs
