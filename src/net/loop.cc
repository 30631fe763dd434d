#include "net/loop.h"

#include <sys/random.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <stdexcept>

#include "base/log.h"
#include "net/blocking_pool.h"

namespace sandbar::net {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;
using SteadyTimer = asio::basic_waitable_timer<std::chrono::steady_clock,
                                               asio::wait_traits<std::chrono::steady_clock>,
                                               asio::io_context::executor_type>;

// Longer delays would overflow the clock's nanoseconds.
constexpr Duration kLongestDelay = std::chrono::years(100);

// Makes a write to a closed pipe or socket fail with EPIPE. A handler, unlike SIG_IGN, is not
// passed on to the programs that this one starts.
void survive_broken_pipes() {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGPIPE, &action, nullptr);
}

// One direction of a descriptor. Asio's wait is never cancelled: a task that is cancelled only
// takes its name off, and the next one inherits the wait.
struct Readiness {
  std::coroutine_handle<> waiter;
  bool armed = false;
};

class ReadinessWait : public std::suspend_always {
 public:
  ReadinessWait(Descriptor& descriptor, Descriptor::wait_type type,
                std::shared_ptr<Readiness> readiness)
      : descriptor_(descriptor), type_(type), readiness_(std::move(readiness)) {}
  ReadinessWait(const ReadinessWait&) = delete;
  ReadinessWait& operator=(const ReadinessWait&) = delete;
  ~ReadinessWait() {
    if (readiness_->waiter == waiter_) readiness_->waiter = nullptr;
  }

  void await_suspend(std::coroutine_handle<> waiter) {
    readiness_->waiter = waiter_ = waiter;
    if (std::exchange(readiness_->armed, true)) return;
    descriptor_.async_wait(type_, [readiness = readiness_](const boost::system::error_code& error) {
      readiness->armed = false;
      if (error == asio::error::operation_aborted) return;
      if (const auto ready = std::exchange(readiness->waiter, nullptr)) ready.resume();
    });
  }

 private:
  Descriptor& descriptor_;
  Descriptor::wait_type type_;
  std::shared_ptr<Readiness> readiness_;
  std::coroutine_handle<> waiter_;
};

}  // namespace

struct Loop::Impl {
  asio::io_context context{1};
  std::unique_ptr<BlockingPool> pool = std::make_unique<BlockingPool>(10s);
};

Loop::Loop() : impl_(std::make_unique<Impl>()) { survive_broken_pipes(); }

// Blocking work posts its result, so it must end while the rest is whole.
Loop::~Loop() { impl_->pool.reset(); }

void Loop::run() {
  {
    const auto keep_running = asio::make_work_guard(impl_->context);
    while (!impl_->context.stopped()) {
      try {
        impl_->context.run();
      } catch (const std::exception& error) {
        log::error("a callback ended with an exception: {}", error.what());
      }
    }
  }
  impl_->context.restart();
}

void Loop::stop() { impl_->context.stop(); }

Time Loop::now() const {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}

void Loop::post(Callback callback) { asio::post(impl_->context, std::move(callback)); }

Subscription Loop::call_after(Duration delay, Callback callback) {
  struct Timer {
    SteadyTimer clock;
    Callback callback;
  };
  auto timer = std::make_shared<Timer>(
      Timer{SteadyTimer(impl_->context, std::clamp(delay, Duration(0), kLongestDelay)),
            std::move(callback)});
  timer->clock.async_wait([weak = std::weak_ptr(timer)](const boost::system::error_code&) {
    if (const auto alive = weak.lock()) std::exchange(alive->callback, nullptr)();
  });
  return Subscription([timer = std::move(timer)]() mutable { timer.reset(); });
}

void Loop::run_blocking(Callback work) { impl_->pool->submit(std::move(work)); }

std::string Loop::random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    const ssize_t got = TEMP_FAILURE_RETRY(::getrandom(&bytes[filled], count - filled, 0));
    if (got < 0) throw std::runtime_error(os_fail("get random bytes").message);
    filled += static_cast<size_t>(got);
  }
  return bytes;
}

struct AsyncFd::Impl {
  explicit Impl(asio::io_context& context) : descriptor(context) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  // A wake-up that is already queued must not reach a task whose descriptor has gone.
  ~Impl() { reading->waiter = writing->waiter = nullptr; }

  Descriptor descriptor;
  std::shared_ptr<Readiness> reading = std::make_shared<Readiness>();
  std::shared_ptr<Readiness> writing = std::make_shared<Readiness>();
};

Result<AsyncFd> AsyncFd::adopt(Loop& loop, Fd fd) {
  auto impl = std::make_unique<Impl>(loop.impl_->context);
  boost::system::error_code error;
  if (impl->descriptor.assign(fd.get(), error)) {
    return from_errno(error.value(), "watch a descriptor");
  }
  fd.release();
  if (impl->descriptor.native_non_blocking(true, error)) {
    return from_errno(error.value(), "make a descriptor non-blocking");
  }
  return AsyncFd(std::move(impl));
}

AsyncFd::AsyncFd(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
AsyncFd::AsyncFd(AsyncFd&&) noexcept = default;
AsyncFd& AsyncFd::operator=(AsyncFd&&) noexcept = default;
AsyncFd::~AsyncFd() = default;

int AsyncFd::get() const { return impl_->descriptor.native_handle(); }

void AsyncFd::close() { const Fd released(impl_->descriptor.release()); }

Task<> AsyncFd::readable() {
  ReadinessWait wait(impl_->descriptor, Descriptor::wait_read, impl_->reading);
  co_await wait;
}

Task<> AsyncFd::writable() {
  ReadinessWait wait(impl_->descriptor, Descriptor::wait_write, impl_->writing);
  co_await wait;
}

}  // namespace sandbar::net
