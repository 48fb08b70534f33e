#include <gtest/gtest.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>

#include "tests/mounted/bucket_fixture.h"
#include "tests/mounted/devices_fixture.h"
#include "tests/support/loopback.h"
#include "tests/support/skip.h"

namespace cipherfs {
namespace {

using StoreCommandsTest = DevicesFixture;

TEST_F(StoreCommandsTest, ConcurrentCommandsAllReturn) {
  Do({"store", "add", "vault", Scratch("kept")});
  Mount();
  EXPECT_TRUE(Succeeded(Shell(R"sh(
    for round in {1..15}; do
      echo "$round" >"$MOUNT/file"
      pids=()
      for command in "store add vault $PWD/store" "store add vault $PWD/store" "store add vault $PWD/kept" "sync vault"; do
        timeout 60 "$CIPHERFS" $command & pids+=($!)
      done
      timeout 60 "$CIPHERFS" store remove vault "$PWD/store" --force || (($? == 1))
      for pid in "${pids[@]}"; do wait "$pid"; done
    done
  )sh")));
  Do({"sync", "vault"});
  EXPECT_EQ(StatusOf("vault").at("safe_to_remove"), true);
}

using CredentialsTest = BucketFixture;

TEST_F(CredentialsTest, MountKeepsAcceptedCredentialsWhileAPeerIsOffline) {
  ASSERT_TRUE(Succeeded(AddStore(bucket_.bucket)));
  const LoopbackSocket refusing = LoopbackSocket::Bind();
  Do({"peer", "add", "vault", "127.0.0.1:" + std::to_string(refusing.port())});
  Mount();  // Its environment has no credentials.
  EXPECT_TRUE(Exited(Try({"sync", "vault"}), 5, "no connection"));
  WriteWholeFile(InMount("note"), "text");
  EXPECT_TRUE(Eventually([&] { return proxy_->traffic().Count("PUT .*packs") > 0; }));
}

class ReadOnlyDiskTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    std::filesystem::create_directory(Scratch("disk"));
    std::filesystem::create_directory(Scratch("read-only"));
    if (mount(Scratch("disk").c_str(), Scratch("read-only").c_str(), nullptr, MS_BIND, nullptr) !=
        0)
      SKIP_OR_FAIL("a bind mount needs root");
    ASSERT_EQ(mount(nullptr, Scratch("read-only").c_str(), nullptr,
                    MS_BIND | MS_REMOUNT | MS_RDONLY, nullptr),
              0);
  }
  void TearDown() override {
    DevicesFixture::TearDown();
    umount2(Scratch("read-only").c_str(), MNT_DETACH);
  }
};

TEST_F(ReadOnlyDiskTest, SnapshotOfMountedVaultIsReadAndMounted) {
  Do({"store", "add", "vault", Scratch("store")});
  TakeAway("store");
  Mount();
  ASSERT_TRUE(
      Succeeded(Shell("echo content >mount/file; sync mount/file; cp -a vault disk/ || test -d "
                      "disk/vault/journal")));
  Unmount();
  vault_ = Scratch("read-only/vault");
  EXPECT_EQ(Do({"get", vault_, "file"}), "content\n");
  for (const char* command : {"ls", "check"}) EXPECT_TRUE(Succeeded(Try({command, vault_})));
  EXPECT_TRUE(Succeeded(Try({"history", vault_, "file"})));
  EXPECT_EQ(StatusOf(vault_).at("safe_to_remove"), false);
  EXPECT_TRUE(Exited(Try({"put", vault_, "new"}, "x"), 6, "Read-only"));
  EXPECT_TRUE(Exited(Try({"sync", vault_}), 6, "Read-only"));

  Mount();
  EXPECT_EQ(ReadWholeFile(InMount("file")), "content\n");
  EXPECT_TRUE(Succeeded(Shell("[[ $(findmnt -no OPTIONS mount) == ro,* ]]")));
  EXPECT_TRUE(Exited(Try({"store", "add", vault_, Scratch("other")}), 1, "Read-only"));
  Unmount();
}

TEST_F(ReadOnlyDiskTest, DeviceRecoversFromReadOnlyStore) {
  Do({"store", "add", "vault", Scratch("disk")});
  Do({"put", "vault", "file"}, "content");
  Do({"sync", "vault"});
  Do({"join", "recovered", "--recovery-key-file", MakeFile("key", recovery_key_), "--store",
      Scratch("read-only")});
  Do({"sync", "recovered"});
  EXPECT_EQ(StatusOf("recovered").at("missing_units"), 0);

  // A change that cannot be published is an error, and does not keep others' from arriving.
  Do({"put", "recovered", "unpublished"}, "local");
  Do({"put", "vault", "later"}, "remote");
  Do({"sync", "vault"});
  EXPECT_TRUE(Exited(Try({"sync", "recovered"}), 5, "Read-only"));
  const Json status = StatusOf("recovered");
  EXPECT_EQ(status.at("missing_units"), 0);
  EXPECT_EQ(status.at("safe_to_remove"), false);
  EXPECT_EQ(Do({"get", "recovered", "later"}), "remote");
}

TEST_F(ReadOnlyDiskTest, VaultWithoutWritePermissionIsRead) {
  Do({"put", "vault", "file"}, "content");
  const Outcome outcome = Shell(R"sh(
    rm -r vault/index; chmod -R a-w vault
    setpriv --bounding-set=-dac_override --inh-caps=-all "$CIPHERFS" get vault file
  )sh");
  EXPECT_TRUE(Succeeded(outcome));
  EXPECT_EQ(outcome.out, "content");
  EXPECT_FALSE(std::filesystem::exists(Scratch("vault/index")));
}

using JournalSyncMarkTest = DevicesFixture;

TEST_F(JournalSyncMarkTest, CheckReportsJournalLostAfterSigkill) {
  const pid_t daemon_pid = MountInBackground();
  ASSERT_TRUE(Succeeded(Shell("echo content >mount/file; sync mount/file")));
  ASSERT_TRUE(Eventually([&] { return Shell("test -s vault/journal.synced").code == 0; }));
  ASSERT_EQ(kill(daemon_pid, SIGKILL), 0);
  ASSERT_TRUE(Succeeded(Shell("fusermount3 -uz mount; rm -r vault/journal")));
  const Outcome checked = Try({"check", "vault"});
  EXPECT_TRUE(Exited(checked, 3));
  EXPECT_TRUE(checked.out.contains("is missing")) << checked.out;
}

using ThreadLimitTest = DevicesFixture;

TEST_F(ThreadLimitTest, CommandSucceedsOrReportsTheLimit) {
  if (geteuid() != 0) SKIP_OR_FAIL("only root can act as another user");
  // Root is exempt from RLIMIT_NPROC. The leak checker needs a thread of its own.
  EXPECT_TRUE(Succeeded(Shell(R"sh(
    uid=$((100000 + $$))
    head -c 20M /dev/urandom >file
    chown -R "$uid" .
    for limit in 1 2 3 4 5 6; do
      code=0
      ASAN_OPTIONS=detect_leaks=0 setpriv --reuid "$uid" --inh-caps=+dac_read_search --ambient-caps=+dac_read_search \
        prlimit --nproc="$limit" "$CIPHERFS" put vault "$limit" file 2>error || code=$?
      if ((code == 0)); then
        "$CIPHERFS" get vault "$limit" | cmp - file
        chown -R "$uid" vault
      else
        ((code == 1 && limit < 6))
        grep -q 'cannot start a thread' error
      fi
    done
    "$CIPHERFS" check vault --read-data
  )sh")));
}

TEST_F(ThreadLimitTest, MountKeepsServingWithoutNewThreads) {
  // With stacks of 1 GiB, a limit on the address space refuses threads but not ordinary
  // allocations.
  ASSERT_TRUE(Succeeded(Shell(R"(ulimit -S -s 1048576; "$CIPHERFS" mount vault mount)")));
  const std::string daemon_pid = std::to_string(AdoptDaemon());
  EXPECT_TRUE(Succeeded(Shell("pid=" + daemon_pid + R"sh(
    size_kib=$(awk '/VmSize/ {print $2}' "/proc/$pid/status")
    prlimit --pid "$pid" --as=$(((size_kib + 700000) * 1024)):
    head -c 20M /dev/urandom >large
    cp large mount/
    # Renaming a file with dirty pages makes a worker wait for further requests.
    for i in {1..8}; do
      (cd mount; for j in {1..5}; do exec 3>"new$i"; echo "$j" >&3; mv "new$i" "file$i"; done) &
      pids+=($!)
    done
    for writer in "${pids[@]}"; do wait "$writer"; done
    prlimit --pid "$pid" --as=unlimited:
  )sh")));
  Unmount();
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "large"}), ReadWholeFile(Scratch("large"))));
  EXPECT_EQ(Do({"get", "vault", "file8"}), "5\n");
}

}  // namespace
}  // namespace cipherfs
