#pragma once

// Where LogWarning's messages go. Choose before any thread starts.

namespace cipherfs {

void LogToStandardError();
void LogToSyslog();

}  // namespace cipherfs
