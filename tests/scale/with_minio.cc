// Usage: with_minio [--ignore-ranges] cipherfs-scale ARGUMENT...
// Runs the command against a new MinIO on loopback, whose data is under $TMPDIR.

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/fault_proxy.h"
#include "tests/support/minio_server.h"
#include "tools/system/child_process.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

Status PassOn(int pipe) {
  return ReadInPieces(pipe, "the command's output", [](std::string_view piece) {
    return WriteAll(STDOUT_FILENO, piece, "the standard output");
  });
}

int Run(std::vector<std::string> command) {
  MinioServer server;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has started.
  for (const auto& [name, value] : server.environment()) setenv(name.c_str(), value.c_str(), 1);
  StoreUrl bucket = server.NewBucket();
  std::optional<FaultProxy> proxy;
  if (command.front() == "--ignore-ranges") {
    command.erase(command.begin());
    proxy.emplace(server.port()).IgnoreRanges();
    bucket.endpoint = proxy->endpoint();
  }
  command.insert(command.end(),
                 {"--s3", "s3://" + bucket.bucket, "--endpoint", bucket.endpoint, "--region",
                  bucket.region, "--server-directory", server.data_directory()});
  const StatusOr<int> code = RunProgram(command, STDOUT_FILENO, PassOn);
  if (!code.ok()) std::cerr << MessageOf(code.status()) << '\n';
  const StatusOr<std::string> memory =
      ReadToEnd("/proc/" + std::to_string(server.pid()) + "/status");
  if (memory.ok()) std::cout << "MinIO's " << memory->substr(memory->find("VmHWM"), 18) << '\n';
  return code.value_or(1);
}

}  // namespace
}  // namespace cipherfs

int main(int argc, char** argv) {
  if (argc > 2) return cipherfs::Run({argv + 1, argv + argc});
  std::cerr << "Usage: with_minio [--ignore-ranges] cipherfs-scale ARGUMENT...\n";
  return 2;
}
