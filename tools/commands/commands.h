#pragma once

#include <vector>

#include "tools/cli/command.h"

namespace cipherfs {

Command InitCommand();
Command MountCommand();
Command UnmountCommand();
Command PutCommand();
Command GetCommand();
Command LsCommand();
Command HistoryCommand();
Command RestoreCommand();
Command SnapshotCommand();
Command RetireCommand();
Command PurgeCommand();
Command GcCommand();
Command StoreCommand();
Command PeerCommand();
Command SyncCommand();
Command MemberCommand();
Command JoinCommand();
Command ConflictsCommand();
Command PinCommand();
Command UnpinCommand();
Command EvictCommand();
Command ConfigCommand();
Command StatusCommand();
Command CheckCommand();
Command PasswdCommand();

// In the order of the help.
inline std::vector<Command> AllCommands() {
  return {
      InitCommand(),   MountCommand(),   UnmountCommand(),   PutCommand(),      GetCommand(),
      LsCommand(),     HistoryCommand(), RestoreCommand(),   SnapshotCommand(), RetireCommand(),
      PurgeCommand(),  GcCommand(),      StoreCommand(),     PeerCommand(),     SyncCommand(),
      MemberCommand(), JoinCommand(),    ConflictsCommand(), PinCommand(),      UnpinCommand(),
      EvictCommand(),  StatusCommand(),  CheckCommand(),     ConfigCommand(),   PasswdCommand()};
}

}  // namespace cipherfs
