#include "net/mux.h"

#include <sys/socket.h>

#include <array>

#include "net/loopback.h"
#include "net/mux_frame.h"
#include "pieces.h"
#include "support/helpers.h"

namespace sandbar::agent {
namespace {

using net::MuxType;
using net::StreamPtr;

TEST(MuxFrames, SurviveAnyCutAndAnyUnfinishedFrame) {
  EXPECT_TRUE(rc::check([] {
    const auto payload = text_of({"\xC0", "\xC1", "\xF5", "\xE0", "\xD5", "a"});
    std::vector<net::MuxFrame> sent(*rc::gen::inRange(0, 5));
    std::string bytes;
    for (net::MuxFrame& frame : sent) {
      frame = {MuxType::kData, *rc::gen::element(1U, 0xC0C1F500U), *payload};
      std::string whole;
      net::append_mux_frame(whole, frame.type, frame.stream, frame.payload);
      bytes += whole.substr(0, *rc::gen::inRange<size_t>(0, whole.size())) + whole;
    }
    net::MuxDecoder decoder;
    std::vector<net::MuxFrame> received;
    for (std::string_view piece : random_pieces(bytes)) {
      while (auto frame = decoder.next(piece)) received.push_back(*frame);
    }
    RC_ASSERT(received == sent);
  }));
}

TEST(MuxFrames, OneThatIsTooLongIsSkipped) {
  std::string bytes;
  net::append_mux_frame(bytes, MuxType::kData, 1, std::string(net::kMaxMuxPayloadBytes + 1, 'x'));
  net::append_mux_frame(bytes, MuxType::kData, 2, std::string(net::kMaxMuxPayloadBytes, '\xC0'));
  std::string_view rest = bytes;
  EXPECT_EQ(net::MuxDecoder().next(rest).value().stream, 2U);
}

// Both ends over a socket pair. Any port but kClosedPort is open, and its service is the test.
class Mux : public net::LoopbackTest {
 protected:
  static constexpr uint16_t kClosedPort = 1;

  Mux() { std::tie(host_, sandbox_) = socket_pair(); }

  std::pair<StreamPtr, StreamPtr> socket_pair() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
    return {net::stream_of(loop, Fd(ends[0])).value(), net::stream_of(loop, Fd(ends[1])).value()};
  }

  Task<Result<StreamPtr>> open_service(uint16_t port) {
    if (port == kClosedPort) co_return fail(Code::kRefused, "nothing listens");
    auto ends = socket_pair();
    services_[port] = std::move(ends.first);
    co_return std::move(ends.second);
  }

  void serve_ports() {
    tasks_.spawn(
        net::serve_mux(loop, *sandbox_, *sandbox_, std::bind_front(&Mux::open_service, this)));
  }

  static Task<> write_and_close(net::Stream& stream, std::string bytes) {
    const Result<> written = co_await stream.write(bytes);
    if (written) stream.close_write();
  }

  std::string carried(net::Stream& from, net::Stream& to, const std::string& bytes) {
    TaskGroup writer;
    writer.spawn(write_and_close(from, bytes));
    return receive_all(to);
  }

  // Plays a sandbox that welcomes the dialer, accepts its first stream, then sends `frames`.
  Task<> play_sandbox(std::string frames) {
    std::array<char, 256> buffer;
    std::string_view bytes(buffer.data(), (co_await sandbox_->read(buffer)).value());
    std::string greeting;
    net::append_mux_frame(greeting, MuxType::kWelcome, 0, net::MuxDecoder().next(bytes)->payload);
    net::append_mux_frame(greeting, MuxType::kAccept, 1, "");
    greeting += frames;
    (void)co_await sandbox_->write(greeting);
  }

  StreamPtr host_;
  StreamPtr sandbox_;
  std::map<uint16_t, StreamPtr> services_;
  std::array<char, 1> byte_{};
  TaskGroup tasks_;
};

TEST_F(Mux, CarriesManyWindowsEachWayAcrossAHalfClose) {
  serve_ports();
  net::MuxDialer dialer(loop, *host_, *host_);
  const StreamPtr stream = finish(dialer.dial(80)).value();
  const std::string bytes = loop.random_bytes(5 * net::kMuxWindowBytes + 1);
  EXPECT_TRUE(carried(*stream, *services_[80], bytes) == bytes);
  EXPECT_TRUE(carried(*services_[80], *stream, bytes) == bytes);
}

TEST_F(Mux, AStreamThatIsNotReadHoldsUpOnlyItsWriter) {
  serve_ports();
  net::MuxDialer dialer(loop, *host_, *host_);
  const StreamPtr stalled = finish(dialer.dial(80)).value();
  const StreamPtr busy = finish(dialer.dial(81)).value();
  const std::string bytes(32 * net::kMuxWindowBytes, 'x');
  TaskGroup writer;
  writer.spawn(write_and_close(*services_[80], bytes));
  EXPECT_TRUE(carried(*services_[81], *busy, bytes) == bytes);
  EXPECT_EQ(writer.size(), 1U);
  EXPECT_TRUE(receive_all(*stalled) == bytes);
}

TEST_F(Mux, PassesOnRefusalsAndCloses) {
  serve_ports();
  net::MuxDialer dialer(loop, *host_, *host_);
  EXPECT_TRUE(fails(finish(dialer.dial(kClosedPort)), Code::kRefused, "nothing listens"));
  EXPECT_TRUE(fails(finish(dialer.dial(0)), Code::kUnavailable, "not a port"));
  EXPECT_TRUE(succeeds(finish(dialer.dial(80))));
  EXPECT_EQ(receive_all(*services_[80]), "");
}

TEST_F(Mux, ANewDialerReplacesOneThatLeftMidStream) {
  serve_ports();
  auto old_dialer = std::make_unique<net::MuxDialer>(loop, *host_, *host_);
  const StreamPtr old_stream = finish(old_dialer->dial(80)).value();
  tasks_.spawn(write_and_close(*services_[80], std::string(8 * net::kMuxWindowBytes, 'o')));
  EXPECT_TRUE(succeeds(finish(old_stream->read(byte_))));
  old_dialer.reset();
  EXPECT_TRUE(fails(finish(old_stream->write("x")), Code::kUnavailable, "closed"));

  net::MuxDialer dialer(loop, *host_, *host_);
  const StreamPtr stream = finish(dialer.dial(81)).value();
  EXPECT_EQ(carried(*services_[81], *stream, "new"), "new");
}

TEST_F(Mux, TheEndOfTheTransportFailsEveryStream) {
  serve_ports();
  net::MuxDialer dialer(loop, *host_, *host_);
  const StreamPtr stream = finish(dialer.dial(80)).value();
  tasks_.cancel();
  sandbox_.reset();
  EXPECT_TRUE(fails(finish(stream->read(byte_)), Code::kUnavailable));
  EXPECT_FALSE(dialer.alive());
  EXPECT_TRUE(fails(finish(dialer.dial(80)), Code::kUnavailable));
}

TEST_F(Mux, DataPastTheWindowEndsTheSession) {
  std::string flood;
  for (size_t sent = 0; sent <= net::kMuxWindowBytes; sent += 1024) {
    net::append_mux_frame(flood, MuxType::kData, 1, std::string(1024, 'x'));
  }
  tasks_.spawn(play_sandbox(flood));
  net::MuxDialer dialer(loop, *host_, *host_);
  const StreamPtr unread = finish(dialer.dial(80)).value();
  EXPECT_TRUE(fails(finish(dialer.dial(81)), Code::kUnavailable, "data past the window"));
}

TEST_F(Mux, CreditPastTheWindowEndsTheSession) {
  std::string credit;
  net::append_mux_frame(credit, MuxType::kCredit, 1, net::mux_number(1));
  tasks_.spawn(play_sandbox(credit));
  net::MuxDialer dialer(loop, *host_, *host_);
  const StreamPtr stream = finish(dialer.dial(80)).value();
  EXPECT_TRUE(fails(finish(stream->read(byte_)), Code::kUnavailable, "credit past the window"));
}

}  // namespace
}  // namespace sandbar::agent
