#include "simulation/flaky_store.h"

namespace sandbar::simulation {
namespace {

constexpr Duration kLatestWrite = 200ms;
constexpr Duration kLongestWatchGap = 5s;

template <class T>
Task<> land_late(Executor& executor, Duration delay, Task<Result<T>> request) {
  co_await sleep_for(executor, delay);
  std::ignore = co_await request;
}

}  // namespace

struct FlakyStore::Watch {
  const Kind* kind;
  ListOptions options;
  Watcher watcher;
  bool broken = false;
  Subscription source;
  Subscription mending;
};

FlakyStore::FlakyStore(Stage& stage, std::string process, Callback crash)
    : stage_(stage),
      process_(std::move(process)),
      crash_(std::move(crash)),
      remote_(stage.executor, *stage.store, stage.dice.roll()) {
  remote_.most_lag = stage.faults.most_lag;
}

bool FlakyStore::strikes(int odds, std::string_view fault) {
  if (!stage_.dice.one_in(odds)) return false;
  stage_.count(fmt::format("faults: {}", fault));
  stage_.trace(fmt::format("{}: {}", process_, fault));
  return true;
}

template <class T>
Task<Result<T>> FlakyStore::read(Task<Result<T>> request) {
  co_await sleep_for(stage_.executor, stage_.dice.up_to(stage_.faults.most_latency));
  if (strikes(stage_.faults.refusal, "refusals")) co_return fail(Code::kUnavailable, "refused");
  Result<T> answer = co_await request;
  co_await sleep_for(stage_.executor, stage_.dice.up_to(stage_.faults.most_latency));
  co_return answer;
}

template <class T>
Task<Result<T>> FlakyStore::write(const Kind& kind, Key key, Task<Result<T>> request) {
  const Faults& faults = stage_.faults;
  Executor& executor = stage_.executor;
  co_await sleep_for(executor, stage_.dice.up_to(faults.most_latency));
  if (crashed_) co_await std::suspend_always();
  stage_.trace(fmt::format("{} writes {} {}", process_, kind.resource(), key.name));
  if (strikes(faults.refusal, "refusals")) co_return fail(Code::kUnavailable, "refused");
  if (strikes(faults.late_write, "late writes")) {
    const Duration delay = stage_.dice.up_to(kLatestWrite);
    stage_.late_writes.spawn(land_late(executor, delay, std::move(request)));
    co_return fail(Code::kUnavailable, "the connection was reset");
  }
  if (stage_.find(kind, key.name) && strikes(faults.conflict, "conflicts")) {
    Json edit;
    place(edit, {"metadata", "annotations", "stranger"}) = std::to_string(stage_.writes());
    std::ignore = co_await stage_.store->patch(kind, key, std::move(edit));
  }
  Result<T> answer = co_await request;
  if (strikes(faults.crash, "crashes")) {
    crashed_ = true;
    crashing_ = executor.call_after(0s, crash_);
  }
  co_await sleep_for(executor, stage_.dice.up_to(faults.most_latency));
  if (strikes(faults.lost_answer, "lost answers")) co_return fail(Code::kTimeout, "no answer");
  co_return answer;
}

Task<Result<ObjectPtr>> FlakyStore::get(const Kind& kind, Key key) {
  return read(stage_.store->get(kind, std::move(key)));
}

Task<Result<Listing>> FlakyStore::list(const Kind& kind, ListOptions options) {
  return read(stage_.store->list(kind, std::move(options)));
}

Task<Result<ObjectPtr>> FlakyStore::create(const Kind& kind, Object object) {
  return write(kind, object.key(), stage_.store->create(kind, object));
}

Task<Result<ObjectPtr>> FlakyStore::update(const Kind& kind, Object object) {
  return write(kind, object.key(), stage_.store->update(kind, object));
}

Task<Result<ObjectPtr>> FlakyStore::update_status(const Kind& kind, Object object) {
  return write(kind, object.key(), stage_.store->update_status(kind, object));
}

Task<Result<ObjectPtr>> FlakyStore::patch(const Kind& kind, Key key, Json patch) {
  return write(kind, key, stage_.store->patch(kind, key, std::move(patch)));
}

Task<Result<>> FlakyStore::remove(const Kind& kind, Key key, DeleteOptions options) {
  return write(kind, key, stage_.store->remove(kind, key, std::move(options)));
}

Subscription FlakyStore::watch(const Kind& kind, ListOptions options, Watcher watcher) {
  auto watch = std::make_shared<Watch>(Watch{&kind, std::move(options), std::move(watcher)});
  connect(*watch);
  return Subscription([watch] {});
}

void FlakyStore::connect(Watch& watch) {
  Watcher relay{.replaced = watch.watcher.replaced};
  relay.written = [this, &watch](const ObjectPtr& object) {
    if (passes(watch)) watch.watcher.written(object);
  };
  relay.removed = [this, &watch](const ObjectPtr& object) {
    if (passes(watch)) watch.watcher.removed(object);
  };
  watch.source = remote_.watch(*watch.kind, watch.options, std::move(relay));
  watch.broken = false;
}

bool FlakyStore::passes(Watch& watch) {
  if (!watch.broken && strikes(stage_.faults.broken_watch, "broken watches")) {
    watch.broken = true;
    watch.mending = stage_.executor.call_after(stage_.dice.up_to(kLongestWatchGap),
                                               [this, &watch] { connect(watch); });
  }
  return !watch.broken;
}

}  // namespace sandbar::simulation
