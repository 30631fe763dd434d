#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "base/async.h"
#include "base/metrics.h"
#include "objects/object.h"
#include "store/quiet_log.h"

namespace sandbar {

// How long to wait after so many failures in a row: doubling from 5 ms to 30 s, with jitter.
Duration backoff(Executor& executor, int failures);

// Runs `reconcile` for keys that need a look: never twice at once for one key, and once however
// often the key was added meanwhile. A failure is logged and tried again after backoff().
// Destruction cancels the work. For its executor's thread alone.
class WorkQueue {
 public:
  using Reconcile = std::function<Task<Result<>>(Key)>;

  // `name` labels its metrics.
  WorkQueue(Executor& executor, std::string name, size_t workers, Reconcile reconcile);
  ~WorkQueue() { depth_.set(0); }

  // Until this is called keys only gather, so that caches can fill first. Those then take
  // turns with keys that are added later, so that a restart keeps no new work waiting.
  void start();
  // `reconcile` never runs from within these.
  void add(const Key& key);
  // Of several times asked for one key, the earliest holds. A reconcile clears it as it begins, and
  // asks again if it still has something to wait for.
  void add_at(const Key& key, Time time);

 private:
  struct Entry {
    bool wanted = false;
    bool running = false;
    int failures = 0;
    Time queued;
    std::optional<Time> due;
    Subscription timer;
  };

  Task<> work();
  Task<Result<>> attempt(Key key);
  void settle(const Key& key, const Result<>& outcome);
  void enqueue(const Key& key, Entry& entry);
  void hire();
  Key take_next();
  void show_depth();

  Executor& executor_;
  std::string name_;
  size_t most_workers_;
  Reconcile reconcile_;
  bool started_ = false;
  bool hiring_ = false;
  size_t busy_ = 0;
  std::map<Key, Entry> entries_;
  std::deque<Key> waiting_;
  std::set<Key> backlog_;
  bool backlogs_turn_ = false;
  QuietLog log_;
  metrics::Gauge depth_;
  metrics::Timing wait_time_;
  metrics::Timing work_time_;
  metrics::Counter errors_;
  TaskGroup workers_;
};

}  // namespace sandbar
