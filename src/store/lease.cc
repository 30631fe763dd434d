#include "store/lease.h"

#include "base/async.h"
#include "base/log.h"
#include "base/metrics.h"
#include "store/quiet_log.h"

namespace sandbar {
namespace {

constexpr Duration kLeaseLookInterval = 2s;

std::string_view holder_of(const Object& lease) { return lease.spec()["holderIdentity"].text(); }

// Every span is measured by a timer, so not even this machine's date matters. The leader counts
// from before it sent a renewal and a follower from after it saw it, so the leader stops first.
class LeaseElection final : public LeaderElection {
 public:
  LeaseElection(Executor& executor, Store& store, LeaseOptions options,
                std::function<Task<>()> lead)
      : executor_(executor),
        store_(store),
        options_(std::move(options)),
        lead_(std::move(lead)),
        name_("lease " + options_.key.to_string()),
        log_(executor),
        gauge_("sandbar_leader", "1 while this process holds the lease.",
               {{"lease", options_.key.name}}),
        changed_(executor) {
    Watcher watcher;
    watcher.replaced = [this](const Listing& listing) {
      observe(listing.items.empty() ? nullptr : listing.items.front(), listing.version);
    };
    watcher.written = [this](const ObjectPtr& lease) { observe(lease, lease->version()); };
    watcher.removed = [this](const ObjectPtr& lease) { observe(nullptr, lease->version()); };
    watch_ = store.watch(kind_, {.ns = options_.key.ns, .name = options_.key.name}, watcher);
    campaign_.spawn(campaign());
  }
  ~LeaseElection() override { stop_work(); }

  [[nodiscard]] bool leading() const override { return leading_; }

  Task<> resign() override {
    campaign_.cancel();
    watch_ = {};
    stop_work();
    co_await release();
  }

 private:
  Task<> campaign() {
    while (true) {
      while (!open_) co_await changed_.wait();
      const bool won = co_await renew();
      if (won) {
        co_await hold();
      } else {
        co_await sleep_for(executor_, options_.retry_period / 4);
      }
    }
  }

  Task<> hold() {
    log::info("{}: now leading, as {}", name_, options_.identity);
    leading_ = true;
    gauge_.set(1);
    work_.spawn(lead_());
    for (bool renewed = true; leading_ && work_.size() > 0;) {
      co_await sleep_for(executor_, options_.retry_period / (renewed ? 1 : 4));
      if (leading_) renewed = co_await renew();
    }
    if (!leading_) co_return;
    lose("its work has ended");
    co_await release();
    co_await sleep_for(executor_, options_.duration);
  }

  // Takes the lease or keeps it.
  Task<bool> renew() {
    overdue_ = false;
    Subscription deadline = executor_.call_after(options_.renew_deadline, [this] {
      overdue_ = true;
      lose("it could not be renewed");
    });
    // A hung attempt leaves time for another.
    const Result<> written =
        co_await with_timeout(executor_, options_.renew_deadline / 2, "write it", write_own());
    if (!written && !written.failed_with(Code::kConflict)) {
      log_.warn("", fmt::format("{}: {}", name_, written.error().message));
    }
    if (!written || overdue_ || !seen_ || holder_of(*seen_) != options_.identity) co_return false;
    deadline_ = std::move(deadline);
    co_return true;
  }

  Task<Result<>> write_own() {
    const bool exists = seen_ != nullptr;
    Object lease = exists ? *seen_ : kind_.make(options_.key);
    const bool ours = holder_of(lease) == options_.identity;
    const int64_t transitions = exists ? lease.spec()["leaseTransitions"].integer() + 1 : 0;
    const std::string now = format_time(executor_.now(), 6);
    Json& spec = place(lease.json(), {"spec"});
    if (!ours) {
      place(spec, {"holderIdentity"}) = options_.identity;
      place(spec, {"acquireTime"}) = now;
      place(spec, {"leaseTransitions"}) = transitions;
    }
    place(spec, {"renewTime"}) = now;
    place(spec, {"leaseDurationSeconds"}) =
        std::chrono::ceil<std::chrono::seconds>(options_.duration).count();
    may_hold_ = true;
    Task<Result<ObjectPtr>> write =
        exists ? store_.update(kind_, std::move(lease)) : store_.create(kind_, std::move(lease));
    const Result<ObjectPtr> written = co_await write;
    if (written) {
      observe(*written, (*written)->version());
      co_return {};
    }
    const bool outdated = written.failed_with(Code::kConflict) ||
                          written.failed_with(exists ? Code::kNotFound : Code::kAlreadyExists);
    if (!outdated) co_return written.error();
    // The watch may be stuck.
    const Result<ObjectPtr> found = co_await store_.get(kind_, options_.key);
    if (!found && !found.failed_with(Code::kNotFound)) co_return found.error();
    if (found) seen_version_ = 0;
    observe(found ? *found : nullptr, found ? (*found)->version() : seen_version_);
    co_return Error{Code::kConflict};
  }

  void observe(const ObjectPtr& lease, uint64_t version) {
    if (version < seen_version_) return;
    seen_version_ = version;
    const ObjectPtr before = std::exchange(seen_, lease);
    changed_.notify();
    if (!lease) {
      // Whoever held a lease that was deleted may still be at work.
      if (!timing_) open_ = true;
      return;
    }
    if (before && before->spec().json() == lease->spec().json()) return;
    const std::string_view holder = holder_of(*lease);
    if (holder != options_.identity) lose("it was given to another");
    open_ = holder.empty() || holder == options_.identity;
    timing_ = !open_;
    expiry_ = {};
    if (open_) return;
    if (!before || holder_of(*before) != holder)
      log::info("{}: following {}", name_, quote(holder));
    const int64_t seconds = lease->spec()["leaseDurationSeconds"].integer();
    const Duration duration =
        seconds > 0 && seconds <= INT32_MAX ? std::chrono::seconds(seconds) : options_.duration;
    expiry_ = executor_.call_after(duration, [this] {
      open_ = true;
      timing_ = false;
      changed_.notify();
    });
  }

  void lose(std::string_view why) {
    if (leading_) log::warn("{}: no longer leading: {}", name_, why);
    stop_work();
  }

  void stop_work() {
    if (!std::exchange(leading_, false)) return;
    work_.cancel();
    gauge_.set(0);
  }

  Task<> release() {
    if (!std::exchange(may_hold_, false)) co_return;
    const Result<> released =
        co_await with_timeout(executor_, options_.retry_period, "write it", write_vacant());
    if (!released) log::warn("{} is left to expire: {}", name_, released.error().message);
  }

  Task<Result<>> write_vacant() {
    // A renewal that was cancelled may yet land in between.
    for (int tries = 1;; ++tries) {
      CO_TRY_ASSIGN(const ObjectPtr found, co_await store_.get(kind_, options_.key));
      if (holder_of(*found) != options_.identity) co_return {};
      Object lease = *found;
      place(lease.json(), {"spec", "holderIdentity"}) = "";
      place(lease.json(), {"spec", "leaseDurationSeconds"}) = 1;
      place(lease.json(), {"spec", "renewTime"}) = format_time(executor_.now(), 6);
      const Result<ObjectPtr> written = co_await store_.update(kind_, std::move(lease));
      if (written) co_return {};
      if (!written.failed_with(Code::kConflict) || tries == 3) co_return written.error();
    }
  }

  Executor& executor_;
  Store& store_;
  const Kind& kind_ = kinds::at("coordination.k8s.io", "leases");
  LeaseOptions options_;
  std::function<Task<>()> lead_;
  std::string name_;
  QuietLog log_;
  metrics::Gauge gauge_;

  ObjectPtr seen_;  // Null if there is none.
  uint64_t seen_version_ = 0;
  bool open_ = false;    // It is vacant, expired or ours.
  bool timing_ = false;  // Another holds it, and `expiry_` runs.
  bool leading_ = false;
  bool may_hold_ = false;
  bool overdue_ = false;  // A deadline passed during this renewal, as when the process was frozen.
  Signal changed_;
  Subscription expiry_;
  Subscription deadline_;
  Subscription watch_;
  TaskGroup work_;
  TaskGroup campaign_;
};

}  // namespace

std::unique_ptr<LeaderElection> LeaderElection::start(Executor& executor, Store& store,
                                                      LeaseOptions options,
                                                      std::function<Task<>()> lead) {
  return std::make_unique<LeaseElection>(executor, store, std::move(options), std::move(lead));
}

Task<> wait_until_unheld(Executor& executor, Store& store, Key lease) {
  QuietLog quiet(executor);
  for (;;) {
    const auto found = co_await store.get(kinds::at("coordination.k8s.io", "leases"), lease);
    if (found.failed_with(Code::kNotFound) || found.failed_with(Code::kForbidden)) co_return;
    if (found) {
      const JsonView spec = (*found)->spec();
      const Time end = time_of(spec["renewTime"]).value_or(Time()) +
                       std::chrono::seconds(spec["leaseDurationSeconds"].integer());
      if (holder_of(**found).empty() || end < executor.now()) co_return;
    }
    quiet.warn(
        "", fmt::format("waiting for the lease {}: {}", lease.to_string(),
                        found ? quote(holder_of(**found)) + " holds it" : found.error().message));
    co_await sleep_for(executor, kLeaseLookInterval);
  }
}

}  // namespace sandbar
