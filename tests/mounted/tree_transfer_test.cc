// put and get of directories.

#include "tests/mounted/vault_fixture.h"

namespace cipherfs {
namespace {

class TreeTransferTest : public EitherStateFixture {
 protected:
  // `describe DIRECTORY` prints every name, type, mode, time, link target and checksum.
  testing::AssertionResult Script(const std::string& script) const {
    return Succeeded(Shell(R"(
      describe() (cd "$1"; find . -printf '%p %M %T@ %l\n' | sort; find . -type f -exec cksum {} + | sort)
      mkdir -p in/{empty,deep/er,locked}; cd in
      for i in {1..300}; do echo $i >deep/$i; done
      head -c 17M /dev/urandom >deep/er/large; : >zero; echo odd >$'line\n\xff'; echo x >locked/run
      ln -s ../nowhere deep/link; mkfifo -m 600 pipe; chmod 751 locked/run; chmod 555 locked
      touch -d '1969-07-20 20:17:40.123456789' zero deep; cd ..
      trap 'chmod -R u+w in out 2>/dev/null || true' EXIT
    )" + script));
  }
};

TEST_P(TreeTransferTest, ATreeComesBackAsItWas) {
  EXPECT_TRUE(Script(R"(
    "$CIPHERFS" put "$VAULT" a/b in/; "$CIPHERFS" get "$VAULT" a/b out
    diff <(describe in) <(describe out) >&2
    if mountpoint -q "$MOUNT"; then diff <(describe in) <(describe "$MOUNT/a/b") >&2; fi
  )"));
}

TEST_P(TreeTransferTest, ASecondPutMergesAndKeepsHistory) {
  EXPECT_TRUE(Script(R"(
    "$CIPHERFS" put "$VAULT" t in
    echo new >in/deep/1; chmod 600 in/deep/1; ln -sfn other in/deep/link; rm in/deep/2
    "$CIPHERFS" put "$VAULT" t in; mkdir out; "$CIPHERFS" get "$VAULT" t out/
    [[ $(cat out/deep/{1,2} | xargs) == 'new 2' && $(stat -c %a out/deep/1) == 600 ]]
    [[ $(readlink out/deep/link) == other && $("$CIPHERFS" history "$VAULT" t/deep/1 | wc -l) == 2 ]]
  )"));
}

TEST_P(TreeTransferTest, NothingIsReplacedByMistake) {
  ASSERT_TRUE(Script(R"(echo mine | "$CIPHERFS" put "$VAULT" t/deep/er)"));
  EXPECT_TRUE(Exited(Cipherfs({"put", vault_, "t", "in"}), 1, "t/deep/er: the vault has another"));
  EXPECT_EQ(Cipherfs({"get", vault_, "t/deep/er"}).out, "mine\n");
  const auto before = Snapshot();
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "t", "in"}), 1, "is taken"));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "t", "in/zero"}), 1, "is taken"));
  EXPECT_EQ(Snapshot().size(), before.size());
}

TEST_P(TreeTransferTest, AFailedGetLeavesNothing) {
  EXPECT_TRUE(Script(R"(
    "$CIPHERFS" put "$VAULT" t in; mkdir to
    if (ulimit -f 1024; "$CIPHERFS" get "$VAULT" t to/out 2>error); then false; fi
    grep -q 'File too large' error; rmdir to
  )"));
}

INSTANTIATE_TEST_SUITE_P(, TreeTransferTest, testing::Bool(), EitherStateFixture::Name);

}  // namespace
}  // namespace cipherfs
