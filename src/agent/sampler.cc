#include "agent/sampler.h"

#include "base/history_protocol.h"
#include "base/json.h"

namespace sandbar::agent {

Sampler::Sampler(Executor& executor, std::function<Usage()> measure)
    : executor_(executor), measure_(std::move(measure)), measured_at_(executor.now()) {}

void Sampler::stir() {
  interval_ = kInterval;
  const Time now = executor_.now();
  if (due_ && *due_ <= now + kInterval) return;
  // Nothing has run meanwhile, so that time must not water down the next figure.
  if (!due_ && alone_) measured_at_ = now;
  sample_after(kFirstDelay);
}

void Sampler::forget() { samples_ = {}; }

void Sampler::sample_after(Duration delay) {
  due_ = executor_.now() + delay;
  timer_ = executor_.call_after(delay, [this] { sample(); });
}

void Sampler::sample() {
  Sample taken{.time = executor_.now(), .usage = measure_()};
  const Duration used = taken.usage.cpu_time - std::exchange(cpu_time_, taken.usage.cpu_time);
  const Duration passed = taken.time - std::exchange(measured_at_, taken.time);
  // CPU time comes in ticks, which a shorter span would blow up.
  taken.millicores = std::max<int64_t>(used * 1000 / std::max(passed, kFirstDelay), 0);
  alone_ = taken.usage.agent_alone;
  if (samples_.size() == history_protocol::kMostSamples) thin_out();
  // Clients tell samples apart by their second.
  using std::chrono::seconds;
  if (!samples_.empty() && floor<seconds>(samples_.back().time) >= floor<seconds>(taken.time)) {
    samples_.pop_back();
  }
  samples_.push_back(taken);

  const bool quiet = taken.millicores < kQuietMillicores;
  if (quiet && alone_) {
    due_.reset();
    timer_ = {};
    return;
  }
  if (!quiet) interval_ = kInterval;
  sample_after(interval_);
  if (quiet) interval_ = std::min(interval_ * 4, kLongestInterval);
}

// Joins the older half in pairs, so that the history still reaches back to the start.
void Sampler::thin_out() {
  const size_t pairs = samples_.size() / 4;
  for (size_t at = 0; at < pairs; ++at) {
    Sample joined = samples_[(2 * at) + 1];
    joined.millicores = (joined.millicores + samples_[2 * at].millicores) / 2;
    samples_[at] = joined;
  }
  const auto joined_end = samples_.begin() + static_cast<ptrdiff_t>(pairs);
  samples_.erase(joined_end, joined_end + static_cast<ptrdiff_t>(pairs));
}

std::string Sampler::report(bool last_only) {
  if (samples_.empty() || executor_.now() - samples_.back().time >= kInterval) sample();
  JsonArray rows;
  for (const auto& [time, millicores, usage] :
       std::span(samples_).last(last_only ? 1 : samples_.size())) {
    rows.emplace_back(JsonArray{time.time_since_epoch() / 1s, millicores, usage.cores,
                                usage.memory_used, usage.memory_cached, usage.memory_total,
                                usage.disk_used, usage.disk_total});
  }
  return to_json(rows);
}

}  // namespace sandbar::agent
