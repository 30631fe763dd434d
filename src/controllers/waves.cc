#include "controllers/waves.h"

namespace sandbar {
namespace {

struct Waves {
  std::vector<Task<Result<>>> jobs;
  Signal lane_ended;
  size_t next = 0;
  size_t lanes = 0;
  Result<> outcome;
};

Task<> run_lane(Executor& executor, Waves& waves) {
  while (waves.outcome && waves.next < waves.jobs.size()) {
    Result<> outcome;
    try {
      Task<Result<>> job = std::move(waves.jobs[waves.next++]);
      outcome = co_await job;
    } catch (const std::exception& error) {
      outcome = fail(Code::kInternal, "{}", error.what());
    }
    if (waves.outcome) waves.outcome = outcome;
    co_await next_turn(executor);
  }
  --waves.lanes;
  waves.lane_ended.notify();
}

}  // namespace

Task<Result<>> run_in_waves(Executor& executor, std::vector<Task<Result<>>> jobs, size_t width) {
  const size_t count = std::min(width, jobs.size());
  Waves waves{.jobs = std::move(jobs), .lane_ended = Signal(executor), .lanes = count};
  TaskGroup lanes;
  for (size_t lane = 0; lane < count; ++lane) lanes.spawn(run_lane(executor, waves));
  while (waves.lanes > 0) co_await waves.lane_ended.wait();
  co_return waves.outcome;
}

}  // namespace sandbar
