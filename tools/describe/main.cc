// Prints the manual page or a shell's completions, for the build to install.

#include <iostream>
#include <map>
#include <string>

#include "tools/commands/commands.h"
#include "tools/describe/describe.h"

int main(int argc, char** argv) {
  const std::map<std::string, decltype(&cipherfs::ManualPage)> formats = {
      {"manual", cipherfs::ManualPage},
      {"bash", cipherfs::BashCompletion},
      {"zsh", cipherfs::ZshCompletion},
      {"fish", cipherfs::FishCompletion}};
  if (argc != 2 || !formats.contains(argv[1])) {
    std::cerr << "Usage: describe manual|bash|zsh|fish\n";
    return 2;
  }
  std::cout << formats.at(argv[1])(cipherfs::AllCommands()) << std::flush;
  return std::cout ? 0 : 1;
}
