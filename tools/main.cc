#include <string>
#include <vector>

#include "storage/base/long_wait.h"
#include "tools/cli/command.h"
#include "tools/cli/exit_code.h"
#include "tools/cli/mount_options.h"
#include "tools/commands/commands.h"
#include "tools/commands/paths_as_keys.h"
#include "tools/commands/umount_helper.h"
#include "tools/output/console.h"
#include "tools/system/interrupt.h"
#include "tools/system/logging.h"
#include "tools/system/process_setup.h"

namespace cipherfs {
namespace {

class StopSignalWatcher final : public WaitWatcher {
 public:
  bool IsInterrupted() override { return Interrupted(); }
};

Status Run(std::string_view program, std::vector<std::string> words) {
  if (IsMountHelper(program)) {
    FindHome();
    CFS_ASSIGN_OR_RETURN(words, TranslateHelperCall(words));
    if (words.empty()) return Ok();
  }
  return RunCommandLine(AllCommands(), words, TurnPathsIntoKeys);
}

ExitCode Report(const Status& status) {
  if (status.ok()) return kExitDone;
  if (Interrupted()) {
    Tell("cipherfs: interrupted");
    return kExitInterrupted;
  }
  if (OutputWasClosed()) return kExitFailed;
  const ExitCode code = ExitCodeOf(status);
  Tell("cipherfs: " + std::string(MessageOf(status)) +
       (code == kExitNoSuchKey ? "; 'ls', 'history' and 'snapshot list' show what the vault holds"
                               : ""));
  return code;
}

}  // namespace
}  // namespace cipherfs

int main(int argc, char** argv) {
  cipherfs::PrepareProcess();
  cipherfs::CatchInterrupts();
  cipherfs::LogToStandardError();
  const cipherfs::StopSignalWatcher watcher;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (cipherfs::IsUmountHelper(argv[0])) return cipherfs::RunUmountHelper(arguments);
  return cipherfs::Report(cipherfs::Run(argv[0], arguments));
}
