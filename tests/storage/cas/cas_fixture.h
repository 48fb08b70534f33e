#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>

#include "storage/cas/cas.h"
#include "tests/storage/disk/plain_files.h"
#include "tests/support/fakes.h"
#include "tests/support/hooked_disk.h"
#include "tests/support/scratch_directory.h"

namespace cipherfs {

inline LeafName NameOf(std::string_view bytes) { return {.digest = Sha256::Of(bytes)}; }

inline StatusOr<std::unique_ptr<Cas>> OpenCas(Disk& disk, std::string_view path, Random& random) {
  CFS_ASSIGN_OR_RETURN(AnchoredDirectory root,
                       AnchoredDirectory::Open(disk, path, AnchoredDirectory::IfMissing::kCreate));
  return Cas::Open(std::move(root), random);
}

inline Status StageAndPublish(Cas& cas, std::string_view bytes) {
  CFS_ASSIGN_OR_RETURN(StagedLeaf staged, cas.Stage(NameOf(bytes), bytes.size()));
  return cas.Publish(std::move(staged), bytes);
}

// A store at SCRATCH/a/b/root on the real file system. Every test ends with no descriptor open.
class CasFixture : public testing::Test {
 protected:
  using Call = HookedDisk::Call;

  static constexpr std::string_view kBytes = "abc";
  static constexpr const char* kShard = "a/b/root/ba";
  static constexpr const char* kLeaf =
      "a/b/root/ba/7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

  void TearDown() override { EXPECT_EQ(disk_.open_descriptors(), 0); }

  StatusOr<std::unique_ptr<Cas>> TryOpen() {
    return OpenCas(disk_, scratch_ / "a/b/root", random_);
  }
  std::unique_ptr<Cas> Open() { return TryOpen().value(); }

  const LeafName name_ = NameOf(kBytes);
  ScratchDirectory scratch_;
  HookedDisk disk_{SystemDisk()};
  SeededRandom random_{1};
};

}  // namespace cipherfs
