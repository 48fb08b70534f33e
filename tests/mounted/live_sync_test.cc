// Two mounted devices, at $A and $B, that sync in the background through a directory.

#include "tests/mounted/devices_fixture.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::MatchesRegex;

class LiveSyncTest : public TwoMountsFixture {
 protected:
  testing::AssertionResult Script(const std::string& script) const {
    return Patiently(R"(
      A=$PWD/vault.mount B=$PWD/second.mount
      saved() { [[ $("$CIPHERFS" history vault "$1" --json | grep -o '"is_head"' | wc -l) == "$2" ]]; }
      settle() { for device in vault second vault; do "$CIPHERFS" sync $device >/dev/null; done; }
    )" + script);
  }
  // Runs `before`, syncs, runs `apart` with the store away, and syncs. The trees must then be
  // equal.
  testing::AssertionResult Merge(const std::string& before, const std::string& apart) const {
    return Script(before + "; settle; mv store away; " + apart +
                  "; mv away store; settle; diff -r $A $B >&2");
  }
  Words Conflicts() const { return Each("key", {"conflicts", "vault"}); }
};

TEST_F(LiveSyncTest, ChangesReplaceWhatTheKernelHasCached) {
  EXPECT_TRUE(Script(R"(
    test ! -e $B/f; ls $B
    echo one >$A/f;      soon holds $B/f one
    echo two >$A/f;      soon holds $B/f two
    echo longer >$B/f;   soon holds $A/f longer
    chmod 600 $A/f;      soon eval '[[ $(stat -c %a $B/f) == 600 ]]'
    mkdir $A/d; mv $A/f $A/d/g
    soon holds $B/d/g longer; soon test ! -e $B/f; [[ $(ls $B) == d ]]
    rm -r $B/d;          soon test ! -e $A/d
  )"));
}

TEST_F(LiveSyncTest, AnOpenFileKeepsItsVersionAndItsWritesBecomeAConflict) {
  EXPECT_TRUE(Script(R"(
    echo old >$A/f; settle
    exec 3<$B/f 4>>$B/f
    echo 'new and longer' >$A/f; settle
    [[ $(cat <&3) == old ]]
    echo more >&4; exec 3<&- 4>&-; settle
    [[ $(cat $A/f* | sort | xargs) == 'more new and longer old' ]]
  )"));
  EXPECT_EQ(Conflicts().size(), 1);
}

TEST_F(LiveSyncTest, BothWriteAndListAtOnce) {
  EXPECT_TRUE(Script(R"(
    mkdir $A/d; settle
    work() { for i in {1..150}; do echo $i >$1/d/$2$i; mv $1/d/$2$i $1/d/$2-$i; ls $1/d >/dev/null; done; }
    work $A a & first=$!
    work $B b & second=$!
    for _ in 1 2 3; do settle; done
    wait $first; wait $second; settle
    diff -r $A $B >&2; [[ $(ls $A/d | wc -l) == 300 ]]
  )"));
}

TEST_F(LiveSyncTest, TwoEditsAreBothKeptUntilTheCopyIsRemovedOrRenamed) {
  // A version is cut just after the close.
  ASSERT_TRUE(
      Merge("echo 0 | tee $A/{x,y,z}.txt",
            "echo early | tee $A/{x,y,z}.txt; for f in {x,y,z}.txt; do soon saved $f 2; done; "
            "echo late | tee $B/{x,y,z}.txt"));
  EXPECT_THAT(Conflicts().at(0), MatchesRegex(R"(x \(conflict device [0-9-]+ [0-9a-f]{6}\)\.txt)"));
  EXPECT_THAT(Each("conflicts_with", {"conflicts", "second"}),
              ElementsAre("x.txt", "y.txt", "z.txt"));
  EXPECT_EQ(Query({"status", "vault"}).at("conflicts"), 3);

  EXPECT_TRUE(Script(R"(
    rm $A/x\ *; mv $B/y\ * $B/y.txt; mv $A/z\ * $A/kept; settle
    diff -r $A $B >&2; cd $A
    [[ $(grep '' * | xargs) == 'kept:early x.txt:late y.txt:early z.txt:late' ]]
  )"));
  EXPECT_THAT(Conflicts(), IsEmpty());
}

TEST_F(LiveSyncTest, AWriteToACopyOutlivesItsRemovalElsewhere) {
  ASSERT_TRUE(Merge("echo 0 >$A/f", "echo early >$A/f; soon saved f 2; echo late >$B/f"));
  EXPECT_TRUE(Script(R"(
    copy=$(echo $A/f?*); exec 3>>"$copy"
    rm $B/f?*; settle
    echo more >&3; exec 3>&-; settle
    diff <(printf 'early\nmore\n') $B/f?* >&2
  )"));
}

TEST_F(LiveSyncTest, DirectoriesMergeAndOutrankFiles) {
  ASSERT_TRUE(Merge("true", R"(
    mkdir $A/d $B/d $A/e; echo a >$A/d/a; echo b >$B/d/b; echo 1 >$A/d/same; echo 2 >$B/d/same
    echo file >$B/e)"));
  EXPECT_THAT(Keys("second"),
              ElementsAre("d", "d/a", "d/b", "d/same", testing::StartsWith("d/same (conflict"), "e",
                          testing::StartsWith("e (conflict second")));
  EXPECT_THAT(Each("conflicts_with", {"conflicts", "vault"}), ElementsAre("d/same", "e"));
}

TEST_F(LiveSyncTest, AnEditOutlivesADeleteAndFollowsARename) {
  ASSERT_TRUE(Merge("mkdir $A/d; touch $A/d/edited $A/d/other $A/moved",
                    "echo 1 >$A/d/edited; echo 2 >$A/moved; rm -r $B/d; mv $B/moved $B/new"));
  EXPECT_TRUE(Script("cd $B; [[ $(grep -r '' | sort | xargs) == 'd/edited:1 new:2' ]]"));
  EXPECT_THAT(Keys("vault"), ElementsAre("d", "d/edited", "new"));
}

TEST_F(LiveSyncTest, TheLaterOfTwoRenamesDeletesOrModesWinsButMakesNoCycle) {
  ASSERT_TRUE(Merge("mkdir $A/p $A/q; touch $A/deleted $A/renamed $A/twice $A/mode", R"(
    mv $A/deleted $A/x; rm $A/renamed; mv $A/twice $A/early; chmod 600 $A/mode; mv $A/p $A/q
    rm $B/deleted; mv $B/renamed $B/y; mv $B/twice $B/late; chmod 640 $B/mode; mv $B/q $B/p)"));
  EXPECT_THAT(Keys("vault"), ElementsAre("late", "mode", "q", "q/p", "y"));
  EXPECT_TRUE(Script("[[ $(stat -c %a $A/mode) == 640 ]]"));
}

TEST_F(LiveSyncTest, UnmountWithSyncPublishesTheLastWrite) {
  WriteWholeFile(InMount("last"), "words");
  Do({"unmount", mount_point_, "--sync"});
  EXPECT_EQ(Query({"status", "second"}).at("safe_to_remove"), true);
  EXPECT_TRUE(Script("soon holds $A/last words"));
}

TEST_F(LiveSyncTest, AReaderAndAReadOnlyMountFollowButCannotWrite) {
  Unmount();
  AddDevice("reader", "reader");
  MountDevice("reader");
  MountDevice("second", {"--read-only"});
  EXPECT_TRUE(Script(R"(
    echo text >$A/f
    for at in reader.mount $B; do
      soon holds $at/f text
      [[ $(touch $at/new 2>&1) == *Read-only* ]]
    done
  )"));
  EXPECT_FALSE(fs::exists(Scratch("vault.mount/new")));
}

}  // namespace
}  // namespace cipherfs
