#include "net/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <mutex>
#include <stdexcept>
#include <unordered_map>
#include <vector>

#include "base/async.h"
#include "base/log.h"
#include "net/blocking_pool.h"

namespace sandbar::net {
namespace {

using SteadyClock = std::chrono::steady_clock;

// Longer delays would overflow the clock's nanoseconds.
constexpr Duration kLongestDelay = std::chrono::years(100);
constexpr uint32_t kInputEvents = EPOLLIN | EPOLLRDHUP;
constexpr uint32_t kTroubleEvents = EPOLLERR | EPOLLHUP;

// Makes a write to a closed pipe or socket fail with EPIPE. A handler, unlike SIG_IGN, is not
// passed on to the programs that this one starts.
void survive_broken_pipes() {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGPIPE, &action, nullptr);
}

Fd essential(int fd) {
  if (fd < 0) throw std::runtime_error(os_fail("make an event loop").message);
  return Fd(fd);
}

// What the loop knows of one descriptor. Its events are edges, so a wait needs no system call
// where the descriptor is known not to be ready.
struct Watched {
  std::coroutine_handle<> reader;
  std::coroutine_handle<> writer;
  bool drained = false;
  bool hung_up = false;
};

// Leaves the task's name in `slot`, and takes it off if the task is cancelled.
class Parked : public std::suspend_always {
 public:
  Parked(const std::shared_ptr<Watched>& watched, std::coroutine_handle<> Watched::* slot)
      : slot_(watched, &(*watched.*slot)) {}
  Parked(const Parked&) = delete;
  Parked& operator=(const Parked&) = delete;
  ~Parked() {
    if (*slot_ == waiter_) *slot_ = nullptr;
  }

  void await_suspend(std::coroutine_handle<> waiter) { *slot_ = waiter_ = waiter; }

 private:
  std::shared_ptr<std::coroutine_handle<>> slot_;
  std::coroutine_handle<> waiter_;
};

}  // namespace

// Each step takes its item off a list before it runs it, so that stop() or an exception loses none.
struct Loop::Impl {
  using TimerKey = std::pair<SteadyClock::time_point, uint64_t>;

  Impl() {
    for (const int own : {alarm.get(), doorbell.get()}) {
      epoll_event edge{.events = EPOLLIN | EPOLLET};
      if (::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, own, &edge) != 0) essential(-1);
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  // A callback may own timers and descriptors.
  ~Impl() {
    batch.clear();
    while (!posted.empty() || !timers.empty()) {
      std::exchange(posted, {});
      if (!timers.empty()) timers.extract(timers.begin());
    }
  }

  void turn() {
    if (next_event == event_count && next_callback == batch.size()) gather();
    while (next_event < event_count && !stopped) deliver(events.at(next_event++));
    const SteadyClock::time_point now = SteadyClock::now();
    while (!timers.empty() && timers.begin()->first.first <= now && !stopped) {
      timers.extract(timers.begin()).mapped()();
    }
    if (next_callback == batch.size()) {
      batch.clear();
      next_callback = 0;
      const std::scoped_lock lock(mutex);
      batch.swap(posted);
    }
    while (next_callback < batch.size() && !stopped) std::exchange(batch[next_callback++], {})();
  }

  void gather() {
    bool may_sleep = false;
    {
      const std::scoped_lock lock(mutex);
      asleep = may_sleep = posted.empty() && !stopped;
    }
    may_sleep = may_sleep && set_alarm();
    event_count =
        std::max(0, ::epoll_wait(epoll.get(), events.data(), kEventsPerTurn, may_sleep ? -1 : 0));
    next_event = 0;
    asleep = false;
  }

  // False if a timer is due. Most timers are withdrawn, so an alarm that is early is left as it is.
  bool set_alarm() {
    if (timers.empty()) return true;
    const SteadyClock::time_point now = SteadyClock::now();
    const SteadyClock::time_point due = timers.begin()->first.first;
    if (due <= now) return false;
    if (now < alarm_time && alarm_time <= due) return true;
    const std::chrono::nanoseconds wait = due - now;
    const itimerspec once{.it_value = {.tv_sec = wait / 1s, .tv_nsec = (wait % 1s).count()}};
    ::timerfd_settime(alarm.get(), 0, &once, nullptr);
    alarm_time = due;
    return true;
  }

  // With the mutex held.
  void wake() {
    if (!asleep.exchange(false)) return;
    eventfd_t earlier = 0;
    ::eventfd_read(doorbell.get(), &earlier);  // gVisor reports an edge only from zero.
    ::eventfd_write(doorbell.get(), 1);
  }

  // Events come by key, since one may outlast its descriptor: in this turn's list, and in gVisor
  // after a restore.
  Watched* find(uint64_t key) const {
    const auto found = watched.find(key);
    return found == watched.end() ? nullptr : found->second;
  }

  void deliver(epoll_event event) const {
    if ((event.events & (kInputEvents | kTroubleEvents)) != 0) {
      Watched* input = find(event.data.u64);
      if (input == nullptr) return;
      input->drained = false;
      input->hung_up = (event.events & (EPOLLRDHUP | kTroubleEvents)) != 0;
      if (input->reader) std::exchange(input->reader, nullptr).resume();
    }
    if ((event.events & (EPOLLOUT | kTroubleEvents)) != 0) {
      Watched* output = find(event.data.u64);  // The reader may have closed it.
      if (output != nullptr && output->writer) std::exchange(output->writer, nullptr).resume();
    }
  }

  static constexpr int kEventsPerTurn = 64;

  Fd epoll = essential(::epoll_create1(EPOLL_CLOEXEC));
  Fd alarm = essential(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  Fd doorbell = essential(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  std::array<epoll_event, kEventsPerTurn> events{};
  size_t event_count = 0;
  size_t next_event = 0;
  std::unordered_map<uint64_t, Watched*> watched;  // From 1: the loop's own two have the key 0.
  uint64_t keys_given = 0;
  std::map<TimerKey, Callback> timers;
  uint64_t timers_made = 0;
  SteadyClock::time_point alarm_time;
  std::vector<Callback> batch;  // What had been posted when this turn came to it.
  size_t next_callback = 0;
  std::atomic<bool> stopped = false;
  std::atomic<bool> asleep = false;
  std::mutex mutex;
  std::vector<Callback> posted;
  std::unique_ptr<BlockingPool> pool = std::make_unique<BlockingPool>(10s);
};

Loop::Loop() : impl_(std::make_unique<Impl>()) { survive_broken_pipes(); }

// Blocking work posts its result, so it must end while the rest is whole.
Loop::~Loop() { impl_->pool.reset(); }

void Loop::run() {
  while (!impl_->stopped.exchange(false)) {
    try {
      impl_->turn();
    } catch (const std::exception& error) {
      log::error("a callback ended with an exception: {}", error.what());
    }
  }
}

void Loop::stop() {
  const std::scoped_lock lock(impl_->mutex);
  impl_->stopped = true;
  impl_->wake();
}

Time Loop::now() const {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}

void Loop::post(Callback callback) {
  const std::scoped_lock lock(impl_->mutex);
  impl_->posted.push_back(std::move(callback));
  impl_->wake();
}

Subscription Loop::call_after(Duration delay, Callback callback) {
  const Impl::TimerKey key{SteadyClock::now() + std::clamp(delay, Duration(0), kLongestDelay),
                           ++impl_->timers_made};
  impl_->timers.emplace(key, std::move(callback));
  // Not erase(): what the callback owns may withdraw other timers as it goes.
  return Subscription([&timers = impl_->timers, key] { timers.extract(key); });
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
  Impl(Loop& owner, Fd file) : loop(owner), state(*owner.impl_), fd(std::move(file)) {
    state.watched.emplace(key, watched.get());
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { close(); }

  void close() {
    // Closing is not enough while a child has a copy.
    if (fd) ::epoll_ctl(state.epoll.get(), EPOLL_CTL_DEL, fd.get(), nullptr);
    state.watched.erase(key);
    fd = {};
  }

  // Afterwards the descriptor's present state comes as an edge.
  bool ask_for_events(int operation, bool writing) {
    epoll_event wanted{.events = EPOLLET | kInputEvents, .data = {.u64 = key}};
    if (writing || watched->writer) wanted.events |= EPOLLOUT;
    return ::epoll_ctl(state.epoll.get(), operation, fd.get(), &wanted) == 0;
  }

  Loop& loop;
  Loop::Impl& state;
  Fd fd;
  uint64_t key = ++state.keys_given;
  std::shared_ptr<Watched> watched = std::make_shared<Watched>();
};

Result<AsyncFd> AsyncFd::adopt(Loop& loop, Fd fd) {
  auto impl = std::make_unique<Impl>(loop, std::move(fd));
  // A file that epoll refuses is always ready.
  if (!impl->ask_for_events(EPOLL_CTL_ADD, false) && errno != EPERM) {
    return os_fail("watch a descriptor");
  }
  int on = 1;
  if (::ioctl(impl->fd.get(), FIONBIO, &on) != 0) return os_fail("make a descriptor non-blocking");
  return AsyncFd(std::move(impl));
}

AsyncFd::AsyncFd(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
AsyncFd::AsyncFd(AsyncFd&&) noexcept = default;
AsyncFd& AsyncFd::operator=(AsyncFd&&) noexcept = default;
AsyncFd::~AsyncFd() = default;

int AsyncFd::get() const { return impl_->fd.get(); }

void AsyncFd::close() { impl_->close(); }

void AsyncFd::note_drained() { impl_->watched->drained = !impl_->watched->hung_up; }

bool AsyncFd::is_drained() const { return impl_->watched->drained && impl_->fd; }

Task<> AsyncFd::readable() {
  if (!is_drained() && !impl_->ask_for_events(EPOLL_CTL_MOD, false)) {
    co_return co_await next_turn(impl_->loop);
  }
  Parked wait(impl_->watched, &Watched::reader);
  co_await wait;
}

Task<> AsyncFd::writable() {
  if (!impl_->ask_for_events(EPOLL_CTL_MOD, true)) co_return co_await next_turn(impl_->loop);
  Parked wait(impl_->watched, &Watched::writer);
  co_await wait;
}

Task<> AsyncFd::hung_up() {
  while (!impl_->watched->hung_up) {
    Parked wait(impl_->watched, &Watched::reader);
    co_await wait;
  }
}

}  // namespace sandbar::net
