#include "tools/output/console.h"

#include <unistd.h>

#include <cerrno>

#include "tools/output/text.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

bool output_was_closed = false;

}  // namespace

Status Print(std::string_view bytes) {
  Status status = WriteAll(STDOUT_FILENO, bytes, "standard output");
  if (!status.ok() && SystemErrorOf(status) == EPIPE) output_was_closed = true;
  return status;
}

bool OutputWasClosed() { return output_was_closed; }

void Tell(std::string_view message) {
  WriteAll(STDERR_FILENO, EscapeForTerminal(message) + "\n", "standard error").IgnoreError();
}

}  // namespace cipherfs
