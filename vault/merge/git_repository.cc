#include "vault/merge/git_repository.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "storage/base/bytes.h"
#include "vault/content/file_content.h"
#include "vault/ledger/stored_content.h"
#include "vault/merge/former_files.h"
#include "vault/tree/conflict_name.h"
#include "vault/tree/fold.h"
#include "vault/tree/nodes.h"
#include "vault/tree/well_formed.h"

namespace cipherfs {
namespace {

// The deepest entry on the way from `directory` to `path`, and whether it is at `path` itself.
StatusOr<std::pair<Resident, bool>> ResolveGitPath(Tree& tree, NodeId directory,
                                                   std::string_view path) {
  Resident reached{.id = directory, .is_directory = true, .stored_at = {}, .shown_as = {}};
  for (const auto name : std::views::split(path, '/')) {
    if (!reached.is_directory) return std::pair(reached, false);
    CFS_ASSIGN_OR_RETURN(const auto next, Resolve(tree, reached.id, std::string_view(name)));
    if (!next) return std::pair(reached, false);
    reached = *next;
  }
  return std::pair(reached, true);
}

// The directory of `path`, if it exists, and the last name in `path`.
StatusOr<std::optional<Location>> LocateGitPath(Tree& tree, NodeId directory,
                                                std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return Location{directory, std::string(path)};
  CFS_ASSIGN_OR_RETURN(const auto parent, ResolveGitPath(tree, directory, path.substr(0, slash)));
  if (!parent.second || !parent.first.is_directory) return std::nullopt;
  return Location{parent.first.id, std::string(path.substr(slash + 1))};
}

bool IsStorableRefName(std::string_view ref) {
  return ref.starts_with("refs/") &&
         std::ranges::all_of(std::views::split(ref, '/'),
                             [](auto name) { return CheckName(std::string_view(name)).ok(); });
}

}  // namespace

std::string_view ParseGitObjectId(std::string_view text) {
  const std::string_view id = text.substr(0, text.find_first_not_of("0123456789abcdef"));
  return id.size() == 40 || id.size() == 64 ? id : std::string_view();
}

GitRefs ParsePackedRefs(std::string_view text) {
  GitRefs refs;
  for (const auto part : std::views::split(text, '\n')) {
    const std::string_view line(part);
    const std::string_view id = ParseGitObjectId(line);
    const std::string_view ref = line.substr(std::min(id.size() + 1, line.size()));
    if (!id.empty() && IsStorableRefName(ref)) refs.emplace(ref, id);
  }
  return refs;
}

StatusOr<NodeId> FindGitCommonDirectory(Tree& tree, NodeId git_directory) {
  CFS_ASSIGN_OR_RETURN(const auto marker, Resolve(tree, git_directory, "commondir"));
  if (!marker) return git_directory;
  CFS_ASSIGN_OR_RETURN(const NodeId worktrees, ParentOf(tree, git_directory));  // worktrees/NAME
  return ParentOf(tree, worktrees);
}

StatusOr<std::string> GitRepository::ReadText(const pb::Content& content) {
  constexpr uint64_t kMaxGitFileBytes = 16 * kMiB;
  CFS_ASSIGN_OR_RETURN(const auto file, FileContent::Open(contents_, FromProto(content)));
  std::string text(std::min(content.size(), kMaxGitFileBytes), '\0');
  CFS_RETURN_IF_ERROR(file->Read(content.size() - text.size(), text).status());
  return text;
}

StatusOr<std::vector<ConflictSide>> GitRepository::ListSides(std::string_view path) {
  return ledger_.Read([&](Tree& tree) -> StatusOr<std::vector<ConflictSide>> {
    CFS_ASSIGN_OR_RETURN(const auto location, LocateGitPath(tree, directory_, path));
    if (!location) return std::vector<ConflictSide>();
    return ListConflictSides(tree, *location);
  });
}

StatusOr<std::vector<std::string>> GitRepository::ReadAllSides(std::string_view path) {
  std::vector<pb::Content> contents;
  CFS_RETURN_IF_ERROR(ledger_.catalog().Read([&](Tree& tree) -> Status {
    CFS_ASSIGN_OR_RETURN(const auto location, LocateGitPath(tree, directory_, path));
    if (!location) return Ok();
    CFS_ASSIGN_OR_RETURN(const std::vector<Resident> residents,
                         ResidentsOf(tree, location->directory, location->name));
    for (const Resident& resident : residents) {
      CFS_ASSIGN_OR_RETURN(contents.emplace_back(), GetCurrentContent(tree, resident.id));
    }
    return Ok();
  }));
  std::vector<std::string> texts;
  for (const pb::Content& content : contents) {
    CFS_ASSIGN_OR_RETURN(texts.emplace_back(), ReadText(content));
  }
  return texts;
}

StatusOr<std::string> GitRepository::ReadLastText(NodeId file) {
  CFS_ASSIGN_OR_RETURN(const auto content,
                       ledger_.Read([&](Tree& tree) { return FindLastContent(tree, file); }));
  return ReadText(content.value_or(pb::Content()));
}

StatusOr<std::vector<NodeId>> GitRepository::ListReplacedFiles(std::string_view path,
                                                               std::string_view device,
                                                               size_t limit) {
  return ledger_.Read([&](Tree& tree) -> StatusOr<std::vector<NodeId>> {
    std::vector<NodeId> replaced_files;
    CFS_ASSIGN_OR_RETURN(const auto location, LocateGitPath(tree, directory_, path));
    if (!location) return replaced_files;
    CFS_ASSIGN_OR_RETURN(const auto files, ListFormerFiles(tree, *location, limit));
    for (const NodeId file : files) {
      CFS_ASSIGN_OR_RETURN(const bool is_replaced, IsUnlinkedBy(tree, file, device));
      CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, file));
      // Removing a former conflict copy replaces nothing.
      if (is_replaced && LastEntry(*view.node)->name() == location->name)
        replaced_files.push_back(file);
    }
    return replaced_files;
  });
}

StatusOr<std::vector<GitRepository::File>> GitRepository::ListWithPrefix(std::string_view path) {
  constexpr size_t kBatchSize = 16;
  std::vector<File> files;
  CFS_RETURN_IF_ERROR(ledger_.catalog().Read([&](Tree& tree) -> Status {
    CFS_ASSIGN_OR_RETURN(const auto prefix, LocateGitPath(tree, directory_, path));
    if (!prefix) return Ok();
    for (std::string position = prefix->name;;) {
      CFS_ASSIGN_OR_RETURN(const std::vector<DirectoryEntry> entries,
                           ListEntries(tree, prefix->directory, position, kBatchSize));
      for (const DirectoryEntry& entry : entries) {
        if (!entry.position.starts_with(prefix->name)) return Ok();
        CFS_ASSIGN_OR_RETURN(pb::Content content, GetCurrentContent(tree, entry.attributes.node));
        files.push_back({entry.name, std::move(content)});
      }
      if (entries.size() < kBatchSize) return Ok();
      position = entries.back().position;
    }
  }));
  return files;
}

StatusOr<const GitRefs*> GitRepository::GetPackedRefs() {
  if (!packed_refs_) {
    CFS_ASSIGN_OR_RETURN(const std::vector<std::string> texts, ReadAllSides("packed-refs"));
    packed_refs_ = ParsePackedRefs(texts.empty() ? std::string_view() : texts.front());
  }
  return &*packed_refs_;
}

StatusOr<std::vector<std::string>> GitRepository::ListValues(std::string_view ref) {
  const std::string prefix = std::string(ref) + std::string(kGitConflictMarker);
  CFS_ASSIGN_OR_RETURN(const GitRefs* const packed, GetPackedRefs());
  CFS_ASSIGN_OR_RETURN(std::vector<std::string> values, ReadAllSides(ref));
  // A loose ref shadows the packed one.
  if (const auto own = packed->find(ref); values.empty() && own != packed->end())
    values.push_back(own->second);
  for (auto it = packed->lower_bound(prefix); it != packed->end() && it->first.starts_with(prefix);
       ++it) {
    values.push_back(it->second);
  }
  CFS_ASSIGN_OR_RETURN(const std::vector<File> files, ListWithPrefix(prefix));
  for (const File& file : files) {
    CFS_ASSIGN_OR_RETURN(values.emplace_back(), ReadText(file.content));
  }
  for (std::string& value : values) value.resize(ParseGitObjectId(value).size());
  return values;
}

StatusOr<bool> GitRepository::IsRefNameFree(std::string_view ref) {
  CFS_ASSIGN_OR_RETURN(const GitRefs* const packed, GetPackedRefs());
  const std::string as_directory = std::string(ref) + '/';
  const auto child = packed->lower_bound(as_directory);
  if (child != packed->end() && child->first.starts_with(as_directory)) return false;
  for (size_t end = 0; end < as_directory.size(); ++end) {
    if (as_directory[end] == '/' && packed->contains(ref.substr(0, end))) return false;
  }
  CFS_ASSIGN_OR_RETURN(const auto reached, ledger_.Read([&](Tree& tree) {
    return ResolveGitPath(tree, directory_, ref);
  }));
  return reached.first.is_directory && !reached.second;
}

StatusOr<bool> GitRepository::HasObject(std::string_view object_id) {
  const std::string path =
      "objects/" + std::string(object_id.substr(0, 2)) + '/' + std::string(object_id.substr(2));
  CFS_ASSIGN_OR_RETURN(const auto loose, ledger_.Read([&](Tree& tree) {
    return ResolveGitPath(tree, directory_, path);
  }));
  if (loose.second) return true;
  CFS_ASSIGN_OR_RETURN(const std::vector<File> files, ListWithPrefix("objects/pack/"));
  const std::string digest = FromHex(object_id).value_or("");
  for (const File& file : files) {
    if (!file.name.ends_with(".idx")) continue;
    CFS_ASSIGN_OR_RETURN(const bool is_found, PackIndexContains(file.content, digest));
    if (is_found) return true;
  }
  return false;
}

// Version 2 of the index: magic | version | 256 cumulative counts | the sorted digests | ...
StatusOr<bool> GitRepository::PackIndexContains(const pb::Content& index, std::string_view digest) {
  constexpr std::string_view kMagicAndVersion("\377tOc\0\0\0\2", 8);
  constexpr size_t kHeaderBytes = kMagicAndVersion.size() + (256 * sizeof(uint32_t));
  CFS_ASSIGN_OR_RETURN(const auto file, FileContent::Open(contents_, FromProto(index)));
  std::string bytes(kHeaderBytes, '\0');
  CFS_RETURN_IF_ERROR(file->Read(0, bytes).status());
  if (!bytes.starts_with(kMagicAndVersion)) return false;
  uint64_t low = 0;
  uint64_t high = LoadBigEndian<uint32_t>(&bytes[kHeaderBytes - sizeof(uint32_t)]);
  while (low < high) {
    const uint64_t middle = (low + high) / 2;
    bytes.assign(digest.size(), '\0');
    CFS_RETURN_IF_ERROR(file->Read(kHeaderBytes + (middle * digest.size()), bytes).status());
    if (bytes == digest) return true;
    if (bytes < digest) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return false;
}

}  // namespace cipherfs
