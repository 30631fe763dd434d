#pragma once

#include <deque>
#include <random>

#include "base/async.h"
#include "store/store.h"

namespace sandbar {

// A store as one client sees it across a network: it counts that client's writes, and can delay its
// calls and each of its watches by amounts of their own.
class RemoteStore final : public Store {
 public:
  RemoteStore(Executor& executor, Store& store, unsigned seed = 1)
      : executor_(executor), store_(store), random_(seed) {}

  Duration most_latency{};  // Each way.
  Duration most_lag{};
  std::set<const Kind*> stalled;  // Their events are kept back until they are taken out of this.
  // Called when a write has taken effect, before its answer sets out.
  Callback after_write;
  std::vector<std::string> writes;  // Such as "patch pods".
  size_t reads = 0;
  std::string served;  // The one namespace, if not empty.

  [[nodiscard]] std::string_view only_namespace() const override { return served; }
  Task<Result<ObjectPtr>> get(const Kind& kind, Key key) override {
    return call(store_.get(kind, std::move(key)), "", kind);
  }
  Task<Result<Listing>> list(const Kind& kind, ListOptions options) override {
    return call(store_.list(kind, std::move(options)), "", kind);
  }
  Task<Result<ObjectPtr>> create(const Kind& kind, Object object) override {
    return call(store_.create(kind, std::move(object)), "create", kind);
  }
  Task<Result<ObjectPtr>> update(const Kind& kind, Object object) override {
    return call(store_.update(kind, std::move(object)), "update", kind);
  }
  Task<Result<ObjectPtr>> update_status(const Kind& kind, Object object) override {
    return call(store_.update_status(kind, std::move(object)), "status", kind);
  }
  Task<Result<ObjectPtr>> patch(const Kind& kind, Key key, Json patch) override {
    return call(store_.patch(kind, std::move(key), std::move(patch)), "patch", kind);
  }
  Task<Result<>> remove(const Kind& kind, Key key, DeleteOptions options) override {
    return call(store_.remove(kind, std::move(key), std::move(options)), "remove", kind);
  }

  Subscription watch(const Kind& kind, ListOptions options, Watcher watcher) override {
    auto line = std::make_shared<Line>(Line{.kind = &kind, .watcher = std::move(watcher)});
    Watcher relay;
    relay.replaced = [this, &to = *line](const Listing& listing) {
      send(to, [&to, listing] { to.watcher.replaced(listing); });
    };
    relay.written = [this, &to = *line](const ObjectPtr& object) {
      send(to, [&to, object] { to.watcher.written(object); });
    };
    relay.removed = [this, &to = *line](const ObjectPtr& object) {
      send(to, [&to, object] { to.watcher.removed(object); });
    };
    line->source = store_.watch(kind, std::move(options), std::move(relay));
    return Subscription([line] {});
  }

 private:
  struct Line {
    const Kind* kind;
    Watcher watcher;
    std::deque<std::pair<Time, Callback>> events;
    Subscription timer;
    Subscription source;
  };

  Duration up_to(Duration most) { return Duration(random_() % (most.count() + 1)); }

  void send(Line& line, Callback event) {
    line.events.emplace_back(executor_.now() + up_to(most_lag), std::move(event));
    if (line.events.size() == 1) deliver(line);
  }

  void deliver(Line& line) {
    for (; !line.events.empty(); line.events.pop_front()) {
      const Duration wait =
          stalled.contains(line.kind) ? 10ms : line.events.front().first - executor_.now();
      if (wait > Duration::zero()) {
        line.timer = executor_.call_after(wait, [this, &line] { deliver(line); });
        return;
      }
      line.events.front().second();
    }
  }

  template <class T>
  Task<T> call(Task<T> request, std::string_view write, const Kind& kind) {
    if (most_latency > Duration::zero()) co_await sleep_for(executor_, up_to(most_latency));
    T answer = co_await request;
    if (write.empty()) {
      ++reads;
    } else {
      writes.push_back(fmt::format("{} {}", write, kind.plural));
      if (after_write) after_write();
    }
    if (most_latency > Duration::zero()) co_await sleep_for(executor_, up_to(most_latency));
    co_return answer;
  }

  Executor& executor_;
  Store& store_;
  std::mt19937 random_;
};

}  // namespace sandbar
