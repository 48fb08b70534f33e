// Whatever a file is changed into, what comes out of it is what went in, or an error.

#include <memory>

#include "storage/index/sealed_file.h"
#include "storage/journal/journal_format.h"
#include "storage/journal/journal_writer.h"
#include "tests/fuzz/target.h"
#include "tests/support/fakes.h"
#include "tests/support/simulated_disk.h"

namespace cipherfs {
namespace {

struct Folder {
  Folder() = default;
  Folder(const std::string& name, std::string_view bytes) {
    Require(directory.CreateFile(name)->WriteAt(0, bytes).ok());
  }

  SimulatedDisk disk{1};
  AnchoredDirectory directory =
      AnchoredDirectory::Open(disk, "/folder", AnchoredDirectory::IfMissing::kCreate).value();
};

FuzzTarget Journal() {
  SeededRandom random(1);
  const SecretKey key = random.NewKey();
  const Folder seed;
  JournalWriter writer(seed.directory, key, random, {});
  for (const char* secret : {"1", "2", "3"}) {
    Require(writer.Reserve(64).ok() && writer.Append(secret, "clear").ok() && writer.Sync().ok());
  }
  return {
      {seed.directory.ReadFile(journal::FileName(0), kMiB).value()}, [key](std::string_view input) {
        const Folder folder(journal::FileName(0), input);
        std::string last = "0";
        const auto replay = ReplayJournal(folder.directory, key, 0, [&](const JournalEntry& entry) {
          Require(entry.clear == "clear" && entry.secret > last && entry.secret <= "3");
          last = entry.secret;
          return Ok();
        });
        Require(replay.ok());
      }};
}

FuzzTarget IndexFrames() {
  SeededRandom random(1);
  const SecretKey key = random.NewKey();
  const std::string plaintext = random.Bytes(4200);
  FuzzTarget target;
  for (const SealedLayout layout : {SealedLayout::kTable, SealedLayout::kStream}) {
    const Folder seed;
    SealedWriter writer(seed.directory.CreateFile("file").value(), layout, key, "file", random);
    Require(writer.Append(plaintext.substr(0, 50)).ok());
    if (layout == SealedLayout::kStream) Require(writer.Sync().ok());
    Require(writer.Append(plaintext.substr(50)).ok() && writer.Sync().ok());
    target.seeds.push_back(seed.directory.ReadFile("file", kMiB).value());
  }
  target.run = [key, plaintext](std::string_view input) {
    const Folder folder("file", input);
    const auto stream = ReadSealedStream(folder.directory.OpenFile("file").value(), key, "file");
    Require(!stream.ok() || plaintext.starts_with(*stream));
    const auto table = SealedTable::Open(folder.directory.OpenFile("file").value(), key, "file");
    std::string out(plaintext.size() + 1, '\0');
    if (const auto size = table.ok() ? table->ReadAt(0, out) : table.status(); size.ok()) {
      Require(out.substr(0, *size) == plaintext);
    }
  };
  return target;
}

}  // namespace

FuzzTargets StorageTargets() { return {{"index-frames", IndexFrames}, {"journal", Journal}}; }

}  // namespace cipherfs
