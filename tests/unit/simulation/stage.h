#pragma once

#include <map>
#include <set>

#include "controllers/context.h"
#include "simulation/dice.h"
#include "support/helpers.h"
#include "support/paper_host.h"
#include "support/virtual_executor.h"

namespace sandbar::simulation {

// How often each thing happened, so that a run which tested nothing shows.
using Counts = std::map<std::string, int64_t, std::less<>>;

struct Outcome {
  std::string broken_rule;  // The first, with its circumstances. Empty if none.
  size_t digest = 0;        // Of every write, in order.
  Counts counts;
};

// Each is the odds of one fault, as in Dice::one_in().
struct Faults {
  int crash = 0;         // After a write.
  int refusal = 0;       // Of a read or a write, which has no effect.
  int lost_answer = 0;   // To a write that has been made.
  int late_write = 0;    // It fails, and is made a little later all the same.
  int conflict = 0;      // A stranger edits the object first.
  int broken_watch = 0;  // At an event, which is lost with all up to the next list.
  int failed_hook = 0;
  int lost_pod = 0;  // At a step of the users'.
  Duration most_latency{};
  Duration most_lag{};
};

// What all of one run shares: the clock, the real store, a node on paper, and the verdict.
class Stage {
 public:
  // Either object may be null. The rest of the store is as it was just after that write.
  using Observer = std::function<void(const ObjectPtr& before, const ObjectPtr& after)>;

  Stage(unsigned seed, bool traced);

  void observe(const Kind& kind, Observer observer);
  // The truth, with no delay. These use the namespace "default".
  [[nodiscard]] std::vector<ObjectPtr> all(const Kind& kind) const;
  [[nodiscard]] ObjectPtr find(const Kind& kind, std::string_view name) const;
  [[nodiscard]] int64_t writes() const { return writes_; }

  // Users' writes, which no fault touches. The texts are the inside of a YAML flow mapping.
  void create(const Kind& kind, std::string name, std::string_view fields);
  void patch(const Kind& kind, std::string_view name, std::string_view fields);
  void remove(const Kind& kind, std::string_view name);
  void remove_all(const Kind& kind);
  // As when its node fails.
  void lose(const Object& pod);
  [[nodiscard]] bool was_lost(std::string_view pod_uid) const { return lost_.contains(pod_uid); }

  void require(bool holds, std::string_view rule, std::string_view subject);
  void require(bool holds, std::string_view rule, const Object& subject);
  // For a rule that rests on the lease. With two leaders a breach is only counted.
  void require_of_one_leader(bool holds, std::string_view rule, const Object& subject);
  void count(std::string_view event) { ++outcome.counts[std::string(event)]; }
  void trace(std::string_view text) const;

  const bool tracing;
  Outcome outcome;
  Faults faults;
  int leaders = 1;
  Dice dice;
  VirtualExecutor executor;

 private:
  TempDir folder_;

 public:
  std::unique_ptr<Store> store;
  PaperHost node{executor, *store};
  TaskGroup late_writes;

 private:
  void record(const Kind& kind, const ObjectPtr& object, bool removed);

  Time began_ = executor.now();
  int64_t writes_ = 0;
  std::map<const Kind*, std::map<Key, ObjectPtr>> objects_;
  std::multimap<const Kind*, Observer> observers_;
  std::set<std::string, std::less<>> lost_;
  std::vector<Subscription> watches_;
};

// Whether this write begins the object's removal.
inline bool is_removal(const ObjectPtr& before, const ObjectPtr& after) {
  return before && !before->deleting() && (!after || after->deleting());
}

}  // namespace sandbar::simulation
