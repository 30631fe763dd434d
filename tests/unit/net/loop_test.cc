#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "net/blocking_pool.h"
#include "net/loopback.h"

namespace sandbar::net {
namespace {

class LoopTest : public LoopbackTest {
 protected:
  // The reading end, and the writing one.
  std::pair<StreamPtr, StreamPtr> pipe() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
    return {stream_of(loop, Fd(ends[0])).value(), stream_of(loop, Fd(ends[1])).value()};
  }
};

TEST_F(LoopTest, RunsCallbacksInOrderAndOutlivesTheirExceptions) {
  std::string order;
  loop.post([&] { order += 'a'; });
  loop.post([] { throw std::runtime_error("expected by the test"); });
  loop.post([&] { order += 'b'; });
  run_until([&] { return order.size() == 2; });
  EXPECT_EQ(order, "ab");
}

TEST_F(LoopTest, AWithdrawnTimerNeverFiresEvenIfItWasDue) {
  int fired = 0;
  Subscription first;
  Subscription second;
  const auto withdraw_both = [&] {
    ++fired;
    first = {};
    second = {};
  };
  first = loop.call_after(0s, withdraw_both);
  second = loop.call_after(0s, withdraw_both);
  const Subscription distant = loop.call_after(Duration::max(), [&] { ++fired; });
  run_for(5ms);
  EXPECT_EQ(fired, 1);
}

TEST_F(LoopTest, BlockingWorkRunsWithSignalsBlocked) {
  EXPECT_TRUE(finish(offload(loop, [] {
    sigset_t mask;
    ::pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    return ::sigismember(&mask, SIGTERM) == 1;
  })));
}

TEST_F(LoopTest, BlockingWorkLetsGoOfWhatItOwnsBeforeItsResultArrives) {
  const auto released = std::make_shared<std::atomic<bool>>(false);
  std::shared_ptr<void> owned(nullptr, [released](void* /*nothing*/) {
    std::this_thread::sleep_for(50ms);
    *released = true;
  });
  EXPECT_EQ(finish(offload(loop, [owned = std::move(owned)] { return 1; })), 1);
  EXPECT_TRUE(*released);
}

TEST(BlockingPool, FinishesQueuedWorkButAbandonsWhatIsStuck) {
  std::atomic<int> done = 0;
  {
    BlockingPool pool(60s);
    for (int i = 0; i < 100; ++i) pool.submit([&] { ++done; });
  }
  EXPECT_EQ(done, 100);

  std::promise<void> release;
  BlockingPool(1ms).submit([stuck = release.get_future().share()] { stuck.wait(); });
  release.set_value();
}

TEST_F(LoopTest, ACancelledReadConsumesNothing) {
  const auto [reader, writer] = pipe();
  std::string buffer(8, '\0');
  EXPECT_TRUE(fails(finish(with_timeout(loop, 1ms, "read", reader->read(buffer))), Code::kTimeout));
  send(*writer, "kept");
  writer->close_write();
  EXPECT_EQ(receive_all(*reader), "kept");
}

// The one event that tells of both must not be forgotten when the bytes have been read.
TEST_F(LoopTest, AnEndThatCameWithTheLastBytesIsSeen) {
  RawServer server = serve_raw();
  const StreamPtr near = dial(server.address);
  StreamPtr far = accept(server);
  Buffer buffer;
  for (const bool last : {false, false, true}) {
    send(*far, "abc");
    if (last) far.reset();
    run_for(1ms);
    EXPECT_EQ(finish(near->fill(buffer)).value(), 3U);
  }
  EXPECT_EQ(finish(near->fill(buffer)).value(), 0U);
}

TEST_F(LoopTest, AnEventForADescriptorThatHasJustGoneWakesNobody) {
  auto [one, to_one] = pipe();
  auto [other, to_other] = pipe();
  int woken = 0;
  const auto read_and_close = [](Stream& own, StreamPtr& rival, int& count) -> Task<> {
    co_await own.stirred();
    ++count;
    rival.reset();
  };
  TaskGroup readers;
  readers.spawn(read_and_close(*one, other, woken));
  readers.spawn(read_and_close(*other, one, woken));
  to_one.reset();
  to_other.reset();
  run_for(5ms);
  EXPECT_EQ(woken, 1);
}

TEST_F(LoopTest, AnEarlierTimerFiresThoughALaterOneWasWaitedFor) {
  const Subscription distant = loop.call_after(1h, [] {});
  EXPECT_TRUE(finish(offload(loop, [] { return ::usleep(2000) == 0; })));
  bool fired = false;
  const Subscription soon = loop.call_after(1ms, [&] { fired = true; });
  run_until([&] { return fired; });
  EXPECT_TRUE(fired);
}

TEST_F(LoopTest, WhatAStopLeavesUndoneRunsLaterInOrder) {
  std::string order;
  loop.post([&] { loop.stop(); });
  loop.post([&] { order += 'a'; });
  loop.run();
  EXPECT_EQ(order, "");
  loop.post([&] { order += 'b'; });
  run_until([&] { return order.size() == 2; });
  EXPECT_EQ(order, "ab");
}

TEST_F(LoopTest, WritingToAClosedPipeIsAnErrorAndNoSignal) {
  auto [reader, writer] = pipe();
  reader.reset();
  EXPECT_TRUE(fails(finish(writer->write("x")), Code::kUnavailable, "Broken pipe"));
}

TEST_F(LoopTest, AStreamThatIsAlwaysReadyLetsOthersRun) {
  const StreamPtr sink = stream_of(loop, open_file("/dev/null", O_WRONLY).value()).value();
  size_t written = 0;
  TaskGroup group;
  group.spawn(write_plenty(*sink, size_t{1} << 30U, written));
  EXPECT_LT(written, size_t{1} << 30U);
}

TEST_F(LoopTest, NamesTheAddressThatIsInUseOrRefuses) {
  Address address;
  {
    const RawServer server = serve_raw();
    address = server.address;
    EXPECT_TRUE(fails(listen(address), Code::kAlreadyExists,
                      "listen on " + address.to_string() + ": Address already in use"));
    EXPECT_TRUE(succeeds(finish(connect(loop, Address{"localhost", address.port}))));
  }
  EXPECT_TRUE(fails(finish(connect(loop, address)), Code::kRefused, address.to_string()));
}

TEST(Address, ParsesWhatItPrints) {
  for (const char* text : {"127.0.0.1:0", "[::1]:65535", "localhost:80"}) {
    EXPECT_EQ(Address::parse(text).value().to_string(), text);
  }
  for (const char* text : {"", "80", ":80", "a:", "a:65536", "a:-1", "::1:80", "[::1]", "a/b:1"}) {
    EXPECT_TRUE(fails(Address::parse(text), Code::kInvalid, "host:port")) << text;
  }
}

TEST_F(LoopTest, RelayPassesOnHalfCloses) {
  RawServer server = serve_raw();
  const StreamPtr left = dial(server.address);
  const StreamPtr left_inner = accept(server);
  const StreamPtr right = dial(server.address);
  const StreamPtr right_inner = accept(server);
  TaskGroup group;
  group.spawn(relay(loop, *left_inner, *right_inner));

  send(*left, "question");
  left->close_write();
  EXPECT_EQ(receive_all(*right), "question");
  send(*right, "answer");
  right->close_write();
  EXPECT_EQ(receive_all(*left), "answer");
  run_until([&] { return group.size() == 0; });
}

}  // namespace
}  // namespace sandbar::net
