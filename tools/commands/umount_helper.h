#pragma once

#include <span>
#include <string>
#include <string_view>

namespace cipherfs {

// Whether umount(8) has started this program, by the name `program`.
bool IsUmountHelper(std::string_view program);

// Unmounts as umount(8) asks with `arguments`, DIRECTORY [-nlfvr] [-t TYPE] [-N NAMESPACE], and
// waits until the vault is saved. Returns one of umount's exit codes.
int RunUmountHelper(std::span<const std::string> arguments);

}  // namespace cipherfs
