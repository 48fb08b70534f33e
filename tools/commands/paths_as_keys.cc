#include "tools/commands/paths_as_keys.h"

#include <string>
#include <vector>

#include "storage/disk/walk.h"
#include "tools/system/mount_table.h"
#include "tools/system/paths.h"

namespace cipherfs {
namespace {

// The absolute paths by which the user may know the mount point of `vault`.
StatusOr<std::vector<std::string>> MountPointsOf(const std::string& vault) {
  CFS_ASSIGN_OR_RETURN(const std::optional<MountEntry> named, FindMountAt(vault));
  if (named && named->shows_top) {
    if (!vault.starts_with('/')) return std::vector{named->directory};
    return std::vector{named->directory, NormalPath(vault)};
  }
  CFS_ASSIGN_OR_RETURN(const std::string source, ResolvePath(vault));
  CFS_ASSIGN_OR_RETURN(const std::vector<MountEntry> mounts, ReadMountTable());
  std::vector<std::string> directories;
  for (const MountEntry& mount : mounts) {
    if (mount.source == source && mount.shows_top) directories.push_back(mount.directory);
  }

  return directories;
}

}  // namespace

Status TurnPathsIntoKeys(Arguments& arguments) {
  for (const char* name : {"KEY", "--to"}) {
    const std::string path = arguments.Find(name).value_or("");
    if (!path.starts_with('/')) continue;
    CFS_ASSIGN_OR_RETURN(const std::vector<std::string> tops, MountPointsOf(arguments["VAULT"]));
    for (const std::string& top : tops) {
      const size_t start = path.find_first_not_of('/', top.size());
      if (path.starts_with(top + "/") && NormalPath(path) != top)
        arguments.Replace(name, path.substr(start));
    }
  }
  return Ok();
}

}  // namespace cipherfs
