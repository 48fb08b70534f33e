// Devices that sync directly, with no store.

#include <unistd.h>

#include <csignal>

#include "tests/mounted/devices_fixture.h"
#include "tests/support/fakes.h"
#include "tests/support/loopback.h"
#include "tests/support/skip.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;

// The first device listens, and the second has it as a peer.
class PeersTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"put", "vault", "large"}, large_);
    MountDevice("vault", {"--listen", address_});
    AddPeerDevice("second", "writer");
  }

  static std::string FreeAddress() {
    return "127.0.0.1:" + std::to_string(LoopbackSocket::Bind().port());
  }
  void AddPeerDevice(const std::string& device, const std::string& role,
                     const std::string& mode = "full") const {
    const std::string request = AskToJoinQuickly(device);
    Do({"config", device, "device_mode", mode});
    Do({"peer", "add", device, address_});
    EXPECT_TRUE(Exited(Try({"sync", device}), 5, "refuses this device"));
    Do({"member", "approve", "vault", request, "--yes", "--role", role});
    Do({"sync", device});
  }

  const std::string address_ = FreeAddress();
  const std::string large_ = SeededRandom(1).Bytes(20 * kMiB);
};

TEST_F(PeersTest, ChangesFlowBothWaysAndThroughTheListener) {
  EXPECT_EQ(BytesIn("second/packs"), BytesIn("vault/packs"));
  EXPECT_THAT(Each("address", {"peer", "list", "second"}), ElementsAre(address_));
  EXPECT_EQ(Do({"store", "list", "second"}), "");
  AddPeerDevice("reader", "reader");
  MountDevice("second");
  MountDevice("reader");
  EXPECT_TRUE(Patiently(R"(
    echo there >vault.mount/a; soon holds second.mount/a there
    echo back >second.mount/b; soon holds vault.mount/b back; soon holds reader.mount/b back
    cmp vault.mount/large second.mount/large
  )"));
  Do({"sync", "second"});
  EXPECT_EQ(StatusOf("second").at("safe_to_remove"), true);
}

TEST_F(PeersTest, APartialDeviceReadsRangesFromAFullPeerAndLeavesItsWritesThere) {
  AddPeerDevice("small", "writer", "partial");
  ASSERT_TRUE(Eventually([&] {
    Do({"sync", "small"});
    Do({"evict", "small", "large"});
    EXPECT_TRUE(SameBytes(Do({"get", "small", "large", "--range", "3M:4K"}),
                          large_.substr(3 * kMiB, 4096)));
    return BytesIn("small/cache") < 300'000;
  }));
  Do({"put", "small", "mine"}, "text");
  Do({"evict", "small", "mine"});
  EXPECT_FALSE(IsLocal("small", "mine"));
  EXPECT_EQ(Do({"get", "small", "mine"}), "text");
}

TEST_F(PeersTest, APartialPeerNeverCountsAsACopy) {
  Do({"config", "vault", "device_mode", "partial"});
  Do({"config", "second", "device_mode", "partial"});
  Do({"put", "second", "mine"}, "text");
  Do({"sync", "second"});
  EXPECT_THAT(Keys("vault"), ElementsAre("large", "mine"));
  EXPECT_EQ(StatusOf("second").at("safe_to_remove"), false);
  EXPECT_TRUE(Exited(Try({"evict", "second", ""}), 1, "no store or Full peer"));
  EXPECT_TRUE(IsLocal("second", "large"));
  EXPECT_TRUE(IsLocal("vault", "large"));
}

TEST_F(PeersTest, ADeviceIsNoCopyOfItself) {
  Do({"put", "vault", "mine"}, "text");
  Do({"peer", "add", "vault", address_});
  Do({"sync", "vault"});
  EXPECT_EQ(StatusOf("vault").at("safe_to_remove"), false);
}

TEST_F(PeersTest, ARevokedDeviceAndAnotherVaultAreTurnedAway) {
  Do({"member", "revoke", "vault", "second"});
  Do({"put", "second", "planted"}, "text");
  EXPECT_TRUE(Exited(Try({"sync", "second"}), 5, "refuses this device"));
  MakeVault(Scratch("stranger"));
  Do({"peer", "add", "stranger", address_});
  EXPECT_TRUE(Exited(Try({"sync", "stranger"}), 5, "not a member"));
  EXPECT_THAT(Keys("vault"), ElementsAre("large"));
}

TEST_F(PeersTest, APeerHealsADamagedPackAndAnswersACollection) {
  for (const std::string& pack : FilesIn("second/packs")) FlipAByte(pack);
  EXPECT_TRUE(Succeeded(Try({"check", "second", "--read-data", "--repair"})));
  EXPECT_TRUE(SameBytes(Do({"get", "second", "large"}), large_));
  Do({"purge", "vault", "large"});
  MountDevice("second");
  EXPECT_TRUE(
      Patiently("soon eval 'large=$(find {vault,second}/packs -size +1M) && [[ -z $large ]]'"));
}

TEST_F(PeersTest, NothingListensUnaskedAndBadAddressesAreNamed) {
  const auto has_tcp_socket = [&] {
    return Shell("ss -Hltnp | grep -q 'pid=" + std::to_string(daemon().pid()) + ",'").code == 0;
  };
  EXPECT_TRUE(has_tcp_socket() || geteuid() != 0);  // The daemon hides its descriptors from others.
  EXPECT_TRUE(
      Exited(Try({"mount", "second", "mount", "--listen", address_}), 1, "cannot listen on"));
  EXPECT_TRUE(Exited(Try({"mount", "second", "mount", "--listen", "7420"}), 2, "HOST:PORT"));
  EXPECT_TRUE(Exited(Try({"peer", "add", "second", "host:99999"}), 2, "HOST:PORT"));
  MountDevice("second");
  EXPECT_FALSE(has_tcp_socket());
}

// Two network namespaces joined by a slow link, which goes down in the middle of a transfer.
TEST_F(DevicesFixture, PeersInTwoNamespacesSurviveACutLink) {
  if (Shell("unshare --net true").code != 0)
    SKIP_OR_FAIL("it takes root to make network namespaces");
  const Process left({"unshare", "--net", "sleep", "300"});
  const Process right({"unshare", "--net", "sleep", "300"});
  const auto in = [](const Process& holder) {
    return "nsenter --net=/proc/" + std::to_string(holder.pid()) + "/ns/net";
  };
  const std::string names =
      "L='" + in(left) + "' R='" + in(right) + "' right=" + std::to_string(right.pid()) + "\n";
  Do({"put", "vault", "large"}, SeededRandom(1).Bytes(100 * kMiB));
  Do({"member", "approve", "vault", AskToJoinQuickly("second"), "--yes"});
  Do({"peer", "add", "second", "192.0.2.1:7420"});
  ASSERT_TRUE(Patiently(names + R"(
    for enter in "$L" "$R"; do soon eval 'inner=$($enter readlink /proc/self/ns/net) && [[ $inner != $(readlink /proc/self/ns/net) ]]'; done
    $L ip link add wire type veth peer name wire netns $right
    $L ip address add 192.0.2.1/30 dev wire; $R ip address add 192.0.2.2/30 dev wire
    $L ip link set wire up; $R ip link set wire up
  )"));
  const ProcessOptions options{.environment = {{"CIPHERFS_PASSWORD_FILE", Scratch("password")}}};
  Process listener({"nsenter", "--net=/proc/" + std::to_string(left.pid()) + "/ns/net", Program(),
                    "mount", vault_, mount_point_, "--foreground", "--listen", "192.0.2.1:7420"},
                   options);
  ASSERT_TRUE(listener.WaitForError("Mounted"));
  EXPECT_TRUE(Patiently(names + R"(
    "$CIPHERFS" config second bandwidth_limit 20MB/s >/dev/null
    $R "$CIPHERFS" sync second 2>error & syncing=$!
    soon eval '[[ -n $(find second/packs -name "[0-9a-f]*" -size +15M) ]]'
    $L ip link set wire down
    echo alive >mount/note; sync mount
    if wait $syncing; then false; fi; grep -q 'peer://192.0.2.1:7420' error
    "$CIPHERFS" check second --read-data
  )"));
  const uint64_t held = BytesIn("second/packs");
  EXPECT_LT(held, 100 * kMiB);
  EXPECT_TRUE(Patiently(names + R"(
    $L ip link set wire up; "$CIPHERFS" config second bandwidth_limit 0 >/dev/null
    soon eval '$R "$CIPHERFS" sync second --json >summary'
    "$CIPHERFS" get second large | cmp - mount/large; [[ $("$CIPHERFS" get second note) == alive ]]
  )"));
  EXPECT_LT(Json::parse(ReadWholeFile(Scratch("summary"))).at("fetched_bytes"),
            (101 * kMiB) - held);
  listener.Signal(SIGTERM);
  EXPECT_TRUE(Succeeded(listener.Wait()));
}

}  // namespace
}  // namespace cipherfs
