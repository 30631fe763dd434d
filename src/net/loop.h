#pragma once

#include <memory>

#include "base/executor.h"
#include "base/file.h"
#include "base/task.h"

namespace sandbar::net {

// The real executor: one thread's event loop. It starts no thread until run_blocking() is used.
// It must outlive its timers and descriptors. Its destructor gives blocking work 10 s to end, and
// then abandons it, which is safe only because the process is about to exit.
class Loop final : public Executor {
 public:
  Loop();
  ~Loop() override;

  // Runs callbacks until stop(), even one called beforehand. An exception from a callback is
  // logged.
  void run();
  void stop();

  [[nodiscard]] Time now() const override;
  void post(Callback callback) override;
  Subscription call_after(Duration delay, Callback callback) override;
  void run_blocking(Callback work) override;
  std::string random_bytes(size_t count) override;

 private:
  friend class AsyncFd;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Owns any descriptor that epoll takes (socket, pipe, pidfd, signalfd, inotify, terminal), and
// makes it non-blocking. A wait ends at once if the descriptor is already ready, and may end early,
// so the call that follows must expect EAGAIN. One reader and one writer may wait at a time.
class AsyncFd {
 public:
  static Result<AsyncFd> adopt(Loop& loop, Fd fd);
  AsyncFd(AsyncFd&&) noexcept;
  AsyncFd& operator=(AsyncFd&&) noexcept;
  ~AsyncFd();

  [[nodiscard]] int get() const;
  Task<> readable();
  Task<> writable();
  // Ends when the other end has closed or been reset, whatever is unread. It counts as the reader.
  Task<> hung_up();
  // Says that a read has just taken all there was. That holds until the loop hears otherwise, and
  // meanwhile readable() costs no system call.
  void note_drained();
  [[nodiscard]] bool is_drained() const;
  // Before its time. Calls on get() then fail with EBADF, and later waits end at once.
  void close();

 private:
  struct Impl;
  explicit AsyncFd(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace sandbar::net
