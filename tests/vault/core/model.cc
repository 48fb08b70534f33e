#include "tests/vault/core/model.h"

#include <absl/strings/str_format.h>

#include <cerrno>
#include <functional>
#include <utility>

#include "storage/crypto/sha256.h"

namespace cipherfs {
namespace {

std::string SummarizeBytes(std::string_view bytes) {
  return std::to_string(bytes.size()) + " bytes " + Sha256::Of(bytes).Hex().substr(0, 12);
}

std::string Describe(uint32_t mode, uint32_t links, const std::string& content,
                     const std::map<std::string, std::string>& xattrs) {
  std::string text = absl::StrFormat("mode %o, %d links, %s", mode, links, content);
  for (const auto& [name, value] : xattrs)
    absl::StrAppendFormat(&text, ", %s=%s", name, SummarizeBytes(value));
  return text;
}

StatusOr<std::string> Describe(Vault& vault, const Moment& at, const Attributes& node) {
  std::string data;
  if (S_ISLNK(node.mode)) {
    CFS_ASSIGN_OR_RETURN(data, vault.ReadLink(node.node, at));
  } else if (S_ISREG(node.mode)) {
    CFS_ASSIGN_OR_RETURN(const auto file, vault.OpenFile(node.node, {.at = at}));
    CFS_ASSIGN_OR_RETURN(data, ReadAll(*file));
    if (data.size() != node.size) return Damage("a file's size is not what its attributes say");
  }
  std::map<std::string, std::string> xattrs;
  CFS_ASSIGN_OR_RETURN(const auto names, vault.ListXattrs(node.node, at));
  for (const std::string& name : names) {
    CFS_ASSIGN_OR_RETURN(const auto value, vault.GetXattr(node.node, name, at));
    xattrs[name] = value.value();
  }
  return Describe(node.mode, node.links, SummarizeBytes(data), xattrs);
}

std::string Beneath(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "/" + name;
}

Status AddTree(Vault& vault, const Moment& at, const std::string& path, const Attributes& node,
               TreeSummary& summary) {
  CFS_ASSIGN_OR_RETURN(summary[path], Describe(vault, at, node));
  for (std::string after; S_ISDIR(node.mode);) {
    CFS_ASSIGN_OR_RETURN(const auto entries, vault.List(node.node, after, 3, at));
    if (entries.empty()) break;
    after = entries.back().position;
    for (const DirectoryEntry& entry : entries) {
      CFS_ASSIGN_OR_RETURN(const auto found, vault.Lookup(node.node, entry.name, at));
      if (!found || found->node != entry.attributes.node) return Damage("a lookup misses an entry");
      CFS_RETURN_IF_ERROR(AddTree(vault, at, Beneath(path, entry.name), *found, summary));
    }
  }
  return Ok();
}

void Walk(const std::string& path, const Model::NodePtr& node,
          const std::function<void(const std::string&, const Model::NodePtr&)>& visit) {
  visit(path, node);
  for (const auto& [name, child] : node->children) {
    Walk(Beneath(path, name), child, visit);
  }
}

bool Contains(const Model::NodePtr& ancestor, const Model::Node* node) {
  while (node != nullptr && node != ancestor.get()) node = node->parent;
  return node != nullptr;
}

void Attach(const Model::Name& at, const Model::NodePtr& node) {
  at.directory->children[at.name] = node;
  node->parent = at.directory.get();
}

}  // namespace

StatusOr<std::string> ReadAll(FileHandle& file) {
  std::string data(file.size() + 1, '\0');
  CFS_ASSIGN_OR_RETURN(const size_t size, file.Read(0, data));
  data.resize(size);
  return data;
}

StatusOr<TreeSummary> Summarize(Vault& vault, const Moment& at) {
  TreeSummary summary;
  CFS_ASSIGN_OR_RETURN(const Attributes root, vault.GetAttributes(kRootNode, at));
  CFS_RETURN_IF_ERROR(AddTree(vault, at, "", root, summary));
  return summary;
}

void Model::Node::Save() { saved_summary = SummarizeBytes(data); }

Model::NodePtr Model::Name::node() const {
  const auto found = directory->children.find(name);
  return found == directory->children.end() ? nullptr : found->second;
}

int Model::Create(const Name& at, uint32_t mode, const std::string& target) {
  if (at.node()) return EEXIST;
  Attach(at, std::make_shared<Node>(Node{.mode = mode, .data = target}));
  at.node()->Save();
  return 0;
}

int Model::Link(const NodePtr& node, const Name& at) {
  if (at.node()) return EEXIST;
  node->Save();
  Attach(at, node);
  ++node->links;
  return 0;
}

int Model::Remove(const Name& at, bool directory) {
  const NodePtr node = at.node();
  if (!node) return ENOENT;
  if (S_ISDIR(node->mode) != directory) return directory ? ENOTDIR : EISDIR;
  if (!node->children.empty()) return ENOTEMPTY;
  --node->links;
  at.directory->children.erase(at.name);
  return 0;
}

int Model::Rename(const Name& from, const Name& to, RenameMode mode) {
  const NodePtr source = from.node();
  const NodePtr target = to.node();
  const bool exchange = mode == RenameMode::kExchange;
  if (source) source->Save();
  if (target && exchange) target->Save();
  if (!source || (exchange && !target)) return ENOENT;
  if (target && mode == RenameMode::kNoReplace) return EEXIST;
  if (Contains(source, to.directory.get())) return EINVAL;
  if (target && Contains(target, from.directory.get())) return exchange ? EINVAL : ENOTEMPTY;
  if (source == target) return 0;
  if (target && !exchange) {
    if (const int error = Remove(to, S_ISDIR(source->mode)); error != 0) return error;
  }
  from.directory->children.erase(from.name);
  if (exchange) Attach(from, target);
  Attach(to, source);
  return 0;
}

std::vector<Model::NodePtr> Model::Nodes(uint32_t type) const {
  std::vector<NodePtr> nodes;
  Walk("", root_, [&](const std::string&, const NodePtr& node) {
    if ((node->mode & S_IFMT) == type) nodes.push_back(node);
  });
  return nodes;
}

std::map<std::string, Model::Node> Model::Files() const {
  std::map<std::string, Node> files;
  Walk("", root_, [&](const std::string& path, const NodePtr& node) {
    if (S_ISREG(node->mode)) files.emplace(path, *node);
  });
  return files;
}

std::string Model::PathOf(const Name& name) const {
  std::string found;
  Walk("", root_, [&](const std::string& path, const NodePtr& node) {
    if (node == name.directory) found = Beneath(path, name.name);
  });
  return found;
}

TreeSummary Model::Summary(bool saved) const { return Summary(saved, true); }

TreeSummary Model::PastSummary() const { return Summary(false, false); }

TreeSummary Model::Summary(bool saved, bool counts_subdirectories) const {
  TreeSummary summary;
  Walk("", root_, [&](const std::string& path, const NodePtr& node) {
    uint32_t links = S_ISDIR(node->mode) ? 2 : node->links;
    for (const auto& [name, child] : node->children) links += S_ISDIR(child->mode) ? 1 : 0;
    if (S_ISDIR(node->mode) && !counts_subdirectories) links = 1;
    const bool as_saved = saved && S_ISREG(node->mode);
    summary[path] =
        Describe(node->mode, links, as_saved ? node->saved_summary : SummarizeBytes(node->data),
                 node->xattrs);
  });
  return summary;
}

}  // namespace cipherfs
