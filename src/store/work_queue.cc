#include "store/work_queue.h"

namespace sandbar {
namespace {

// Whether every other key is likely to fail in the same way.
bool is_outage(Code code) {
  return code == Code::kUnavailable || code == Code::kTimeout || code == Code::kUnauthenticated ||
         code == Code::kForbidden || code == Code::kExhausted;
}

}  // namespace

WorkQueue::WorkQueue(Executor& executor, std::string name, size_t workers, Reconcile reconcile)
    : executor_(executor),
      name_(std::move(name)),
      most_workers_(workers),
      reconcile_(std::move(reconcile)),
      log_(executor),
      depth_("sandbar_queue_depth", "Keys that wait for a worker.", {{"queue", name_}}),
      wait_time_("sandbar_queue_wait_seconds", "How long keys waited.", {{"queue", name_}}),
      work_time_("sandbar_reconcile_seconds", "How long reconciles took.", {{"queue", name_}}),
      errors_("sandbar_reconcile_errors_total", "Reconciles that failed, lost races aside.",
              {{"queue", name_}}) {}

void WorkQueue::start() {
  started_ = true;
  hire();
}

void WorkQueue::add(const Key& key) {
  Entry& entry = entries_[key];
  const bool has_news = started_ && backlog_.erase(key) > 0;
  if ((std::exchange(entry.wanted, true) && !has_news) || entry.running) return;
  enqueue(key, entry);
  hire();
}

void WorkQueue::enqueue(const Key& key, Entry& entry) {
  entry.queued = executor_.now();
  if (started_) {
    waiting_.push_back(key);
  } else {
    backlog_.insert(key);
  }
  show_depth();
}

Key WorkQueue::take_next() {
  backlogs_turn_ = !backlog_.empty() && (waiting_.empty() || !backlogs_turn_);
  if (backlogs_turn_) return std::move(backlog_.extract(backlog_.begin()).value());
  Key key = std::move(waiting_.front());
  waiting_.pop_front();
  return key;
}

void WorkQueue::show_depth() { depth_.set(static_cast<double>(waiting_.size() + backlog_.size())); }

void WorkQueue::add_at(const Key& key, Time time) {
  Entry& entry = entries_[key];
  if (entry.due && *entry.due <= time) return;
  entry.due = time;
  entry.timer = executor_.call_after(time - executor_.now(), [this, key] { add(key); });
}

// One worker at a time waits for its turn, and hires the next as it takes a key. So a long queue
// goes one key a turn, and requests are served in between.
void WorkQueue::hire() {
  if (!started_ || hiring_ || (waiting_.empty() && backlog_.empty()) || busy_ >= most_workers_)
    return;
  hiring_ = true;
  workers_.spawn(work());
}

Task<> WorkQueue::work() {
  co_await next_turn(executor_);
  const Key key = take_next();
  show_depth();
  Entry& entry = entries_[key];
  const Time began = executor_.now();
  wait_time_.observe(began - entry.queued);
  entry = {.running = true, .failures = entry.failures};
  hiring_ = false;
  ++busy_;
  hire();
  const Result<> outcome = co_await attempt(key);
  work_time_.observe(executor_.now() - began);
  --busy_;
  settle(key, outcome);
  hire();
}

Task<Result<>> WorkQueue::attempt(Key key) {
  try {
    co_return co_await reconcile_(std::move(key));
  } catch (const std::exception& error) {
    co_return fail(Code::kInternal, "{}", error.what());
  }
}

void WorkQueue::settle(const Key& key, const Result<>& outcome) {
  Entry& entry = entries_[key];
  entry.running = false;
  entry.failures = outcome ? 0 : entry.failures + 1;
  if (!outcome) {
    // Losing a race to another writer is ordinary.
    if (!outcome.failed_with(Code::kConflict)) {
      errors_.add();
      const Error& error = outcome.error();
      const std::string line = fmt::format("{} {}: {}", name_, key.to_string(), error.message);
      log_.warn(is_outage(error.code) ? std::to_string(static_cast<int>(error.code)) : line, line);
    }
    add_at(key, executor_.now() + backoff(executor_, entry.failures));
  }
  if (entry.wanted) {
    enqueue(key, entry);
  } else if (!entry.due) {
    entries_.erase(key);
  }
}

Duration backoff(Executor& executor, int failures) {
  const Duration most = std::min<Duration>(10ms * (1 << std::clamp(failures - 1, 0, 12)), 30s);
  const auto chance = static_cast<unsigned char>(executor.random_bytes(1)[0]);
  return most / 2 + most * chance / 512;
}

}  // namespace sandbar
