#include "tools/cli/confirm.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>

#include "tools/output/text.h"
#include "tools/system/descriptor.h"

namespace cipherfs {

Status Confirm(const std::string& question) {
  const StatusOr<Descriptor> terminal = Descriptor::Open("/dev/tty", O_RDWR);
  if (!terminal.ok()) {
    return Fail(Failure::kBadInput,
                "there is no terminal on which to ask; add --yes if you are sure");
  }
  CFS_RETURN_IF_ERROR(
      WriteAll(terminal->get(), EscapeForTerminal(question) + " [y/N] ", "the terminal"));
  std::string answer(4 * kKiB, '\0');  // A terminal's longest line.
  CFS_ASSIGN_OR_RETURN(const size_t count, ReadSome(terminal->get(), answer, "the terminal"));
  answer.resize(count);
  absl::StripAsciiWhitespace(&answer);
  absl::AsciiStrToLower(&answer);
  return answer == "y" || answer == "yes" ? Ok() : Fail(Failure::kOther, "nothing was changed");
}

}  // namespace cipherfs
