// Usage: fuzz TARGET CORPUS_DIRECTORY [LIBFUZZER_OPTION...]
// Adds the target's seeds to the directory and fuzzes it. With no arguments, lists the targets.

#include <cstdint>
#include <filesystem>
#include <iostream>

#include "storage/base/logger.h"
#include "tests/fuzz/target.h"
#include "tests/support/files.h"

namespace {

// Never destroyed, as libFuzzer exits while its vault is open.
const cipherfs::FuzzTarget* target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  char** const words = *arguments;
  cipherfs::FuzzTargets targets = cipherfs::StorageTargets();
  targets.merge(cipherfs::StoreTargets());
  targets.merge(cipherfs::PeerTargets());
  targets.merge(cipherfs::VaultTargets());
  targets.merge(cipherfs::ToolTargets());
  if (*count < 3 || !targets.contains(words[1])) {
    for (const auto& [name, make] : targets) std::cout << name << "\n";
    std::cout.flush();
    std::_Exit(*count == 1 ? 0 : 2);
  }
  cipherfs::Logger().set_level(spdlog::level::off);
  target = new cipherfs::FuzzTarget(targets.at(words[1])());
  const std::filesystem::path corpus = words[2];
  std::filesystem::create_directories(corpus);
  for (size_t i = 0; i < target->seeds.size(); ++i) {
    cipherfs::WriteWholeFile(corpus / ("seed-" + std::to_string(i)), target->seeds[i]);
  }
  words[1] = words[0];
  --*count;
  ++*arguments;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
