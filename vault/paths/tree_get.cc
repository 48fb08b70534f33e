#include <sys/stat.h>

#include <cerrno>
#include <vector>

#include "vault/engine.h"
#include "vault/paths/key.h"
#include "vault/paths/tree_transfer.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

constexpr size_t kPageEntries = 256;

struct Level {
  NodeId directory;
  std::vector<DirectoryEntry> page = {};
  size_t done = 0;
};

Status Send(Vault& vault, size_t depth, const DirectoryEntry& found, const TreeSink& entries,
            const ByteSink& content) {
  const Attributes& attributes = found.attributes;
  TreeEntry entry{.depth = static_cast<uint32_t>(depth),
                  .name = found.name,
                  .mode = attributes.mode & (S_IFMT | ACCESSPERMS),
                  .mtime = attributes.mtime,
                  .device = attributes.device};
  if (S_ISLNK(entry.mode)) {
    CFS_ASSIGN_OR_RETURN(entry.link_target, vault.ReadLink(attributes.node));
  }
  if (!attributes.version) return entries(entry);
  CFS_ASSIGN_OR_RETURN(const auto file,
                       vault.OpenFile(attributes.node, {.version = attributes.version}));
  entry.size = file->size();
  CFS_RETURN_IF_ERROR(entries(entry));
  return StreamFile(*file, content).status();
}

}  // namespace

Status GetTree(Vault& vault, std::string_view key, const TreeSink& entries,
               const ByteSink& content) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string_view> names, SplitKey(key));
  CFS_ASSIGN_OR_RETURN(const Attributes top, FindKey(vault, names));
  if (!S_ISDIR(top.mode)) return Fail(Failure::kOther, std::string(key) + " is not a directory");
  CFS_RETURN_IF_ERROR(vault.engine().files().SaveAllWrites());
  CFS_RETURN_IF_ERROR(Send(vault, 0, {.attributes = top}, entries, content));
  for (std::vector<Level> levels = {{top.node}}; !levels.empty();) {
    Level& level = levels.back();
    if (level.done == level.page.size()) {
      const std::string after = level.page.empty() ? "" : level.page.back().position;
      auto page = vault.List(level.directory, after, kPageEntries);
      if (PosixErrorOf(page.status()) == ENOENT) page.emplace();  // Removed meanwhile.
      CFS_ASSIGN_OR_RETURN(level.page, std::move(page));
      level.done = 0;
      if (level.page.empty()) levels.pop_back();
      continue;
    }
    const DirectoryEntry& entry = level.page[level.done++];
    CFS_RETURN_IF_ERROR(Send(vault, levels.size(), entry, entries, content));
    if (S_ISDIR(entry.attributes.mode)) levels.push_back({entry.attributes.node});
  }
  return Ok();
}

}  // namespace cipherfs
