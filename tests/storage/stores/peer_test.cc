// Whom a peer lets in, and for how long.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "storage/stores/tls_stream.h"
#include "tests/storage/stores/loopback_peer.h"
#include "tests/storage/stores/store_checks.h"
#include "tests/support/loopback.h"
#include "tests/support/process.h"
#include "tests/support/scratch_directory.h"

namespace cipherfs {
namespace {

using std::chrono::milliseconds;
using testing::HasSubstr;

class PeerTest : public testing::Test {
 protected:
  Status TryWith(const StoreOptions& options) const {
    return Put(*OpenStore(peer_.url(), options), "key", "bytes");
  }
  std::unique_ptr<TlsStream> Connect(const TlsContext& context) const {
    const SocketWait wait{std::chrono::steady_clock::now() + kPatience};
    return TlsStream::Start(context, Socket::Connect(peer_.url().endpoint, wait).value(),
                            TlsStream::Side::kClient, wait)
        .value();
  }
  static bool IsHungUp(TlsStream& stream) {
    char byte = 0;
    return MessageOf(stream.Read({&byte, 1}, {.stall = kPatience})) == "the connection was lost";
  }

  const ScratchDirectory scratch_;
  LoopbackPeer peer_{
      scratch_ / "store",
      {.handshake = milliseconds(2000), .stall = milliseconds(1000), .handshakes = 4}};
};

TEST_F(PeerTest, EachEndAcceptsOnlyTheKeysThatItTrusts) {
  const SigningKey stranger(SystemRandom().NewKey());
  StoreOptions options = peer_.options();
  options.peer.key = &stranger;
  EXPECT_THAT(std::string(MessageOf(TryWith(options))), HasSubstr("refuses this device"));
  options = peer_.options();
  options.peer.trusts = [](const VerifyingKey&) { return false; };
  EXPECT_THAT(std::string(MessageOf(TryWith(options))), HasSubstr("not a member"));
  EXPECT_EQ(peer_.sessions, 0);
  EXPECT_OK(TryWith(peer_.options()));
}

TEST_F(PeerTest, AClientWithNoKeyOrAnOlderTlsGetsNoSession) {
  for (const char* version : {"-tls1_3", "-tls1_2"}) {
    Process client({"openssl", "s_client", "-connect", peer_.url().endpoint, version, "-ign_eof"});
    EXPECT_THAT(client.Finish().err, HasSubstr("alert"));
  }
  EXPECT_EQ(peer_.sessions, 0);
}

TEST_F(PeerTest, TrustEndsForAnOpenConnectionToo) {
  const auto store = OpenStore(peer_.url(), peer_.options());
  ASSERT_OK(Put(*store, "before", "bytes"));
  peer_.is_trusting = false;
  EXPECT_EQ(FailureOf(Put(*store, "after", "bytes")), Failure::kUnreachable);
  peer_.is_trusting = true;
  EXPECT_EQ(List(*store), (Listing{{"before", 5}}));
}

TEST_F(PeerTest, SilentStrangersAreDroppedAndKeepNobodyOut) {
  std::vector<LoopbackSocket> silent;
  silent.reserve(8);
  for (int i = 0; i < 8; ++i) silent.push_back(LoopbackSocket::Connect(peer_.port()));
  EXPECT_OK(TryWith(peer_.options()));
  std::string answer;
  for (const LoopbackSocket& socket : silent) EXPECT_FALSE(socket.Receive(answer));
}

TEST_F(PeerTest, ARequestThatIsTooLargeOrStallsEndsItsConnection) {
  const TlsContext context(peer_.options().peer);
  for (const uint32_t size : {UINT32_MAX, 1000U}) {
    const auto stream = Connect(context);
    ASSERT_OK(stream->Write(peer::Request{peer::Operation::kPut, "key", 0, size}.Encode(),
                            {.stall = kPatience}));
    EXPECT_TRUE(IsHungUp(*stream));
  }
  EXPECT_EQ(List(*OpenStore(peer_.url(), peer_.options())), Listing());
}

TEST_F(PeerTest, AConnectionThatWasClosedForIdlenessIsReplaced) {
  const auto store = OpenStore(peer_.url(), peer_.options());
  ASSERT_OK(Put(*store, "first", "bytes"));
  const TlsContext context(peer_.options().peer);
  ASSERT_TRUE(IsHungUp(*Connect(context)));  // By now the older one has gone too.
  EXPECT_OK(Put(*store, "second", "bytes"));
}

TEST(SocketTest, ConnectingSaysWhyThereIsNoSocket) {
  const LoopbackSocket refusing = LoopbackSocket::Bind();
  const std::string address = "127.0.0.1:" + std::to_string(refusing.port());
  const SocketWait wait{std::chrono::steady_clock::now() + std::chrono::minutes(1), {}};
  EXPECT_EQ(SystemErrorOf(Socket::Connect(address, wait).status()), ECONNREFUSED);

  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit none{.rlim_cur = 0, .rlim_max = usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const Status status = Socket::Connect(address, wait).status();
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_EQ(SystemErrorOf(status), EMFILE);
}

TEST(PeerAddressTest, TakesWhatPeopleTypeAndNothingElse) {
  for (const char* typed : {"Desk.local:7420", " desk.local:07420\n", "PEER://desk.local:7420/"}) {
    EXPECT_EQ(StoreUrl::FromPeerAddress(typed)->ToText(), "peer://desk.local:7420");
  }
  EXPECT_EQ(StoreUrl::FromText("peer://[::1]:1")->endpoint, "[::1]:1");
  for (const char* typed :
       {"", "desk", ":7420", "desk:", "desk:0", "desk:65536", "::1:7420", "[]:1", "a b:1"}) {
    EXPECT_EQ(FailureOf(StoreUrl::FromPeerAddress(typed).status()), Failure::kBadInput) << typed;
  }
}

}  // namespace
}  // namespace cipherfs
