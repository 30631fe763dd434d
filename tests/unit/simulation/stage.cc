#include "simulation/stage.h"

#include <iostream>

#include "store/embedded/embedded_store.h"

namespace sandbar::simulation {
namespace {

Key key_named(std::string_view name) { return {"default", std::string(name)}; }

Json mapping_of(std::string_view fields) { return yaml(fmt::format("{{{}}}", fields)); }

// As a merge patch.
Json changes(JsonView before, const Json& after) {
  if (!before.json().is_object() || !after.is_object()) return after;
  JsonObject changed;
  for (const auto& [name, value] : before.fields()) {
    if (!after.get_object().contains(name)) changed[name] = nullptr;
  }
  for (const auto& [name, value] : after.get_object()) {
    if (before[name].json() != value) changed[name] = changes(before[name], value);
  }
  return changed;
}

}  // namespace

Stage::Stage(unsigned seed, bool traced)
    : tracing(traced),
      dice(seed),
      executor(dice.roll()),
      store(open_embedded_store(executor, folder_.path() / "db").value()) {
  for (const Kind& kind : kinds::all()) {
    Watcher watcher;
    watcher.replaced = [](const Listing&) {};
    watcher.written = [this, &kind](const ObjectPtr& object) { record(kind, object, false); };
    watcher.removed = [this, &kind](const ObjectPtr& object) { record(kind, object, true); };
    watches_.push_back(store->watch(kind, {}, std::move(watcher)));
  }
}

// The embedded store tells of its writes in their order, across kinds.
void Stage::record(const Kind& kind, const ObjectPtr& object, bool removed) {
  const ObjectPtr after = removed ? nullptr : object;
  const ObjectPtr before = std::exchange(objects_[&kind][object->key()], after);
  if (removed) objects_[&kind].erase(object->key());
  if (removed && &kind == &kinds::pod()) node.machines.erase(std::string(object->uid()));

  ++writes_;
  outcome.digest = outcome.digest * 31 + std::hash<std::string>()(to_json(object->json()));
  if (tracing) {
    const Json old = before ? before->json() : Json();
    trace(fmt::format("{} {} {}", kind.resource(), object->name(),
                      removed ? "is gone" : to_json(changes(old, after->json()))));
  }
  for (auto [entry, end] = observers_.equal_range(&kind); entry != end; ++entry) {
    entry->second(before, after);
  }
}

void Stage::observe(const Kind& kind, Observer observer) {
  observers_.emplace(&kind, std::move(observer));
}

std::vector<ObjectPtr> Stage::all(const Kind& kind) const {
  std::vector<ObjectPtr> found;
  if (!objects_.contains(&kind)) return found;
  for (const auto& [key, object] : objects_.at(&kind)) {
    if (key.ns == "default") found.push_back(object);
  }
  return found;
}

ObjectPtr Stage::find(const Kind& kind, std::string_view name) const {
  if (!objects_.contains(&kind)) return nullptr;
  const auto found = objects_.at(&kind).find(key_named(name));
  return found == objects_.at(&kind).end() ? nullptr : found->second;
}

void Stage::create(const Kind& kind, std::string name, std::string_view fields) {
  Object object = kind.make({"default", std::move(name)});
  place(object.json(), {"metadata", "namespace"}) = "default";  // Even a Namespace needs one here.
  merge_patch(object.json(), mapping_of(fields));
  executor.finish(store->create(kind, std::move(object))).value();
}

void Stage::patch(const Kind& kind, std::string_view name, std::string_view fields) {
  executor.finish(store->patch(kind, key_named(name), mapping_of(fields))).value();
}

void Stage::remove(const Kind& kind, std::string_view name) {
  trace(fmt::format("a user removes {} {}", kind.resource(), name));
  const Result<> removed = executor.finish(store->remove(kind, key_named(name), {}));
  if (!removed.failed_with(Code::kNotFound)) removed.value();
}

void Stage::remove_all(const Kind& kind) {
  for (const ObjectPtr& object : all(kind)) remove(kind, object->name());
}

void Stage::lose(const Object& pod) {
  count("faults: lost pods");
  trace(fmt::format("pod {} is lost", pod.name()));
  lost_.emplace(pod.uid());
  executor.finish(store->remove(kinds::pod(), pod.key(), {.grace_seconds = 0})).value();
}

void Stage::require(bool holds, std::string_view rule, std::string_view subject) {
  if (holds || !outcome.broken_rule.empty()) return;
  outcome.broken_rule =
      fmt::format("{}: {}{}", rule, subject, leaders > 1 ? ", with two leaders" : "");
  trace("BROKEN " + outcome.broken_rule);
}

void Stage::require(bool holds, std::string_view rule, const Object& subject) {
  if (!holds) require(false, rule, fmt::format("{} {}", subject["kind"].text(), subject.name()));
}

void Stage::require_of_one_leader(bool holds, std::string_view rule, const Object& subject) {
  if (leaders == 1) {
    require(holds, rule, subject);
  } else if (!holds) {
    outcome.counts[fmt::format("runs with two leaders in which {}", rule)] = 1;
  }
}

void Stage::trace(std::string_view text) const {
  if (tracing) std::cerr << fmt::format("{:.6f} {}\n", (executor.now() - began_) / 1.0s, text);
}

}  // namespace sandbar::simulation
