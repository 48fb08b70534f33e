// SQLite and git on two mounted devices, at $A and $B, that change the same files.

#include "tests/mounted/devices_fixture.h"

namespace cipherfs {
namespace {

class ApplicationMergeTest : public TwoMountsFixture {
 protected:
  testing::AssertionResult RunScript(const std::string& script) const {
    return Succeeded(Shell(R"sh(
      trap 'echo "failed: $BASH_COMMAND" >&2; ls -l $A/ >&2' ERR; set -E
      A=$PWD/vault.mount B=$PWD/second.mount
      sync_devices() { for device in vault second vault; do "$CIPHERFS" sync $device >/dev/null; done; }
      disconnect() { sync_devices; mv store away; }
      reconnect() { mv away store; sync_devices; }

      # A connection that stays open, and that runs each statement before run_sql returns.
      connect() { coproc SQLITE { exec sqlite3 -bail "$1"; }; }
      run_sql() { echo "$1; select 'done';" >&"${SQLITE[1]}"; until read -r line <&"${SQLITE[0]}" || return; [[ $line == done ]]; do :; done; }
      kill_connection() { kill -9 "$SQLITE_PID"; wait || true; }
      insert() { echo "insert into t select '$1', randomblob(200) from generate_series(1, $2)"; }
      readonly SCHEMA='create table t(source, data); create index i on t(data)'
      # One line for each version of x.db in the directory, after an integrity check.
      list_rows() {
        for database in "$1"/x*.db; do
          [[ $(sqlite3 "$database" 'pragma integrity_check') == ok ]] || echo corrupt
          sqlite3 "$database" 'select source, count(*) from t group by 1' | xargs
        done | sort | paste -sd,
      }

      export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=test
      commit() { git -C "$1" commit -q --allow-empty -m "$2"; }
      create_repository() { git init -q --template= -b main $A/r; commit $A/r base; }
      # Requires that git works without complaint, and that refs lead to commits with these subjects.
      expect_commits() {
        git -C "$1" fsck --no-progress --no-dangling 2>errors
        git -C "$1" gc -q --prune=now 2>>errors
        git -C "$1" fsck --no-progress --no-dangling 2>>errors
        git -C "$1" log --all --format=%s >subjects 2>>errors
        # Two repacks leave two bitmaps until the next one.
        sed -i '/ignoring extra bitmap file/d' errors
        cat errors subjects >&2; test ! -s errors
        for subject in "${@:2}"; do grep -q "$subject\$" subjects; done
      }
    )sh" + script));
  }
};

TEST_F(ApplicationMergeTest, AnIdleSqliteConnectionWritesAfterAnotherDevice) {
  EXPECT_TRUE(RunScript(R"sh(
    connect $A/x.db
    run_sql "pragma journal_mode=wal; $SCHEMA; $(insert base 300); pragma wal_checkpoint(truncate)"
    sync_devices; sqlite3 $B/x.db "$(insert b 300)"; sync_devices
    run_sql "$(insert a 5)"; sync_devices
    [[ $(list_rows $B) == 'a|5 base|300,b|300 base|300' ]]
  )sh"));
}

TEST_F(ApplicationMergeTest, ALosingWalKeepsItsRows) {
  EXPECT_TRUE(RunScript(R"sh(
    sqlite3 $A/x.db "pragma journal_mode=wal; $SCHEMA; $(insert base 300)"
    disconnect
    connect $A/x.db; run_sql "$(insert a 5)"; kill_connection
    sqlite3 $B/x.db "$(insert b 300)"
    reconnect
    test ! -e $A/x.db-wal -a ! -e $A/x.db-shm -a ! -e $B/x.db-wal
    [[ $(list_rows $A) == 'a|5 base|300,b|300 base|300' ]]
  )sh"));
}

TEST_F(ApplicationMergeTest, AHotJournalRollsBackOnlyItsOwnDatabase) {
  EXPECT_TRUE(RunScript(R"sh(
    sqlite3 $A/x.db "$SCHEMA; $(insert base 300)"
    disconnect
    connect $A/x.db
    run_sql "$(insert a 5); pragma cache_size=5; begin; update t set data = randomblob(300), source = 'uncommitted'"
    kill_connection; test -s $A/x.db-journal
    sqlite3 $B/x.db "$(insert b 300)"
    reconnect
    [[ $(list_rows $B) == 'a|5 base|300,b|300 base|300' ]]
  )sh"));
}

TEST_F(ApplicationMergeTest, AWalFollowsItsRenamedDatabase) {
  EXPECT_TRUE(RunScript(R"sh(
    sqlite3 $A/x.db "pragma journal_mode=wal; $SCHEMA; $(insert base 300)"
    disconnect
    connect $A/x.db; run_sql "$(insert a 5)"; kill_connection
    mv $B/x.db $B/x-old.db; sqlite3 $B/x.db "$SCHEMA; $(insert b 300)"
    reconnect
    [[ $(list_rows $B) == 'a|5 base|300,b|300' ]]
  )sh"));
}

TEST_F(ApplicationMergeTest, SubmodulesAndLinkedWorkTreesKeepTheirCommits) {
  EXPECT_TRUE(RunScript(R"sh(
    create_repository; git clone -q --template= $A/r $A/library
    git -C $A/r -c protocol.file.allow=always submodule -q add $A/library lib
    commit $A/r submodule; git -C $A/r worktree add -q --detach $A/linked
    # Without the absolute path of one mount, as the devices have different mount points.
    echo 'gitdir: ../r/.git/worktrees/linked' >$A/linked/.git
    disconnect
    for side in a b; do
      [[ $side == a ]] && root=$A || root=$B
      commit $root/r/lib "branch $side"
      git -C $root/r/lib checkout -q --detach main~; commit $root/r/lib "detached $side"
      commit $root/linked "linked $side"
    done
    git -C $A/r/lib pack-refs --all
    reconnect
    expect_commits $B/r/lib {branch,detached}\ {a,b}
    expect_commits $A/r 'linked a' 'linked b'
    git -C $B/linked status >/dev/null
  )sh"));
}

TEST_F(ApplicationMergeTest, LooseGitRefsAndStashesStayReachable) {
  EXPECT_TRUE(RunScript(R"sh(
    create_repository; echo >$A/r/f; git -C $A/r add f; commit $A/r file
    disconnect
    for side in a b; do
      [[ $side == a ]] && r=$A/r || r=$B/r
      for n in 1 2; do echo $side$n >$r/f; git -C $r stash -q -m "stash $side$n"; done
      commit $r "main $side"
      git -C $r checkout -q --detach main~; commit $r "tag $side"; git -C $r tag -a -m tag v1.0
      git -C $r checkout -q --detach main~; commit $r "nested $side"
      git -C $r branch "topic$([[ $side == a ]] || echo /one)"
      git -C $r checkout -q --detach main~; commit $r "detached $side"
    done
    reconnect
    expect_commits $A/r {main,tag,nested,detached}\ {a,b} 'stash a1' 'stash a2' 'stash b2'
  )sh"));
}

TEST_F(ApplicationMergeTest, PackedGitRefsStayReachable) {
  EXPECT_TRUE(RunScript(R"sh(
    create_repository; git clone -q --bare --template= $A/r $A/bare
    disconnect
    commit $A/r 'main a'; git -C $A/r push -q $A/bare main main:only-a; git -C $A/bare gc -q
    commit $B/r 'main b'; git -C $B/r push -q $B/bare main; git -C $B/bare gc -q
    git -C $A/r gc -q
    reconnect
    expect_commits $B/r 'main a' 'main b'
    expect_commits $B/bare 'main a' 'main b'
    git -C $B/bare rev-parse --verify -q only-a
  )sh"));
}

TEST_F(ApplicationMergeTest, APackedRefBehindAnotherDevicesLooseRefStaysReachable) {
  EXPECT_TRUE(RunScript(R"sh(
    create_repository; git clone -q --bare --template= $A/r $A/bare
    disconnect
    commit $A/r 'main a'; git -C $A/r push -q $A/bare main; git -C $A/bare gc -q
    commit $B/r 'main b'; git -C $B/r push -q $B/bare main
    reconnect
    expect_commits $A/bare 'main a' 'main b'
  )sh"));
}

}  // namespace
}  // namespace cipherfs
