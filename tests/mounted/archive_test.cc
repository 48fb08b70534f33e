// .cipherfs in a mount, as ordinary programs use it.

#include "tests/mounted/vault_fixture.h"

namespace cipherfs {
namespace {

class ArchiveTest : public MountedFixture {
 protected:
  // Starts in the mount. `fails` runs a command that must fail, with the given message.
  testing::AssertionResult Passes(const std::string& script) const {
    return Succeeded(Shell(R"sh(
      trap 'echo "line $LINENO: $BASH_COMMAND" >&2' ERR
      fails() { local said; said=$("${@:2}" 2>&1) && return 1; [[ $said == *"$1"* ]]; }
      prints_nothing() { local output; output=$("$@") && [[ -z $output ]]; }
      T=$PWD
      cd "$MOUNT"
    )sh" + script));
  }
};

TEST_F(ArchiveTest, ASnapshotComparesAndCopiesAsTheTreeDid) {
  EXPECT_TRUE(Passes(R"sh(
    mkdir -p tree/many
    for i in {1..700}; do echo $i >tree/many/$i; done
    head -c 3M /dev/urandom >tree/large
    ln -s large tree/link
    setfattr -n user.a -v b tree/large
    cp -a tree "$T/copy"
    prints_nothing ls .cipherfs/snapshots
    fails 'No such file' stat .cipherfs/snapshots/one
    "$CIPHERFS" snapshot create "$MOUNT" one
    test "$(ls .cipherfs/snapshots)" = one
    echo 9 >tree/many/1
    rm tree/large tree/many/2*
    mv tree/many tree/moved

    diff -r "$T/copy" .cipherfs/snapshots/one/tree
    prints_nothing rsync -anXi .cipherfs/snapshots/one/tree/ "$T/copy/"
    fails differ cmp tree/moved/1 .cipherfs/snapshots/one/tree/many/1
    fails 'Only in' diff -r tree .cipherfs/snapshots/one/tree
    cp -a .cipherfs/snapshots/one/tree back
    diff -r "$T/copy" back
    test "$(ls -A | xargs)" = 'back tree'

    "$CIPHERFS" snapshot delete "$MOUNT" one
    fails 'No such file' stat .cipherfs/snapshots/one
    prints_nothing ls .cipherfs/snapshots
  )sh"));
}

TEST_F(ArchiveTest, NothingInItCanBeChanged) {
  EXPECT_TRUE(Passes(R"sh(
    mkdir d
    echo text >d/f
    "$CIPHERFS" snapshot create "$MOUNT" s
    s=.cipherfs/snapshots/s
    for change in "touch $s/d/f" "touch $s/new" "rm $s/d/f" "mkdir $s/new" "chmod 600 $s/d/f" \
      "truncate -s 0 $s/d/f" "ln -s x $s/new" "ln d/f $s/new" "ln $s/d/f new" "mv d/f $s/new" \
      "mv $s/d/f new" "setfattr -n user.a -v b $s/d/f" "dd if=d/f of=$s/d/f conv=notrunc"; do
      fails Read-only $change
    done
    fails 'not permitted' rmdir .cipherfs
    fails 'not permitted' mv .cipherfs new
    fails 'not permitted' mv -T d .cipherfs
    test "$(cat d/f $s/d/f | xargs)" = 'text text'
    test "$(stat -c %a .cipherfs)" = 500
  )sh"));
}

TEST_F(ArchiveTest, ShowsTheTreeAtATime) {
  EXPECT_TRUE(Passes(R"sh(
    echo first >f
    sleep 0.1
    exact=$(date --iso-8601=ns)
    sleep 1
    echo second >f
    fails 'No such file' cat .cipherfs/at/10m/f
    sleep 2
    test "$(cat .cipherfs/at/1s/f)" = second
    test "$(cat ".cipherfs/at/$exact/f")" = first
    test "$(cat ".cipherfs/at/$(date -d '2 days' +%F)/f")" = second
    prints_nothing ls .cipherfs/at/2h/
    prints_nothing ls '.cipherfs/at/2020-01-02 10:30'
    fails 'Invalid argument' ls .cipherfs/at/10:30
    fails 'No such file' ls .cipherfs/at/.hidden

    "$CIPHERFS" retire "$MOUNT" --keep-last 1
    fails 'No such file' stat ".cipherfs/at/$exact/f"
  )sh"));
}

TEST_F(ArchiveTest, HasAFileForEachSaveOfRealPrograms) {
  EXPECT_TRUE(Passes(R"sh(
    mkdir d
    echo 1 >d/f.txt
    test "$(cat .cipherfs/history/d/f.txt/*)" = 1
    sed -i s/1/2/ d/f.txt
    vim -u NONE -i NONE -es -c 'set nocp writebackup backupskip= backupcopy=no' -c s/2/3/ -c wq d/f.txt
    vim -u NONE -i NONE -es -c 'set nocp writebackup backupskip= backupcopy=yes' -c s/3/4/ -c wq d/f.txt
    echo 5 >"$T/f.txt"
    rsync -I "$T/f.txt" d/
    test "$(cat .cipherfs/history/d/f.txt/*.txt | xargs)" = '1 2 3 4 5'
    newest=$("$CIPHERFS" history "$MOUNT" d/f.txt --limit 1 2>/dev/null | cut -c 1-32)
    test "$(cat .cipherfs/history/d/f.txt/$newest)" = 5
    rm -r d
    test "$(ls .cipherfs/history)" = d
    test "$(cat .cipherfs/history/d/f.txt/* | xargs)" = '1 2 3 4 5'

    for i in {1..500}; do echo $i >many; done
    test "$(cat .cipherfs/history/many/* | xargs)" = "$(echo {1..500})"
  )sh"));
}

TEST_F(ArchiveTest, RestoringAndPurgingShowAtOnce) {
  EXPECT_TRUE(Passes(R"sh(
    mkdir d
    echo secret >d/f
    echo other >d/g
    "$CIPHERFS" snapshot create "$MOUNT" s
    echo a much longer text >d/f
    rm d/g
    chmod 700 d
    ls -l d >/dev/null
    fails 'No such file' stat d/g
    (cd d && "$CIPHERFS" restore "$MOUNT" d --snapshot s && /bin/pwd && test "$(cat f g | xargs)" = 'secret other')
    test "$(ls d | xargs)" = 'f g'
    test "$(stat -c %a d)" = "$(stat -c %a .cipherfs/snapshots/s/d)"

    diff -r d .cipherfs/snapshots/s/d
    "$CIPHERFS" purge "$MOUNT" d/f
    for place in d .cipherfs/snapshots/s/d .cipherfs/history/d; do test "$(ls $place)" = g; done
    fails 'No such file' cat .cipherfs/snapshots/s/d/f
  )sh"));
}

TEST_F(ArchiveTest, CopiesRewritesAndPatchesStoreAlmostNothing) {
  EXPECT_TRUE(Passes(R"sh(
    stored() { sync "$MOUNT"; "$CIPHERFS" status "$MOUNT" --json | grep -oP '"stored_bytes":\K\d+'; }
    grows_under() { local before after; before=$(stored); "${@:2}"; after=$(stored); ((after - before < $1)); }
    head -c 200M /dev/urandom >"$T/large"
    dd if="$T/large" of=large bs=64K status=none
    grows_under 1000000 dd if="$T/large" of=large bs=1M status=none
    grows_under 1000000 rsync -I "$T/large" large
    grows_under 1000000 cp large copy
    "$CIPHERFS" snapshot create "$MOUNT" s
    grows_under 1000000 cp .cipherfs/snapshots/s/large another
    grows_under 200000 dd if=/dev/urandom of=copy bs=4K count=1 seek=9999 conv=notrunc status=none
    cmp "$T/large" another
  )sh"));
}

TEST_F(ArchiveTest, CollectingBesideBusyProgramsLosesNothing) {
  EXPECT_TRUE(Passes(R"sh(
    head -c 20M /dev/urandom >"$T/large"
    work() {
      for i in {1..12}; do
        cp "$T/large" a && cp a b && rm a && cmp b "$T/large" && rm b
        sqlite3 db "create table if not exists t(x); insert into t values (randomblob(50000))"
      done
    }
    work &
    worker=$!
    while kill -0 $worker 2>/dev/null; do
      "$CIPHERFS" retire "$MOUNT" --keep-last 1 --deleted
      "$CIPHERFS" gc "$MOUNT"
    done
    wait $worker
  )sh"));
  Remount();
  EXPECT_TRUE(Passes(R"sh(
    test "$(sqlite3 db 'pragma integrity_check; select count(*) from t' | xargs)" = 'ok 12'
    "$CIPHERFS" check "$MOUNT" --read-data
  )sh"));
}

}  // namespace
}  // namespace cipherfs
