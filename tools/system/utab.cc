#include "tools/system/utab.h"

#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "tools/system/descriptor.h"

namespace cipherfs {

Status SetUtabEntry(const std::string& directory, bool is_present) {
  const std::string utab_path = "/run/mount/utab";
  const std::string target = absl::StrReplaceAll(
      directory, {{" ", "\\040"}, {"\t", "\\011"}, {"\n", "\\012"}, {"\\", "\\134"}});
  const std::string entry = "SRC=cipherfs TARGET=" + target + " ROOT=/ OPTS=x-cipherfs\n";

  // libmount's writers take this lock and replace the table. Its readers take none.
  mkdir("/run/mount", 0755);
  CFS_ASSIGN_OR_RETURN(const Descriptor lock,
                       Descriptor::Open(utab_path + ".lock", O_RDONLY | O_CREAT, 0600));
  if (flock(lock.get(), LOCK_EX) != 0) return SystemError(errno, "cannot lock " + utab_path);
  const StatusOr<std::string> old_table = ReadToEnd(utab_path);
  if (SystemErrorOf(old_table.status()) != ENOENT) CFS_RETURN_IF_ERROR(old_table.status());

  std::string table = old_table.value_or("");
  if (table.contains(entry) == is_present) return Ok();
  table = is_present ? table + entry : absl::StrReplaceAll(table, {{entry, ""}});
  const std::string new_path = utab_path + ".cipherfs";
  CFS_ASSIGN_OR_RETURN(const Descriptor file,
                       Descriptor::Open(new_path, O_WRONLY | O_CREAT | O_TRUNC, 0644));
  CFS_RETURN_IF_ERROR(WriteAll(file.get(), table, new_path));
  if (fchmod(file.get(), 0644) != 0 || std::rename(new_path.c_str(), utab_path.c_str()) != 0)
    return SystemError(errno, "cannot replace " + utab_path);
  return Ok();
}

}  // namespace cipherfs
