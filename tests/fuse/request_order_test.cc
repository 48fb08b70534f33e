#include "fuse/request_order.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/fuse.h>

#include <string>

namespace cipherfs {
namespace {

std::string Request(uint32_t opcode, uint64_t inode = 1, uint32_t open_flags = O_WRONLY) {
  const struct {
    fuse_in_header header;
    fuse_release_in release;
  } request{{.opcode = opcode, .nodeid = inode}, {.flags = open_flags}};
  return {reinterpret_cast<const char*>(&request), sizeof(request)};
}

class RequestOrderTest : public testing::Test {
 protected:
  void Write(uint64_t inode) {
    const uint64_t write = order_.Admit(Request(FUSE_WRITE, inode)).value();
    order_.NoteAnswerToWrite(write);
    order_.Finish(write);
  }

  RequestOrder order_;
};

TEST_F(RequestOrderTest, WritesToOneFileRunInOrder) {
  const uint64_t first = order_.Admit(Request(FUSE_WRITE, 5)).value();
  const uint64_t other = order_.Admit(Request(FUSE_WRITE, 6)).value();
  const uint64_t second = order_.Admit(Request(FUSE_WRITE, 5)).value();
  EXPECT_FALSE(order_.FollowsAWrite(first));
  EXPECT_FALSE(order_.FollowsAWrite(other));
  EXPECT_TRUE(order_.FollowsAWrite(second));
  EXPECT_FALSE(order_.Finish(other));
  EXPECT_TRUE(order_.Finish(first));
  EXPECT_FALSE(order_.FollowsAWrite(second));
}

TEST_F(RequestOrderTest, AChangeWaitsForTheCloseOfAWrittenFileAndAReadDoesNot) {
  order_.Admit(Request(FUSE_RELEASE, 4, O_RDONLY));
  EXPECT_TRUE(order_.Admit(Request(FUSE_MKDIR)));
  const uint64_t close = order_.Admit(Request(FUSE_RELEASE, 5)).value();
  EXPECT_FALSE(order_.Admit(Request(FUSE_RENAME)));
  EXPECT_TRUE(order_.Admit(Request(FUSE_READ)));
  order_.Admit(Request(FUSE_RELEASE, 6));  // Too late to matter.
  EXPECT_FALSE(order_.TakeReady());
  order_.Finish(close);
  EXPECT_EQ(order_.TakeReady().value().request, Request(FUSE_RENAME));
}

TEST_F(RequestOrderTest, ASyncWaitsForACloseThatWasQueuedBehindIt) {
  Write(5);
  EXPECT_TRUE(order_.Admit(Request(FUSE_FSYNC, 5)));
  EXPECT_FALSE(order_.Admit(Request(FUSE_FSYNCDIR)));
  EXPECT_TRUE(order_.awaits_late_closes());
  const uint64_t close = order_.Admit(Request(FUSE_RELEASE, 5)).value();
  EXPECT_FALSE(order_.has_ready());
  order_.NoteCaughtUp(order_.latest());
  EXPECT_FALSE(order_.has_ready());
  order_.Finish(close);
  EXPECT_TRUE(order_.has_ready());
}

TEST_F(RequestOrderTest, AMarkerStandsInForAQueueThatIsNeverEmpty) {
  Write(5);
  EXPECT_FALSE(order_.Admit(Request(FUSE_MKDIR)));
  EXPECT_FALSE(order_.needs_marker());
  for (int i = 0; i < 100; ++i) Write(5);
  ASSERT_TRUE(order_.needs_marker());
  const uint64_t marker = order_.NoteMarkerSent();
  EXPECT_FALSE(order_.needs_marker());
  EXPECT_FALSE(order_.Admit(Request(FUSE_UNLINK)));
  EXPECT_FALSE(order_.HasMarkerCome(marker));

  order_.Admit(Request(FUSE_NOTIFY_REPLY));
  EXPECT_TRUE(order_.HasMarkerCome(marker));
  EXPECT_EQ(order_.TakeReady().value().request, Request(FUSE_MKDIR));
  EXPECT_FALSE(order_.TakeReady());  // It came after the marker was sent.
}

}  // namespace

}  // namespace cipherfs
