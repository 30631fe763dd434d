#include "net/stream.h"

#include "base/async.h"

namespace sandbar::net {
namespace {

constexpr Duration kHalfClosedSilence = 5min;

class Relay {
 public:
  explicit Relay(Executor& executor) : executor_(executor), over_(executor) {}

  Task<> run(Stream& one, Stream& other) {
    TaskGroup both;
    both.spawn(copy(one, other));
    both.spawn(copy(other, one));
    co_await over_.take();
  }

 private:
  Task<> copy(Stream& from, Stream& to) {
    const Result<> copied = co_await copy_to_end(from, to);
    if (!copied || half_closed_) {
      over_.set(true);
    } else {
      half_closed_ = true;
      restart_silence();
    }
  }

  Task<Result<>> copy_to_end(Stream& from, Stream& to) {
    Buffer buffer;
    while (true) {
      CO_TRY_ASSIGN(const size_t count, co_await from.fill(buffer));
      if (count == 0) break;
      CO_TRY(co_await to.write(buffer.bytes()));
      buffer.consume(count);
      if (half_closed_) restart_silence();
    }
    to.close_write();
    co_return {};
  }

  void restart_silence() {
    silence_ = executor_.call_after(kHalfClosedSilence, [this] { over_.set(true); });
  }

  Executor& executor_;
  Slot<bool> over_;
  bool half_closed_ = false;
  Subscription silence_;
};

}  // namespace

Task<Result<size_t>> Stream::fill(Buffer& buffer) {
  CO_TRY_ASSIGN(const size_t count, co_await read(buffer.space()));
  buffer.commit(count);
  co_return count;
}

Task<> Stream::stirred() {
  char byte = 0;
  (void)co_await read(std::span(&byte, 1));
}

Task<Result<>> Stream::write_pieces(std::span<const std::string_view> pieces) {
  for (const std::string_view piece : pieces) {
    if (!piece.empty()) CO_TRY(co_await write(piece));
  }
  co_return {};
}

Task<> relay(Executor& executor, Stream& one, Stream& other) {
  Relay both_ways(executor);
  co_await both_ways.run(one, other);
}

}  // namespace sandbar::net
