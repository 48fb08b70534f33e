// What programs on a mount observe when another device, put or restore changes it.

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "tests/mounted/devices_fixture.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

// Reports inotify events as text, such as "CREATE name".
class InotifyRecorder {
 public:
  static constexpr uint32_t kNameEvents = IN_CREATE | IN_DELETE | IN_MOVE;

  InotifyRecorder(const std::string& path, uint32_t mask) {
    EXPECT_GE(inotify_add_watch(inotify_.get(), path.c_str(), mask), 0) << path;
  }

  Words TakeEvents() {
    const std::map<uint32_t, std::string> event_names = {
        {IN_CREATE, "CREATE"},          {IN_DELETE, "DELETE"},           {IN_MODIFY, "MODIFY"},
        {IN_ATTRIB, "ATTRIB"},          {IN_MOVED_FROM, "MOVED_FROM"},   {IN_MOVED_TO, "MOVED_TO"},
        {IN_MOVE_SELF, "MOVE_SELF"},    {IN_DELETE_SELF, "DELETE_SELF"}, {IN_IGNORED, "IGNORED"},
        {IN_CLOSE_WRITE, "CLOSE_WRITE"}};
    Words events;
    std::array<char, 4096> buffer{};
    for (ssize_t size = 0; (size = read(inotify_.get(), buffer.data(), buffer.size())) > 0;) {
      inotify_event event{};
      for (size_t offset = 0; std::cmp_less(offset, size); offset += sizeof(event) + event.len) {
        std::memcpy(&event, &buffer[offset], sizeof(event));
        events.push_back(event_names.at(event.mask & ~uint32_t{IN_ISDIR}));
        if (event.len > 0) events.back().append(" ").append(&buffer[offset + sizeof(event)]);
      }
    }
    return events;
  }

 private:
  const Descriptor inotify_{inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
};

// Scripts change $A, and the tests observe $B.
class RemoteChangesTest : public TwoMountsFixture {
 protected:
  testing::AssertionResult RunScript(const std::string& script) const {
    return Patiently(R"script(
      TOP=$PWD A=$PWD/vault.mount B=$PWD/second.mount
      sync_devices() { for device in vault second vault; do "$CIPHERFS" sync "$TOP/$device" >/dev/null; done; }
      # Not realpath or pwd, which fall back to walking "..".
      expect_cwd() { [[ $(readlink /proc/self/cwd) == "$1" ]] || { ls -l /proc/self/cwd >&2; false; }; }
    )script" + script);
  }
  void ChangeRemotely(const std::string& script) const {
    ASSERT_TRUE(RunScript("cd $A; " + script + "; sync_devices"));
  }
};

TEST_F(RemoteChangesTest, ReplacementChangesInodeNumberAndUnlinksOldInode) {
  EXPECT_TRUE(RunScript(R"script(
    expect_replaced() {
      exec 3<$B/log; flock 3
      old_number=$(stat -Lc %i /dev/fd/3)
      eval "$1"
      [[ $(stat -Lc '%i %h' /dev/fd/3) == "$old_number 0" ]]
      [[ $(stat -c %i $B/log) != "$old_number" && $(stat -c %h $B/log) == 1 ]]
      python3 -c 'import os, sys; assert all(e.inode() == e.stat().st_ino for e in os.scandir(sys.argv[1]))' $B
    }
    echo first >$A/log; sync_devices; "$CIPHERFS" snapshot create second before
    tail -F -s 0.02 $B/log >followed 2>/dev/null & trap "kill $!" EXIT
    soon grep -q first followed
    expect_replaced 'echo remote >>$A/log; sync_devices'; soon grep -q remote followed
    expect_replaced 'echo put | "$CIPHERFS" put second log'; soon grep -q put followed
    expect_replaced '"$CIPHERFS" restore second log --snapshot before'
    ends_with_first() { [[ $(tail -n1 followed) == first ]]; }; soon ends_with_first)script"));
}

TEST_F(RemoteChangesTest, ADirectoryWatchGetsAnEventForEachChangeAndNothingIsRecorded) {
  using testing::ElementsAre;
  using testing::IsSupersetOf;
  InotifyRecorder names(mount_point_, InotifyRecorder::kNameEvents);
  InotifyRecorder contents(mount_point_, IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB);
  ChangeRemotely("mkdir directory; echo 1 >file; ln -s file link");
  EXPECT_THAT(names.TakeEvents(), ElementsAre("CREATE directory", "CREATE file", "CREATE link"));
  contents.TakeEvents();

  ChangeRemotely("echo 2 >>file");
  EXPECT_THAT(contents.TakeEvents(), IsSupersetOf({"MODIFY file", "CLOSE_WRITE file"}));
  ChangeRemotely("chmod 600 file");
  EXPECT_THAT(contents.TakeEvents(), ElementsAre("ATTRIB file"));
  EXPECT_THAT(names.TakeEvents(), ElementsAre());

  ChangeRemotely("mv file old; echo 3 >file");
  EXPECT_THAT(names.TakeEvents(), ElementsAre("MOVED_FROM file", "MOVED_TO old", "CREATE file"));
  EXPECT_EQ(ReadWholeFile(InMount("old")) + ReadWholeFile(InMount("file")), "1\n2\n3\n");
  ChangeRemotely("rmdir directory; rm file link");
  EXPECT_THAT(names.TakeEvents(), ElementsAre("DELETE directory", "DELETE file", "DELETE link"));
  EXPECT_EQ(NamesIn(mount_point_), std::set<std::string>{"old"});

  // A segment that the observing device had written would be a second tip or a newer one.
  ASSERT_TRUE(RunScript("echo 4 >>$A/old; \"$CIPHERFS\" sync vault"));
  const Json frontier = StatusOf("vault").at("frontier");
  ChangeRemotely(":");
  EXPECT_EQ(StatusOf("second").at("frontier"), frontier);
}

TEST_F(RemoteChangesTest, WatchesOnChangedFilesAndDirectoriesGetTheirEvents) {
  using testing::ElementsAre;
  ChangeRemotely("mkdir -p tree/inner; touch replaced renamed tree/inner/removed");
  constexpr uint32_t kMask = IN_MODIFY | IN_MOVE_SELF | IN_DELETE_SELF | IN_DELETE;
  InotifyRecorder replaced(InMount("replaced"), kMask);
  InotifyRecorder renamed(InMount("renamed"), kMask);
  InotifyRecorder removed(InMount("tree/inner"), kMask);
  ChangeRemotely("echo text >replaced; mv renamed new-name; rm -r tree");
  EXPECT_THAT(replaced.TakeEvents(), ElementsAre("MODIFY", "DELETE_SELF", "IGNORED"));
  EXPECT_THAT(renamed.TakeEvents(), ElementsAre("MOVE_SELF"));
  EXPECT_THAT(removed.TakeEvents(), ElementsAre("DELETE removed", "DELETE_SELF", "IGNORED"));
}

TEST_F(RemoteChangesTest, ALargeBatchRaisesEveryEventIfThereIsAWatch) {
  InotifyRecorder names(mount_point_, IN_CREATE);
  ChangeRemotely("touch {1..200}");
  EXPECT_EQ(names.TakeEvents().size(), 200);
}

TEST_F(RemoteChangesTest, GetcwdFollowsRenamesAndMovesAlsoOnAReadOnlyMount) {
  const std::string script = R"script(
    mkdir -p $A/top/work $A/other; sync_devices; cd $B/top/work
    mv $A/top/work $A/top/renamed; sync_devices; expect_cwd $B/top/renamed
    mv $A/top $A/ancestor; sync_devices; expect_cwd $B/ancestor/renamed
    mkdir -p $A/new/deep; mv $A/ancestor $A/new/deep; mkdir $A/ancestor; sync_devices
    expect_cwd $B/new/deep/ancestor/renamed
    ls $B/other; mv $A/new $A/swap; mv $A/other $A/new; mv $A/swap $A/other; touch $A/new/marker
    sync_devices; expect_cwd $B/other/deep/ancestor/renamed
    [[ $(ls $B/new) == marker && ! -e $B/top ]]
    rm -r $A/*; sync_devices; expect_cwd "$B/other/deep/ancestor/renamed (deleted)"
    [[ -z $(ls $B) ]])script";
  EXPECT_TRUE(RunScript(script));
  Unmount();
  Mount({"--read-only"});
  EXPECT_TRUE(RunScript(script));
}

TEST_F(RemoteChangesTest, GetcwdSurvivesMerges) {
  // The remote directories are older, so theirs are the ids that the merged ones have.
  EXPECT_TRUE(RunScript(R"script(
    mkdir -p $A/moved/inner; touch $A/moved/inner/moved; sync_devices; ls -R $B >/dev/null
    mv store store.offline
    mkdir -p $A/made/inner $B/made/inner; touch $A/made/inner/a $B/made/inner/b
    cd $B/made/inner; mv $TOP/store.offline $TOP/store; sync_devices; ls -R $B >/dev/null
    expect_cwd $B/made/inner; [[ $(echo *) == 'a b' ]]

    mv $TOP/store $TOP/store.offline
    mv $A/moved $A/target; mkdir -p $B/target/inner; cd $B/target/inner; ls; [[ ! -e moved ]]
    mv $TOP/store.offline $TOP/store; sync_devices; ls -R $B >/dev/null
    expect_cwd $B/target/inner; [[ -e moved && $(echo *) == moved ]]

    mv $A/target $A/last; sync_devices; expect_cwd $B/last/inner)script"));
}

TEST_F(RemoteChangesTest, ARemoteRenameKeepsTheMtimeOfAnUnflushedLocalWrite) {
  EXPECT_TRUE(RunScript(R"script(
    touch -d 2001-01-01 $A/file; sync_devices
    python3 - $A $B <<'END'
import os, subprocess, sys
descriptor = os.open(sys.argv[2] + "/file", os.O_WRONLY)
os.rename(sys.argv[1] + "/file", sys.argv[1] + "/renamed")
os.write(descriptor, b"text")
for device in "vault", "second": subprocess.run([os.environ["CIPHERFS"], "sync", device], check=True)
END
    sync_devices; holds $A/renamed text; [[ $(date -r $A/renamed +%Y) != 2001 ]])script"));
}

TEST_F(RemoteChangesTest, EventsNeverTouchAFileSystemThatCoversTheMount) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can mount a tmpfs";
  EXPECT_TRUE(RunScript(R"script(
    mkdir $A/directory; touch $A/file $A/directory/file; sync_devices; ls $B/directory
    mount -t tmpfs none $B/directory; trap 'umount -l $B/directory' EXIT; touch $B/directory/file
    rm $A/directory/file; touch $A/directory/new; sync_devices
    [[ $(ls $B/directory) == file ]]
    umount $B/directory
    mount -t tmpfs none $B; trap 'umount -l $B' EXIT; touch $B/file
    rm $A/file; touch $A/new; sync_devices
    [[ $(ls $B) == file ]])script"));
}

}  // namespace
}  // namespace cipherfs
