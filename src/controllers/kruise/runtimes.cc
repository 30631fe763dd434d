#include "controllers/kruise/runtimes.h"

#include <algorithm>

#include "objects/kruise.h"
#include "objects/patch.h"
#include "objects/start_hook.h"
#include "objects/volume_mounts.h"

namespace sandbar::kruise {
namespace {

void append_missing(Json& holder, std::string_view list, JsonView entries) {
  for (const JsonView entry : entries.items()) {
    if (find_named(JsonView(holder)[list], entry["name"].text()).present()) continue;
    place_array(holder, {list}).push_back(entry.json());
  }
}

// The name of the first of `entries` that the pod's `list` has already, or empty.
std::string first_clash(JsonView list, JsonView entries) {
  for (const JsonView entry : entries.items()) {
    if (find_named(list, entry["name"].text()).present()) return entry["name"].string();
  }
  return {};
}

// Sidecars that hand the first container something. A template that has them already is left alone.
Result<> add_sidecars(Json& spec, JsonView recipe) {
  for (const std::string_view list : {"initContainers", "containers"}) {
    if (!first_clash(JsonView(spec)[list], recipe["csiSidecar"]).empty()) return {};
  }
  append_missing(spec, "initContainers", recipe["csiSidecar"]);
  append_missing(spec, "volumes", recipe["volume"]);
  Json& first = place_array(spec, {"containers"}).at(0);
  const JsonView changes = recipe["mainContainer"];
  append_missing(first, "env", changes["env"]);
  append_missing(first, "volumeMounts", changes["volumeMounts"]);
  const JsonView hook = changes["lifecycle"]["postStart"];
  return hook.present() ? put_start_hook_first(first, hook) : Result<>();
}

Result<> add_containers(Object& pod, JsonView recipe) {
  for (const std::string_view field : {"labels", "annotations"}) {
    for (const auto& [name, value] : recipe[field].fields()) {
      if (!pod.metadata()[field][name].present())
        place(pod.json(), {"metadata", field, name}) = value;
    }
  }
  for (const std::string_view list : {"initContainers", "containers", "volumes"}) {
    const JsonView entries = recipe[list == "volumes" ? "volume" : list];
    if (const std::string clash = first_clash(pod.spec()[list], entries); !clash.empty()) {
      return fail(Code::kInvalid, "the template's {} has {} already", list, quote(clash));
    }
    append_missing(place(pod.json(), {"spec"}), list, entries);
  }
  return {};
}

Result<> inject(Object& pod, std::string_view name, JsonView recipes) {
  if (!recipes[name].present()) {
    if (name == kAgentRuntime || name == kCsiRuntime) return {};
    return fail(Code::kNotFound, "the ConfigMap {} has no such key", kInjectionConfig);
  }
  const auto recipe = parse_json(recipes[name].text());
  if (!recipe) return recipe.error().within(fmt::format("the ConfigMap {}", kInjectionConfig));
  if (name != kAgentRuntime && name != kCsiRuntime) return add_containers(pod, *recipe);
  return add_sidecars(place(pod.json(), {"spec"}), *recipe);
}

}  // namespace

Result<> inject_runtimes(Object& pod, JsonView runtimes, JsonView recipes) {
  // Sidecars start in order, and the others may need these two.
  std::vector<std::string_view> names;
  for (const std::string_view name : {kAgentRuntime, kCsiRuntime}) {
    if (find_named(runtimes, name).present()) names.push_back(name);
  }
  for (const JsonView runtime : runtimes.items()) {
    const std::string_view name = runtime["name"].text();
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  for (const std::string_view name : names) {
    if (auto done = inject(pod, name, recipes); !done) {
      return done.error().within(fmt::format("inject the runtime {}", quote(name)));
    }
  }
  return {};
}

}  // namespace sandbar::kruise
