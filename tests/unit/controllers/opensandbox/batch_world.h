#pragma once

#include "controllers/dialect.h"
#include "objects/opensandbox.h"
#include "store/embedded/embedded_store.h"
#include "support/helpers.h"
#include "support/paper_host.h"
#include "support/remote_store.h"
#include "support/virtual_executor.h"

namespace sandbar::opensandbox {

// The real store and the dialect's controllers, on a virtual clock.
struct BatchWorld {
  struct Leader {
    Leader(BatchWorld& world, unsigned seed)
        : link(world.executor, *world.store, seed),
          caches(world.executor, link),
          context{world.executor, caches,       world.host,    world.connections,
                  world.vault,    world.events, world.settings},
          dialect(make_dialect(context)) {
      starting.spawn(start());
    }
    Task<> start() {
      co_await caches.wait_synced();
      dialect->start();
    }

    RemoteStore link;
    Caches caches;
    Context context;
    std::unique_ptr<Dialect> dialect;
    TaskGroup starting;
  };

  // As a crash would: whatever the controllers were doing is dropped where it stands.
  void restart() {
    leader.reset();
    leader = std::make_unique<Leader>(*this, 1);
  }
  void run(Duration span = 2s) { executor.run_for(span); }

  static std::string pod_template(std::string_view image = "img") {
    return fmt::format("template: {{spec: {{containers: [{{name: main, image: {}}}]}}}}", image);
  }
  // `spec` is the inside of a YAML flow mapping.
  static Object manifest(const Kind& kind, std::string name, std::string_view spec) {
    Object object = kind.make({"default", std::move(name)});
    place(object.json(), {"spec"}) = yaml(fmt::format("{{{}}}", spec));
    return object;
  }
  static Object pool_manifest(std::string name, std::array<int, 4> bounds, std::string_view recycle,
                              std::string_view image = "img") {
    return manifest(
        pool_kind(), std::move(name),
        fmt::format("{}, recycleStrategy: {{type: {}}}, capacitySpec: {{bufferMin: {}, "
                    "bufferMax: {}, poolMin: {}, poolMax: {}}}",
                    pod_template(image), recycle, bounds[0], bounds[1], bounds[2], bounds[3]));
  }

  Result<ObjectPtr> try_create(const Object& object) {
    return executor.finish(store->create(*kinds::of(object).value(), object));
  }
  ObjectPtr create(const Object& object) { return try_create(object).value(); }
  // The bounds are bufferMin, bufferMax, poolMin and poolMax.
  void add_pool(std::array<int, 4> bounds, std::string_view recycle = "Delete",
                std::string_view image = "img") {
    create(pool_manifest("pool", bounds, recycle, image));
    run();
  }
  void add_batch(std::string name, std::string_view spec) {
    create(manifest(batch_kind(), std::move(name), spec));
    run();
  }
  void patch(const Kind& kind, std::string name, const Json& change) {
    executor.finish(store->patch(kind, {"default", std::move(name)}, change)).value();
  }
  void edit(const Kind& kind, std::string name, std::string_view spec) {
    patch(kind, std::move(name), yaml(fmt::format("{{spec: {{{}}}}}", spec)));
    run();
  }
  void annotate(const Kind& kind, std::string name, std::string_view key, Json value) {
    Json change;
    place(change, {"metadata", "annotations", key}) = std::move(value);
    patch(kind, std::move(name), change);
    run();
  }
  void set_status(const Kind& kind, std::string name, Json status) {
    Object object = *get(kind, std::move(name));
    place(object.json(), {"status"}) = std::move(status);
    executor.finish(store->update_status(kind, object)).value();
  }
  void remove(const Kind& kind, std::string name) {
    executor.finish(store->remove(kind, {"default", std::move(name)}, {})).value();
    run();
  }
  // Null if there is none.
  ObjectPtr get(const Kind& kind, std::string name) {
    const auto found = executor.finish(store->get(kind, {"default", std::move(name)}));
    return found ? *found : nullptr;
  }
  std::vector<ObjectPtr> list(const Kind& kind) {
    return executor.finish(store->list(kind, {})).value().items;
  }

  ObjectPtr batch(std::string name) { return get(batch_kind(), std::move(name)); }
  ObjectPtr pod(std::string name) { return get(kinds::pod(), std::move(name)); }
  std::vector<std::string> members(std::string name) { return members_of(*batch(std::move(name))); }
  std::set<std::string> pod_uids() {
    std::set<std::string> uids;
    for (const ObjectPtr& each : list(kinds::pod())) uids.emplace(each->uid());
    return uids;
  }
  static std::string counts(const Object& object, std::initializer_list<std::string_view> fields) {
    std::vector<std::string> values;
    for (const std::string_view field : fields)
      values.push_back(to_json(object.status()[field].json()));
    return join(values, " ");
  }
  std::string pool_counts(std::string name = "pool") {
    return counts(*get(pool_kind(), std::move(name)),
                  {"total", "allocated", "available", "updated"});
  }
  std::string batch_counts(std::string name) {
    return counts(*batch(std::move(name)), {"replicas", "allocated", "ready"});
  }
  std::string task_counts(std::string name) {
    return counts(*batch(std::move(name)),
                  {"taskPending", "taskRunning", "taskSucceed", "taskFailed", "taskUnknown"});
  }
  // "<reason>: <message>", or nothing.
  static std::string condition(const ObjectPtr& object, std::string_view type = kBlockedCondition) {
    const JsonView found = find_condition(object->status(), type);
    return found.present() ? found["reason"].string() + ": " + found["message"].string() : "";
  }
  // Whether the controllers write nothing for a minute.
  bool is_at_rest() {
    leader->link.writes.clear();
    run(1min);
    return leader->link.writes.empty();
  }

  TempDir dir;
  VirtualExecutor executor;
  std::unique_ptr<Store> store = open_embedded_store(executor, dir.path() / "db").value();
  PaperHost host{executor, *store};
  net::ConnectionPool connections{executor};
  Vault vault{"key"};
  LoggedEvents events;
  Settings settings;
  std::unique_ptr<Leader> leader = std::make_unique<Leader>(*this, 1);
};

inline testing::AssertionResult mentions(std::string_view text, std::string_view fragment) {
  if (text.find(fragment) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << quote(text, 1000) << " lacks " << quote(fragment);
}

}  // namespace sandbar::opensandbox
