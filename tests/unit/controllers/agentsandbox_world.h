#pragma once

#include "controllers/dialect.h"
#include "objects/agentsandbox.h"
#include "support/remote_store.h"
#include "support/world.h"

namespace sandbar::agentsandbox {

// The agent-sandbox controllers, each leader behind a network of its own.
class AgentSandboxWorld : public World {
 protected:
  struct Leader {
    Leader(AgentSandboxWorld& world, unsigned seed)
        : remote(world.executor, *world.store, seed),
          caches(world.executor, remote),
          dialect(make_dialect({world.executor, caches, world.node, world.connections, world.vault,
                                world.events, world.settings})) {
      world.executor.run_for(0s);
      dialect->start();
    }
    RemoteStore remote;
    Caches caches;
    std::unique_ptr<Dialect> dialect;
  };

  static constexpr std::string_view kVolume =
      "volumeClaimTemplates: [{metadata: {name: data}, spec: {}}]";

  static Object made(const Kind& kind, std::string name, std::string_view fields) {
    return with(kind.make({"default", std::move(name)}), fields);
  }
  // A Sandbox or a SandboxTemplate. `more` is the inside of a flow mapping, merged into its spec.
  static Object running(const Kind& kind, std::string name, std::string_view more = "",
                        std::string_view image = "img") {
    const auto pod = fmt::format(
        "spec: {{podTemplate: {{spec: {{containers: [{{name: main, image: {}}}]}}}}}}", image);
    return with(made(kind, std::move(name), pod), fmt::format("spec: {{{}}}", more));
  }
  static Object claim_of(std::string name, std::string_view more = "") {
    return with(made(claim_kind(), std::move(name), "spec: {warmPoolRef: {name: pool}}"),
                fmt::format("spec: {{{}}}", more));
  }

  void settle(Duration time = 1s) { executor.run_for(time); }
  ObjectPtr create_and_settle(const Object& object, Duration time = 1s) {
    create(object);
    settle(time);
    return get(*kinds::of(object).value(), std::string(object.name()));
  }
  void warm(int replicas, std::string_view more = "", std::string_view image = "img") {
    create(running(template_kind(), "tpl", more, image));
    create_and_settle(
        made(pool_kind(), "pool",
             fmt::format("spec: {{replicas: {}, sandboxTemplateRef: {{name: tpl}}}}", replicas)));
  }
  void set_status(const Kind& kind, std::string name, std::string_view change) {
    Object object = *get(kind, std::move(name));
    merge_patch(place(object.json(), {"status"}), yaml(change));
    executor.finish(store->update_status(kind, object)).value();
  }

  // "<status> <reason>: <message>", or "absent".
  std::string condition(const Kind& kind, std::string name, std::string_view type = "Ready") {
    const ObjectPtr object = get(kind, std::move(name));
    const JsonView found = object ? find_condition(object->status(), type) : JsonView();
    if (!found.present()) return "absent";
    return fmt::format("{} {}: {}", found["status"].text(), found["reason"].text(),
                       found["message"].text());
  }
  ObjectPtr sandbox_of(std::string claim) {
    return get(sandbox_kind(),
               get(claim_kind(), std::move(claim))->status()["sandbox"]["name"].string());
  }
  std::vector<ObjectPtr> members() { return list(sandbox_kind(), kPoolLabel).items; }
  std::set<std::string> uids(const Kind& kind) {
    std::set<std::string> found;
    for (const ObjectPtr& object : list(kind).items) found.emplace(object->uid());
    return found;
  }
  std::string in(Duration time) { return format_time(executor.now() + time); }

  std::unique_ptr<Leader> leader = std::make_unique<Leader>(*this, 1);
};

inline testing::AssertionResult says(const std::string& text, std::string_view fragment) {
  if (text.find(fragment) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << quote(fragment) << " is not in " << quote(text, 1000);
}

}  // namespace sandbar::agentsandbox
