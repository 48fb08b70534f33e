#pragma once

namespace cipherfs {

// Has the calling thread give way to threads that wake, such as a program that waits for the mount.
// It keeps its share of the processor, so it cannot be starved while it holds a lock.
void MarkThreadAsBackground();

}  // namespace cipherfs
