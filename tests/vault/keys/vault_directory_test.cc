#include "vault/vault_directory.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "tests/support/hooked_disk.h"
#include "tests/support/simulated_disk.h"
#include "tests/support/status_checks.h"
#include "tests/vault/keys/scratch_vault.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using Call = HookedDisk::Call;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr auto kOpenToAll = static_cast<fs::perms>(0755);

Status Create(const std::string& path, const Environment& environment = {}) {
  return CreateVault(path, Pass("password"), QuickOptions(), environment).status();
}

TEST(CreateVaultTest, MakesAPrivateVaultThatOpensTheSameEachTime) {
  const ScratchVault vault;
  EXPECT_EQ(fs::status(vault.path()).permissions(), fs::perms::owner_all);
  ASSERT_OK_AND_ASSIGN(auto unlocked, vault.Unlock());
  EXPECT_EQ(unlocked->device_name(), QuickOptions().device_name);
  const SecretKey local_key = unlocked->local_key();
  for (const auto& [name, bytes] : ListTree(vault.path())) {
    EXPECT_EQ(bytes.find(QuickOptions().device_name), std::string::npos) << name;
    EXPECT_EQ(bytes.find(local_key.Reveal()), std::string::npos) << name;
  }
  unlocked.reset();
  EXPECT_TRUE(vault.Unlock().value()->local_key().Matches(local_key.Reveal()));
  EXPECT_FALSE(ScratchVault().Unlock().value()->local_key().Matches(local_key.Reveal()));
}

TEST(CreateVaultTest, TakesOverAnEmptyDirectoryAndMakesItPrivate) {
  const ScratchDirectory scratch;
  fs::permissions(scratch.path(), kOpenToAll);
  ASSERT_OK(Create(scratch.path() + "/"));
  EXPECT_EQ(fs::status(scratch.path()).permissions(), fs::perms::owner_all);
}

TEST(CreateVaultTest, RefusesAVaultAnOccupiedDirectoryAndAFile) {
  const ScratchVault vault;
  Overwrite(vault / "occupied/.hidden", "text");
  const auto before = ListTree(vault.path());
  EXPECT_THAT(MessageOf(Create(vault.path())), HasSubstr("already a vault"));
  EXPECT_THAT(MessageOf(Create(vault / "occupied")), HasSubstr("not empty"));
  EXPECT_EQ(SystemErrorOf(Create(vault / "occupied/.hidden")), ENOTDIR);
  EXPECT_EQ(ListTree(vault.path()), before);
}

TEST(CreateVaultTest, RefusesABadDeviceName) {
  const ScratchDirectory scratch;
  CreateOptions options = QuickOptions();
  for (const std::string& name : {std::string(), std::string("a/b"), std::string("a\nb"),
                                  std::string("caf\xE9"), std::string(65, 'x')}) {
    options.device_name = name;
    EXPECT_EQ(FailureOf(CreateVault(scratch / "vault", Pass("password"), options).status()),
              Failure::kBadInput);
  }
  EXPECT_THAT(ListTree(scratch.path()), IsEmpty());
  options.device_name = "Zo\u00eb's " + std::string(57, 'x');
  ASSERT_OK(CreateVault(scratch / "vault", Pass("password"), options));
  EXPECT_EQ(UnlockedVault::Unlock(scratch / "vault", Pass("password")).value()->device_name(),
            options.device_name);
}

TEST(CreateVaultTest, SavesTheRecoveryKeyBeforeAnythingExists) {
  const ScratchDirectory scratch;
  CreateOptions options = QuickOptions();
  std::string saved;
  Status outcome = SystemError(EACCES, "cannot save");
  options.save_recovery_key = [&](std::string_view text) {
    EXPECT_THAT(ListTree(scratch.path()), IsEmpty());
    saved = text;
    return outcome;
  };
  EXPECT_EQ(CreateVault(scratch / "vault", Pass("password"), options).status(), outcome);
  outcome = Ok();
  ASSERT_OK_AND_ASSIGN(const SecretBytes text,
                       CreateVault(scratch / "vault", Pass("password"), options));
  EXPECT_EQ(text.Reveal(), saved);
}

TEST(CreateVaultTest, AFailureAtAnyStepLeavesNothingBehind) {
  for (const char* name : {".", "new/parents/vault"}) {
    for (int step = 0;; ++step) {
      SCOPED_TRACE(testing::Message() << name << ", step " << step);
      const ScratchDirectory scratch;
      fs::permissions(scratch.path(), kOpenToAll);
      HookedDisk disk(SystemDisk());
      int remaining = step;
      disk.SetHook([&](Call call, const std::string& /*name*/) {
        const bool needs_space = call == Call::kCreate || call == Call::kMakeDirectory ||
                                 call == Call::kWrite || call == Call::kSyncData ||
                                 call == Call::kSyncDirectory;
        return needs_space && remaining-- <= 0 ? ENOSPC : 0;
      });
      if (Create(scratch / name, {.disk = &disk}).ok()) break;
      ASSERT_THAT(ListTree(scratch.path()), IsEmpty());
      ASSERT_EQ(fs::status(scratch.path()).permissions(), kOpenToAll);
    }
  }
}

TEST(CreateVaultTest, APowerCutLeavesAWholeVaultOrNone) {
  bool created = false;
  for (uint64_t step = 0; !created; ++step) {
    SimulatedDisk disk(step);
    const Environment environment{.disk = &disk};
    disk.CutPowerAfter(step);
    created = Create("/vault", environment).ok();
    disk.Reboot();
    const Status unlocked = UnlockedVault::Unlock("/vault", Pass("password"), environment).status();
    ASSERT_TRUE(unlocked.ok() || (!created && FailureOf(unlocked) == Failure::kNotAVault))
        << "step " << step << ": " << unlocked;
  }
}

TEST(ProbeVaultTest, TellsWhatIsNotAVault) {
  const ScratchDirectory scratch;
  fs::create_directory(scratch / "empty");
  Overwrite(scratch / "other/keys/keyfile", "another program's file");
  const auto before = ListTree(scratch.path());
  for (const char* name : {"absent", "empty", "other", "other/keys/keyfile"}) {
    EXPECT_EQ(FailureOf(ProbeVault(scratch / name)), Failure::kNotAVault) << name;
    EXPECT_EQ(FailureOf(UnlockedVault::Unlock(scratch / name, Pass("password")).status()),
              Failure::kNotAVault);
  }
  EXPECT_EQ(ListTree(scratch.path()), before);
}

TEST(UnlockTest, AWrongPasswordWritesNothing) {
  const ScratchVault vault;
  HookedDisk disk(SystemDisk());
  EXPECT_OK(ProbeVault(vault.path(), {.disk = &disk}));
  EXPECT_EQ(FailureOf(vault.Unlock("wrong", {.disk = &disk}).status()), Failure::kWrongPassword);
  for (const Call call : {Call::kCreate, Call::kMakeDirectory, Call::kUnlink, Call::kWrite}) {
    EXPECT_EQ(disk.Count(call), 0);
  }
  EXPECT_EQ(disk.open_descriptors(), 0);
}

TEST(UnlockTest, ExcludesOthersAndCanWaitForThem) {
  const ScratchVault vault;
  ASSERT_OK_AND_ASSIGN(auto holder, vault.Unlock());
  EXPECT_EQ(FailureOf(ProbeVault(vault.path())), Failure::kInUse);
  EXPECT_EQ(FailureOf(vault.Unlock().status()), Failure::kInUse);

  HookedDisk disk(SystemDisk());
  int attempts = 0;
  disk.SetHook([&](Call call, const std::string& /*name*/) {
    if (call == Call::kLock && ++attempts == 3) holder.reset();
    return 0;
  });
  EXPECT_OK(UnlockedVault::Unlock(vault.path(), Pass("password"), {.disk = &disk},
                                  std::chrono::minutes(1)));
  EXPECT_EQ(attempts, 3);
}

TEST(UnlockTest, AForkedChildKeepsTheLock) {
  const ScratchVault vault;
  ASSERT_OK_AND_ASSIGN(auto unlocked, vault.Unlock());
  std::array<int, 2> pipe_ends{};
  ASSERT_EQ(pipe(pipe_ends.data()), 0);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    close(pipe_ends[1]);
    char ignored = 0;
    _exit(static_cast<int>(read(pipe_ends[0], &ignored, 1)));
  }
  close(pipe_ends[0]);
  unlocked.reset();
  EXPECT_EQ(FailureOf(ProbeVault(vault.path())), Failure::kInUse);
  close(pipe_ends[1]);
  ASSERT_EQ(waitpid(child, nullptr, 0), child);
  EXPECT_OK(ProbeVault(vault.path()));
}

}  // namespace
}  // namespace cipherfs
