#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "tests/support/failure_checks.h"
#include "tests/support/fakes.h"
#include "tests/support/process.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/skip.h"
#include "tests/support/status_checks.h"
#include "tools/control/address.h"
#include "tools/control/client.h"
#include "tools/control/server.h"

namespace cipherfs {
namespace {

using namespace std::string_literals;

TEST(FrameTest, AHeaderIsAKindAndALimitedLength) {
  ASSERT_OK_AND_ASSIGN(auto bytes, EncodeFrameHeader({FrameKind::kData, kMiB}));
  EXPECT_EQ(View(bytes), "\x04\x00\x10\x00\x00"s);
  ASSERT_OK_AND_ASSIGN(const FrameHeader header, ParseFrameHeader(View(bytes)));
  EXPECT_EQ(header.kind, FrameKind::kData);
  EXPECT_EQ(header.length, kMiB);

  EXPECT_TRUE(FailsWith(EncodeFrameHeader({FrameKind::kRequest, kMiB + 1}), Failure::kOther,
                        "a message of"));
  for (const std::string& bad :
       {""s, "\x04\x00\x00\x00"s, "\x00\x00\x00\x00\x00"s, "\x08\x00\x00\x00\x00"s,
        "\x02\x00\x10\x00\x01"s, "\x05\x00\x00\x00\x01"s, "\x06\xff\xff\xff\xff"s}) {
    EXPECT_TRUE(FailsWith(ParseFrameHeader(bad), Failure::kOther, "control socket")) << ToHex(bad);
  }
}

TEST(FrameTest, AReplyCarriesAnyStatusWhole) {
  for (const Status& status : {Ok(), Damage("a\xff"), Annotate(PosixError(ENOENT, "key"), "get"),
                               SystemError(ENOSPC, "write")}) {
    EXPECT_EQ(ParseReply(EncodeReply(status)).status(), status);
  }
  const std::string reply = EncodeReply(Damage("message"));
  for (size_t size = 0; size < reply.size(); ++size) {
    EXPECT_EQ(ParseReply(reply.substr(0, size)).status(), MalformedFrame());
  }
}

TEST(ChannelTest, TellsOfAFramesEndBeforeThePeerHasIt) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  Channel sender{Descriptor(ends[0])};
  Channel receiver{Descriptor(ends[1])};
  int arrived = 0;
  ASSERT_OK(sender.Send(FrameKind::kReply, "abc",
                        [&] { EXPECT_EQ(ioctl(ends[1], FIONREAD, &arrived), 0); }));
  EXPECT_EQ(static_cast<size_t>(arrived), kFrameHeaderBytes + 2);
  EXPECT_EQ(receiver.Receive(FrameKind::kReply).value(), "abc");
}

// Put stores its input, unless the key is "refuse"; Get returns it. The key "complain" is refused
// unread, in more words than a socket holds.
class OneFileService final : public Service {
 public:
  StatusOr<rpc::Response> Call(const rpc::Request& request, const Streams& streams) override {
    ++started;
    Status status =
        request.has_put() ? Put(request.put().key(), streams.input) : streams.output(content());
    ++finished;
    if (!status.ok()) return status;
    return rpc::Response();
  }
  std::string content() {
    const MutexLock lock(mutex_);
    return content_;
  }

  std::atomic<int> started = 0;
  std::atomic<int> finished = 0;

 private:
  Status Put(const std::string& key, const ByteSource& input) {
    if (key == "complain") return Damage(std::string(8 * kMiB, 'x'));
    std::string bytes;
    std::string chunk(100'000, '\0');
    while (true) {
      CFS_ASSIGN_OR_RETURN(const size_t count, input(chunk));
      if (key == "refuse") return PosixError(ENOSPC, key);
      if (count == 0) break;
      bytes.append(chunk, 0, count);
    }
    const MutexLock lock(mutex_);
    content_ = bytes;
    return Ok();
  }

  Mutex mutex_;
  std::string content_ CFS_GUARDED_BY(mutex_);
};

class ControlTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(Descriptor listener, Listen("directory", tag_));
    ASSERT_EQ(getsockname(listener.get(), address(), &address_size_), 0);
    server_.emplace(std::move(listener), service_, [] {
      rpc::Greeting greeting;
      greeting.set_mount_directory("/mount");
      return greeting;
    });
    ASSERT_OK(server_->Start());
  }

  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }
  Descriptor Dial() const { return std::move(ConnectToTag(tag_).value().at(0)); }
  std::unique_ptr<DaemonClient> Client() const { return DaemonClient::Greet(Dial()).value(); }
  // A connection that has asked to put, and has sent part of the input.
  Channel HalfAPut() const {
    Channel channel(Dial());
    EXPECT_OK(channel.Receive(FrameKind::kGreeting));
    EXPECT_OK(channel.Send(FrameKind::kRequest, PutRequest("key").SerializeAsString()));
    EXPECT_OK(channel.Receive(FrameKind::kWantInput));
    EXPECT_OK(channel.SendData("half"));
    return channel;
  }

  static rpc::Request PutRequest(const std::string& key) {
    rpc::Request request;
    request.mutable_put()->set_key(key);
    return request;
  }
  static Status Put(Service& service, const std::string& key, std::string_view bytes) {
    const auto input = [&](MutableBytes out) -> StatusOr<size_t> {
      const size_t count = bytes.copy(out.data(), out.size());
      bytes.remove_prefix(count);
      return count;
    };
    return service.Call(PutRequest(key), {.input = input}).status();
  }
  // Runs `action` with this thread alone as another user.
  static void AsNobody(const std::function<void()>& action) {
    ASSERT_EQ(syscall(SYS_setresuid, -1, 65534, -1), 0);
    action();
    ASSERT_EQ(syscall(SYS_setresuid, -1, 0, -1), 0);
  }

  const ScratchDirectory scratch_;
  const std::string tag_ = MountTag(scratch_.path());
  sockaddr_un address_{};
  socklen_t address_size_ = sizeof(address_);
  OneFileService service_;
  std::optional<ControlServer> server_;
};

TEST_F(ControlTest, StreamsBothWaysOnOneConnection) {
  const auto client = Client();
  EXPECT_TRUE(client->is_mounted());
  for (const size_t size : {size_t{0}, (3 * kMiB) + 1}) {
    const std::string bytes = SeededRandom(size).Bytes(size);
    ASSERT_OK(Put(*client, "key", bytes));
    std::string received;
    ASSERT_OK(client->Call({}, {.output = [&](std::string_view part) {
                             received += part;
                             return Ok();
                           }}));
    EXPECT_TRUE(received == bytes);
  }
}

TEST_F(ControlTest, AFailureInMidInputReachesTheClient) {
  EXPECT_EQ(Put(*Client(), "refuse", std::string(8 * kMiB, 'x')), PosixError(ENOSPC, "refuse"));
}

TEST_F(ControlTest, InputThatFailsOrStopsShortIsNotCommitted) {
  const Status failure = SystemError(EIO, "read");
  bool first = true;
  const auto input = [&](MutableBytes out) -> StatusOr<size_t> {
    if (std::exchange(first, false)) return out.size();
    return failure;
  };
  const auto client = Client();
  EXPECT_EQ(client->Call(PutRequest("key"), {.input = input}).status(), failure);
  HalfAPut();
  ASSERT_TRUE(Eventually([&] { return service_.finished == 2; }));
  EXPECT_EQ(service_.content(), "");
}

TEST_F(ControlTest, DropsAClientThatBreaksTheProtocolAndServesTheNext) {
  for (const std::string& bytes : {"GET / HTTP/1.0\r\n"s, "\x02\xff\xff\xff\xff"s,
                                   "\x02\x00\x00\x00\x01\xff"s, "\x04\x00\x00\x00\x00"s}) {
    Channel channel(Dial());
    ASSERT_OK(channel.Receive(FrameKind::kGreeting));
    ASSERT_OK(WriteAll(channel.descriptor(), bytes, "socket"));
    EXPECT_TRUE(IsHangUp(channel.Next().status())) << ToHex(bytes);
  }
  EXPECT_EQ(service_.started, 0);
  EXPECT_OK(Put(*Client(), "key", "content"));
}

TEST_F(ControlTest, StalledClientsHoldUpNobody) {
  const Descriptor silent = Dial();
  const Channel not_sending = HalfAPut();
  EXPECT_EQ(server_->IdleTime().count(), 0);
  ASSERT_OK(Put(*Client(), "key", std::string(8 * kMiB, 'x')));
  Channel not_reading(Dial());
  ASSERT_OK(not_reading.Send(FrameKind::kRequest));
  ASSERT_TRUE(Eventually([&] { return service_.started == 3; }));

  server_->StopServing();
  EXPECT_EQ(service_.finished, 3);
  EXPECT_EQ(service_.content().size(), 8 * kMiB);
}

TEST_F(ControlTest, ThoseWhoWaitHearHowTheVaultWasClosed) {
  Channel early(Dial());
  ASSERT_OK(early.Receive(FrameKind::kGreeting));
  server_->StopServing();
  const auto late = Client();
  EXPECT_FALSE(late->is_mounted());

  server_->SayFarewell(Damage("lost"));
  ASSERT_OK_AND_ASSIGN(const std::string farewell, early.Receive(FrameKind::kFarewell));
  EXPECT_EQ(ParseReply(farewell).status(), Damage("lost"));
  EXPECT_TRUE(ConnectToTag(tag_).value().empty());
}

TEST_F(ControlTest, ACallIsOverOnceItsClientHasTheReply) {
  Channel channel(Dial());
  ASSERT_OK(channel.Receive(FrameKind::kGreeting));
  ASSERT_TRUE(Eventually([&] { return server_->IdleTime().count() > 0; }));
  rpc::Request request;
  request.mutable_get_status();  // Leaves the idle time at zero only while it runs.
  for (int call = 0; call < 1000; ++call) {
    ASSERT_OK(channel.Send(FrameKind::kRequest, request.SerializeAsString()));
    ASSERT_OK(channel.Receive(FrameKind::kReply));
    ASSERT_GT(server_->IdleTime().count(), 0) << "call " << call;
  }
  server_->SayFarewell(Ok());
  EXPECT_OK(channel.Receive(FrameKind::kFarewell));
}

TEST_F(ControlTest, StoppingCutsOffAReplyThatIsNotRead) {
  Channel channel(Dial());
  ASSERT_OK(channel.Receive(FrameKind::kGreeting));
  ASSERT_OK(channel.Send(FrameKind::kRequest, PutRequest("complain").SerializeAsString()));
  ASSERT_EQ(channel.Next().value(), FrameKind::kReply);
  server_->StopServing();
  EXPECT_TRUE(IsHangUp(channel.ReceivePayload().status()));
}

TEST_F(ControlTest, LimitsConnectionsAndFreesThem) {
  std::vector<std::unique_ptr<DaemonClient>> clients(ControlServer::kMaxConnections);
  for (auto& client : clients) client = Client();
  EXPECT_EQ(FailureOf(DaemonClient::Greet(Dial()).status()), Failure::kInUse);
  clients.pop_back();
  EXPECT_TRUE(Eventually([&] { return DaemonClient::Greet(Dial()).ok(); }));
}

TEST_F(ControlTest, DoesNotServeAnotherUser) {
  if (geteuid() != 0) SKIP_OR_FAIL("only root can act as another user");
  Channel channel(Descriptor(socket(AF_UNIX, SOCK_STREAM, 0)));
  AsNobody([&] { ASSERT_EQ(connect(channel.descriptor(), address(), address_size_), 0); });
  EXPECT_TRUE(IsHangUp(channel.Next().status()));
}

TEST_F(ControlTest, DoesNotTalkToAnotherUsersListener) {
  if (geteuid() != 0) SKIP_OR_FAIL("only root can act as another user");
  server_.reset();
  const Descriptor listener(socket(AF_UNIX, SOCK_STREAM, 0));
  ASSERT_EQ(bind(listener.get(), address(), address_size_), 0);
  AsNobody([&] { ASSERT_EQ(listen(listener.get(), 1), 0); });
  EXPECT_TRUE(ConnectToTag(tag_).value().empty());

  // Nor does that name's being taken keep a daemon from listening.
  ASSERT_OK_AND_ASSIGN(const Descriptor own, Listen("directory", tag_));
  EXPECT_EQ(ConnectToTag(tag_).value().size(), 1U);
}

}  // namespace
}  // namespace cipherfs
