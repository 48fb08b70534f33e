#pragma once

#include <sys/types.h>

#include <vector>

namespace cipherfs {

// The first thing that main does: forbids core dumps and debuggers of the same user, fills in
// closed standard streams, and turns SIGPIPE and SIGXFSZ into errors of the write that caused them.
void PrepareProcess();

// Gives HOME a value if it has none, as when mount(8) runs at boot. Before any thread starts.
void FindHome();

// Changes the mask for a moment, so no other thread may be creating a file.
mode_t CurrentUmask();

// The descriptors, other than the standard streams, that are open now.
std::vector<int> OpenDescriptors();

// Points the standard streams at /dev/null and leaves the working directory.
void ReleaseTerminalAndDirectory();

}  // namespace cipherfs
