#include "net/blocking_pool.h"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/log.h"

namespace sandbar::net {
namespace {

// A new thread inherits its maker's mask.
class AllSignalsBlocked {
 public:
  AllSignalsBlocked() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  AllSignalsBlocked(const AllSignalsBlocked&) = delete;
  AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;
  ~AllSignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

struct BlockingPool::Shared {
  std::mutex mutex;
  std::condition_variable wake;
  std::condition_variable thread_ended;
  std::deque<Callback> queue;
  size_t threads = 0;
  size_t idle = 0;
  bool closing = false;
};

BlockingPool::BlockingPool(Duration grace) : grace_(grace), shared_(std::make_shared<Shared>()) {}

BlockingPool::~BlockingPool() {
  std::unique_lock lock(shared_->mutex);
  shared_->closing = true;
  shared_->wake.notify_all();
  if (shared_->thread_ended.wait_for(lock, grace_, [this] { return shared_->threads == 0; }))
    return;
  log::warn("abandoning {} blocked threads and {} queued jobs", shared_->threads,
            shared_->queue.size());
  shared_->queue.clear();
}

void BlockingPool::submit(Callback work) {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->queue.size() >= shared_->idle && shared_->threads < kMaxThreads) {
    try {
      const AllSignalsBlocked blocked;
      std::thread(serve, shared_).detach();
      ++shared_->threads;
    } catch (const std::system_error&) {
      if (shared_->threads == 0) throw;  // Otherwise the work only waits its turn.
    }
  }
  shared_->queue.push_back(std::move(work));
  shared_->wake.notify_one();
}

void BlockingPool::serve(const std::shared_ptr<Shared>& shared) {
  std::unique_lock lock(shared->mutex);
  while (true) {
    ++shared->idle;
    shared->wake.wait(lock, [&] { return shared->closing || !shared->queue.empty(); });
    --shared->idle;
    if (shared->queue.empty()) break;
    Callback work = std::move(shared->queue.front());
    shared->queue.pop_front();
    lock.unlock();
    try {
      work();
    } catch (const std::exception& error) {
      log::error("blocking work ended with an exception: {}", error.what());
    }
    work = nullptr;  // What it owns may block as it is destroyed.
    lock.lock();
  }
  --shared->threads;
  shared->thread_ended.notify_all();
}

}  // namespace sandbar::net
