// Undelete after real programs, and retention across devices with wrong clocks.

#include <chrono>
#include <string>

#include "tests/mounted/devices_fixture.h"
#include "tests/support/fakes.h"
#include "tests/support/status_checks.h"
#include "vault/engine.h"
#include "vault/history/history.h"
#include "vault/maintenance/retire.h"
#include "vault/sync/sync.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

using UndeleteCommandTest = MountedFixture;

TEST_F(UndeleteCommandTest, RestoresARepositoryExactlyAndNamesTheRest) {
  EXPECT_TRUE(Succeeded(Shell(R"sh(
    git() { command git -C "$MOUNT/repo" -c user.name=t -c user.email=t@example.invalid "$@"; }
    mkdir "$MOUNT/repo"
    git init -qb main
    touch "$MOUNT"/repo/{kept,removed}
    git add . && git commit -qm first && git gc -q
    cp -a "$MOUNT/repo" "$VAULT.expected"
    rm "$VAULT.expected/removed" "$MOUNT/repo/removed"
    rm -rf "$MOUNT/repo"
    "$CIPHERFS" restore "$VAULT" repo >"$VAULT.text"
    "$CIPHERFS" restore "$VAULT" repo --json >"$VAULT.json"
    diff -r "$VAULT.expected" "$MOUNT/repo"
    grep -qx '  repo/removed' "$VAULT.text"
    grep -q '"deleted_earlier_keys":.*"repo/removed"' "$VAULT.json"
    "$CIPHERFS" restore "$VAULT" repo --all
    test -e "$MOUNT/repo/removed"
    git commit -q --allow-empty -m second
  )sh")));
}

TEST_F(UndeleteCommandTest, OmitsWhatTheSameProcessDeletedEarlierDespiteCachedListings) {
  EXPECT_TRUE(Succeeded(Shell(R"sh(
    cd "$MOUNT"
    for scenario in ancestor relisted elsewhere; do
      mkdir -p $scenario/sub $scenario.other
      touch $scenario/{a,z} $scenario/sub/{earlier,kept} $scenario.other/f
      timeout 60 python3 - $scenario <<'END'
import os, shutil, subprocess, sys
tree = sys.argv[1]
def fill_cache():
    subprocess.run(["ls", "-R", tree], stdout=subprocess.DEVNULL, check=True)
fill_cache()
os.unlink(tree + "/sub/earlier")
if tree == "relisted":
    fill_cache()
if tree == "elsewhere":
    os.unlink(tree + ".other/f")
shutil.rmtree(tree)
END
      "$CIPHERFS" restore "$VAULT" $scenario
      diff <(printf '%s\n' a sub/kept z) <(find $scenario -type f -printf '%P\n' | sort)
    done
  )sh")));
}

TEST_F(UndeleteCommandTest, RestoresTheWholeTreeWhateverTheOrderOfListingsAndRemovals) {
  EXPECT_TRUE(Succeeded(Shell(R"sh(
    cd "$MOUNT"
    for order in relist_empty batch_1 batch_8 rmdir_first list_first refresh_parent; do
      mkdir -p $order/{one,two}/{x,y}
      touch $order/{a,b,c,d,e,f,g,h,z} $order/{one,two}/{f,g,z}
      expected=$(find $order | sort)
      timeout 60 python3 - $order <<'END'
import os, sys
order = sys.argv[1]
def remove_name(path):
    (os.rmdir if os.path.isdir(path) else os.unlink)(path)
def remove_tree(path):
    if order == "rmdir_first":  # Go, GIO and Node.js's fs.rm
        try:
            return remove_name(path)
        except OSError:
            pass
    batch_size = int(order[6:]) if order.startswith("batch_") else None
    while os.path.isdir(path) and (names := os.listdir(path)[:batch_size]):
        for name in names:
            remove_tree(os.path.join(path, name))
        if order not in ("relist_empty", "batch_1", "batch_8"):
            break
    remove_name(path)
    if order == "refresh_parent":  # A file manager that shows the tree's parent
        os.listdir(".")
if order == "list_first":  # Java's Files.walk, and KIO
    paths = [os.path.join(parent, name) for parent, directories, files in os.walk(order)
             for name in directories + files]
    for path in sorted(paths, reverse=True) + [order]:
        remove_name(path)
else:
    remove_tree(order)
END
      test ! -e $order
      "$CIPHERFS" restore "$VAULT" $order
      diff <(echo "$expected") <(find $order | sort)
    done
  )sh")));
}

TEST_F(UndeleteCommandTest, RestoresCommittedRowsAndKeepsNoSpentLogs) {
  EXPECT_TRUE(Succeeded(Shell(R"sh(
    mkdir "$MOUNT/app"
    sql() { sqlite3 -bail "$MOUNT/app/data.db" "$@"; }
    sql 'create table t(x)'
    for mode in delete wal; do
      for _ in 1 2 3; do sql "pragma journal_mode=$mode" 'insert into t values(1)'; done
    done
    "$CIPHERFS" ls "$VAULT" --deleted >"$VAULT.deleted"
    diff /dev/null "$VAULT.deleted"
    sql '.dbconfig no_ckpt_on_close on' 'insert into t values(1)'
    test -s "$MOUNT/app/data.db-wal"
    rm -r "$MOUNT/app"
    "$CIPHERFS" restore "$VAULT" app
    test "$(sql 'select count(*) from t')" = 7
  )sh")));
}

class RemoteHistoryTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store/"});
  }
};

TEST_F(RemoteHistoryTest, AdminThatOnlyReceivesAppliesThePolicy) {
  Do({"retire", "vault", "--keep-last", "1", "--save"});
  AddDevice("second");
  for (const char* text : {"1", "2"}) Do({"put", "vault", "first-pass"}, text);
  FakeClock clock;
  const auto vault =
      Vault::Open(UnlockedVault::Unlock(Scratch("vault"), Password::Parse(kPassword).value(),
                                        {.clock = &clock})
                      .value(),
                  {.use_threads = false, .applies_retention = true})
          .value();
  const auto sync_and_maintain = [&] {
    ASSERT_OK(SyncVault(*vault, {}));
    for (int pass = 0; pass < 3; ++pass) {
      clock.AdvanceSeconds(3600);
      ASSERT_OK(vault->Maintain());
    }
  };
  sync_and_maintain();
  for (const char* text : {"1", "2", "3"}) Do({"put", "second", "f"}, text);
  Do({"sync", "second"});
  sync_and_maintain();
  EXPECT_EQ(ListHistory(*vault, "f", 10).value().entries.size(), 1);
}

TEST_F(RemoteHistoryTest, SaveFromAClockThatIsBehindCountsFromItsArrival) {
  Do({"put", "vault", "f"}, "good");
  AddDevice("second");
  FakeClock admin_clock;
  FakeClock writer_clock;
  const int64_t offset_seconds = SystemClock().Now().seconds - admin_clock.Now().seconds + 1;
  admin_clock.SetWallOffsetSeconds(offset_seconds);
  writer_clock.SetWallOffsetSeconds(offset_seconds - (365 * 86'400));
  const auto open_vault = [&](const std::string& device, FakeClock& clock) {
    return Vault::Open(UnlockedVault::Unlock(Scratch(device), Password::Parse(kPassword).value(),
                                             {.clock = &clock})
                           .value(),
                       {.use_threads = false})
        .value();
  };
  const auto admin = open_vault("vault", admin_clock);
  const auto writer = open_vault("second", writer_clock);
  ASSERT_OK(Retire(*admin, {.keep_last = 1}));
  admin_clock.AdvanceSeconds(100 * 86'400);
  const Moment before{.time = admin_clock.Now()};
  admin_clock.AdvanceSeconds(1);
  ASSERT_OK(writer->Unlink({kRootNode, "f"}));
  ASSERT_OK(SyncVault(*writer, {}));
  ASSERT_OK(SyncVault(*admin, {}));

  const Retention retention{.keep_within = std::chrono::days(30), .deleted = true};
  EXPECT_EQ(Retire(*admin, retention).value().versions, 0);
  EXPECT_TRUE(admin->Lookup(kRootNode, "f", before).value().has_value());
  EXPECT_TRUE(admin->engine().ledger().catalog().GetClockWarning().has_value());
  admin_clock.AdvanceSeconds(31 * 86'400);
  EXPECT_EQ(Retire(*admin, retention).value().versions, 1);
}

}  // namespace
}  // namespace cipherfs
