#include "fuse/session_options.h"

#include <unistd.h>

#include <charconv>
#include <string_view>
#include <system_error>
#include <utility>

namespace cipherfs {
namespace {

StatusOr<unsigned> ParseMaxRead(std::string_view value) {
  const int page_bytes = getpagesize();
  unsigned bytes = 0;
  const char* const end = value.data() + value.size();
  const auto [parsed_end, error] = std::from_chars(value.data(), end, bytes);
  // The kernel would read a leading 0 as octal.
  if (error == std::errc() && parsed_end == end && !value.starts_with('0') &&
      std::cmp_greater_equal(bytes, page_bytes)) {
    return bytes;
  }
  return Fail(Failure::kBadInput, "-o max_read=" + std::string(value) +
                                      " is invalid; give a decimal byte count from " +
                                      std::to_string(page_bytes) + " to 4294967295");
}

}  // namespace

StatusOr<SessionOptions> ParseSessionOptions(std::span<const std::string> fuse_options) {
  constexpr std::string_view kMaxRead = "max_read=";
  SessionOptions parsed;
  bool is_synchronous = false;
  for (const std::string& option : fuse_options) {
    if (option.starts_with(kMaxRead)) {
      CFS_ASSIGN_OR_RETURN(parsed.max_read_bytes, ParseMaxRead(option.substr(kMaxRead.size())));
    } else if (option == "blkdev" || option.starts_with("blksize=")) {
      return Fail(Failure::kBadInput,
                  "-o " + option + " applies only to a block device, not a vault; leave it out");
    } else if (option == "sync" || option == "async") {
      is_synchronous = option == "sync";
    } else if (option == "dirsync") {
      parsed.syncs_directory_changes = true;
    }
  }
  parsed.syncs_directory_changes |= is_synchronous;
  return parsed;
}

}  // namespace cipherfs
