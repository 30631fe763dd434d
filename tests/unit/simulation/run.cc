#include "simulation/run.h"

#include "simulation/processes.h"
#include "simulation/tenancies.h"
#include "simulation/users.h"

namespace sandbar::simulation {
namespace {

constexpr int kSteps = 60;
constexpr Duration kTimeToSettle = 15min;
constexpr Duration kTimeAtRest = 5min;
// An E2B sandbox whose answer was lost ends at its timeout, and a SandboxClaim an hour after it.
constexpr Duration kTimeToClear = 2h;

// Each run has some kinds of fault and lacks others, since one kind can hide what another would
// show.
Faults choose_faults(Dice& dice) {
  const auto odds = [&dice](int most_often) {
    return dice.one_in(3) ? 0 : most_often * (1 + dice.below(4));
  };
  return {.crash = odds(25),
          .refusal = odds(15),
          .lost_answer = odds(15),
          .late_write = odds(15),
          .conflict = odds(10),
          .broken_watch = odds(40),
          .failed_hook = odds(4),
          .lost_pod = odds(5),
          .most_latency = dice.pick(std::array<Duration, 3>{1ms, 10ms, 50ms}),
          .most_lag = dice.pick(std::array<Duration, 3>{1ms, 100ms, 1s})};
}

class Run {
 public:
  explicit Run(Stage& stage) : stage_(stage), processes_(stage) {
    // With fewer APIs, each gets more of the steps.
    const int apis = 1 + stage.dice.below(7);
    stage.executor.run_for(5s);
    if ((apis & 1) != 0) {
      users_.push_back(kruise_users(stage, tenancies_));
      users_.push_back(e2b_users(stage, processes_, tenancies_));
      users_.push_back(upgrade_users(stage, agents_));
    }
    if ((apis & 2) != 0) users_.push_back(opensandbox_users(stage));
    if ((apis & 4) != 0) users_.push_back(agentsandbox_users(stage));
    stage.executor.run_for(5s);
  }

  void storm(const Faults& faults) {
    Dice& dice = stage_.dice;
    stage_.faults = faults;
    const Duration longest_gap = dice.pick(std::array<Duration, 3>{50ms, 500ms, 3s});
    for (int step = 0; step < kSteps && stage_.outcome.broken_rule.empty(); ++step) {
      users_.at(dice.below(static_cast<int>(users_.size())))->act();
      stage_.node.start_time = 1ms + dice.up_to(500ms);
      stage_.executor.run_for(dice.up_to(longest_gap));
      if (dice.one_in(faults.lost_pod)) lose_a_pod();
    }
  }

  // The leader that stays is not restarted, which could hide that it is stuck.
  void settle() {
    stage_.trace("the faults stop");
    stage_.faults = {.most_latency = stage_.faults.most_latency};
    processes_.keep_one_leader();
    if (!comes_to_rest(kTimeToSettle)) return;
    for (const auto& users : users_) users->check_settled();
  }

  void clear() {
    stage_.trace("the users leave");
    for (const auto& users : users_) users->leave();
    if (!comes_to_rest(kTimeToClear)) return;
    for (const Kind& kind : kinds::all()) {
      if (kind.plural == "namespaces") continue;
      for (const ObjectPtr& object : stage_.all(kind)) stage_.require(false, "it leaks", *object);
    }
  }

 private:
  void lose_a_pod() {
    std::vector<ObjectPtr> pods = stage_.all(kinds::pod());
    std::erase_if(pods, [](const ObjectPtr& pod) { return pod->name().starts_with(kSteadySet); });
    if (!pods.empty()) stage_.lose(*stage_.dice.pick(pods));
  }

  bool comes_to_rest(Duration time) {
    constexpr int64_t kMostWrites = 20'000;
    const int64_t limit = stage_.writes() + kMostWrites;
    for (; time > 0s && stage_.writes() < limit; time -= 10s) stage_.executor.run_for(10s);
    const int64_t writes = stage_.writes();
    stage_.executor.run_for(time > 0s ? 10s : kTimeAtRest);
    stage_.require(stage_.writes() == writes, "the writes never end", "see the trace");
    return stage_.outcome.broken_rule.empty();
  }

  Stage& stage_;
  Agents agents_{stage_};
  Tenancies tenancies_{stage_, agents_};
  Processes processes_;
  std::vector<std::unique_ptr<Users>> users_;
};

}  // namespace

Outcome run(unsigned seed, bool traced) {
  Stage stage(seed, traced);
  const Faults faults = choose_faults(stage.dice);
  stage.faults = {.most_latency = faults.most_latency, .most_lag = faults.most_lag};
  stage.leaders = 1 + stage.dice.below(2);
  if (stage.leaders > 1) stage.count("faults: runs with two leaders");
  try {
    Run run(stage);
    run.storm(faults);
    if (stage.outcome.broken_rule.empty()) run.settle();
    if (stage.outcome.broken_rule.empty()) run.clear();
  } catch (const std::exception& error) {
    stage.require(false, "an exception", error.what());
  }
  stage.outcome.counts["writes"] = stage.writes();
  return stage.outcome;
}

}  // namespace sandbar::simulation
