// See docs/reliability.md.
#include <chrono>
#include <iostream>

#include "base/log.h"
#include "simulation/run.h"

namespace sandbar::simulation {
namespace {

constexpr std::string_view kUsage =
    "usage: simulate FIRST COUNT [SECONDS]   runs these seeds, or as many as fit the time\n"
    "       simulate SEED                    replays one, with a trace\n";
constexpr unsigned kMostFailures = 20;
constexpr unsigned kRepeatEvery = 16;

int replay(unsigned seed) {
  const Outcome outcome = run(seed, true);
  std::cout << fmt::format("seed {}, history {:x}: {}\n", seed, outcome.digest,
                           outcome.broken_rule.empty() ? "every rule held" : outcome.broken_rule);
  return outcome.broken_rule.empty() ? 0 : 1;
}

int sweep(unsigned first, unsigned count, std::chrono::seconds limit) {
  log::set_level(log::Level::kError);
  const auto deadline = std::chrono::steady_clock::now() + limit;
  Counts totals;
  unsigned failures = 0;
  unsigned done = 0;
  for (; done < count && failures < kMostFailures && std::chrono::steady_clock::now() < deadline;
       ++done) {
    const unsigned seed = first + done;
    Outcome outcome = run(seed, false);
    if (seed % kRepeatEvery == 0 && run(seed, false).digest != outcome.digest) {
      outcome.broken_rule = "a second run has another history";
    }
    for (const auto& [event, times] : outcome.counts) totals[event] += times;
    if (outcome.broken_rule.empty()) continue;
    ++failures;
    std::cerr << fmt::format("seed {}: {}\n", seed, outcome.broken_rule);
  }
  for (const auto& [event, times] : totals) std::cout << fmt::format("{:>12} {}\n", times, event);
  std::cout << fmt::format("{} of {} seeds failed\n", failures, done);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace sandbar::simulation

int main(int argc, char** argv) {
  using namespace sandbar;
  std::vector<unsigned> numbers;
  for (const std::string_view word : std::span(argv + 1, argc - 1)) {
    if (const auto number = parse_number<unsigned>(word)) numbers.push_back(*number);
  }
  if (argc < 2 || argc > 4 || std::ssize(numbers) != argc - 1) {
    std::cerr << fmt::format("{}", simulation::kUsage);
    return 2;
  }
  if (argc == 2) return simulation::replay(numbers[0]);
  return simulation::sweep(numbers[0], numbers[1],
                           std::chrono::seconds(argc == 4 ? numbers[2] : UINT32_MAX));
}
