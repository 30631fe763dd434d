#include "objects/kruise_changes.h"

#include <algorithm>
#include <array>

#include "objects/admission.h"
#include "objects/kruise.h"
#include "objects/names.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "objects/quantity.h"

namespace sandbar::kruise {
namespace {

constexpr int64_t kLongestHookSeconds = int64_t{24} * 3600;
constexpr std::array<std::string_view, 2> kResizable{"cpu", "memory"};

Json pod_sources_of(JsonView spec) {
  JsonObject sources{{"pod", spec["template"]["spec"].json()}};
  sources["agent"] = spec["template"]["metadata"]["annotations"][pod::kAgentAnnotation].json();
  for (const std::string_view field : {"templateRef", "volumeClaimTemplates", "runtimes"}) {
    sources[field] = spec[field].json();
  }
  return sources;
}

std::string_view class_of(JsonView pod_spec) {
  bool any = false;
  bool guaranteed = true;
  for (const JsonView container : pod_spec["containers"].items()) {
    for (const std::string_view name : kResizable) {
      const JsonView resources = container["resources"];
      const auto limit = quantity_millis(resources["limits"][name]);
      const auto request = quantity_millis(resources["requests"][name]);
      any = any || limit || request;
      guaranteed = guaranteed && limit && (!request || *request == *limit);
    }
  }
  if (!any) return "BestEffort";
  return guaranteed ? "Guaranteed" : "Burstable";
}

Result<std::string> selector_term(JsonView expression) {
  const std::string_view key = expression["key"].text();
  const std::string_view operation = expression["operator"].text();
  const std::vector<std::string> values = expression["values"].strings();
  if (operation == "Exists" && values.empty()) return std::string(key);
  if (operation == "DoesNotExist" && values.empty()) return fmt::format("!{}", key);
  if ((operation == "In" || operation == "NotIn") && !values.empty() &&
      std::ranges::all_of(values, is_label_value)) {
    return fmt::format("{} {} ({})", key, to_lower(operation), join(values, ","));
  }
  return fail(Code::kInvalid,
              "{} needs In or NotIn with label values, or Exists or DoesNotExist without",
              quote(key));
}

}  // namespace

std::string pod_revision_of(JsonView spec) { return revision_of(pod_sources_of(spec)); }

std::string pod_frame_of(JsonView spec) {
  Json sources = pod_sources_of(spec);
  for (Json& container : place_array(sources, {"pod", "containers"})) {
    erase(container, {"image"});
    for (const std::string_view bound : {"limits", "requests"}) {
      for (const std::string_view name : kResizable)
        place(container, {"resources", bound, name}) = 0;
    }
  }
  return revision_of(sources);
}

Result<> check_same_class(JsonView before, JsonView after) {
  if (class_of(before) == class_of(after)) return {};
  return fail(Code::kInvalid, "a pod cannot go from the QoS class {} to {} in place",
              class_of(before), class_of(after));
}

bool is_being_recycled(const Object& sandbox) {
  return sandbox.status()["phase"].text() == kRecyclingPhase ||
         (sandbox.annotation(kRecycleAnnotation) == "true" &&
          sandbox.annotation(kRecyclableAnnotation) == "true");
}

bool has_failed_recycling(const Object& sandbox) {
  return is_finished(sandbox) &&
         find_condition(sandbox.status(), kRecyclingPhase)["status"].text() == "False";
}

bool is_being_upgraded(const Object& sandbox) {
  if (sandbox.status()["phase"].text() != kUpgradingPhase) return false;
  const std::string_view stage = find_condition(sandbox.status(), kUpgradingPhase)["reason"].text();
  return stage != "PreUpgradeFailed" && stage != "CheckpointFailed";
}

std::string_view upgrade_failure_of(const Object& sandbox) {
  const JsonView status = sandbox.status();
  if (const JsonView waking = status["pause"]["failure"];
      waking["generation"].integer(-1) == sandbox.generation() &&
      status["observedGeneration"].integer() != sandbox.generation()) {
    return waking["message"].text();
  }
  const JsonView upgrading = find_condition(status, kUpgradingPhase);
  const bool failed = status["phase"].text() == kUpgradingPhase &&
                      status["observedGeneration"].integer() == sandbox.generation() &&
                      upgrading["reason"].text().ends_with("Failed");
  if (!failed) return {};
  return upgrading["message"].text().empty() ? upgrading["reason"].text()
                                             : upgrading["message"].text();
}

Result<Selector> selector_of(JsonView label_selector) {
  std::vector<std::string> terms;
  for (const auto& [key, value] : label_selector["matchLabels"].string_map()) {
    if (!is_qualified_name(key) || !is_label_value(value)) {
      return fail(Code::kInvalid, "{} and {} are no label and value", quote(key), quote(value));
    }
    terms.push_back(fmt::format("{}={}", key, value));
  }
  for (const JsonView expression : label_selector["matchExpressions"].items()) {
    if (const std::string_view key = expression["key"].text(); !is_qualified_name(key)) {
      return fail(Code::kInvalid, "{} is no label", quote(key));
    }
    TRY_ASSIGN(terms.emplace_back(), selector_term(expression));
  }
  if (terms.empty()) return fail(Code::kInvalid, "it is empty, and would upgrade every sandbox");
  return Selector::parse(join(terms, ","));
}

Result<> check_same_images(JsonView before, JsonView after) {
  for (const JsonView container : before["template"]["spec"]["containers"].items()) {
    const JsonView image =
        find_named(after["template"]["spec"]["containers"], container["name"].text())["image"];
    if (!image.present() || image.json() == container["image"].json()) continue;
    return fail(Code::kInvalid, "the container {} cannot change its image under {}: use Recreate",
                quote(container["name"].text()), kCheckpointRestore);
  }
  return {};
}

Result<> check_hooks(JsonView lifecycle) {
  for (const auto& [name, hook] : lifecycle.fields()) {
    if (JsonView(hook)["exec"]["command"].items().empty()) {
      return fail(Code::kInvalid, "spec.lifecycle.{}.exec.command is required",
                  std::string_view(name));
    }
    const int64_t seconds = JsonView(hook)["timeoutSeconds"].integer(1);
    if (seconds < 0 || seconds > kLongestHookSeconds) {
      return fail(Code::kInvalid, "spec.lifecycle.{}.timeoutSeconds: must be from 0 to {}",
                  std::string_view(name), kLongestHookSeconds);
    }
  }
  return {};
}

Result<> check_operation(JsonView spec, const Object* before) {
  if (const auto selector = selector_of(spec["selector"]); !selector) {
    return selector.error().within("spec.selector");
  }
  TRY(check_hooks(spec["lifecycle"]));
  for (const JsonView container : spec["patch"]["spec"]["containers"].items()) {
    if (spec["updateStrategy"]["type"].text() != kCheckpointRestore ||
        !container["image"].present())
      continue;
    return fail(Code::kInvalid, "spec.patch: no image can change under {}: use Recreate",
                kCheckpointRestore);
  }
  if (const JsonView budget = spec["updateStrategy"]["maxUnavailable"]; budget.present()) {
    if (const auto count = count_or_percent(budget, 1); !count) {
      return count.error().within("spec.updateStrategy.maxUnavailable");
    }
  }
  for (const std::string& state : spec["stateFilter"]["states"].strings()) {
    if (state == "Running" || state == "Paused") continue;
    return fail(Code::kInvalid, "spec.stateFilter.states: {} is neither Running nor Paused",
                quote(state));
  }
  if (spec["patch"].present() && !spec["patch"].json().is_object()) {
    return fail(Code::kInvalid, "spec.patch: must be a patch of a pod template");
  }
  for (const std::string_view field : {"selector", "patch", "lifecycle"}) {
    if (before == nullptr || before->spec()[field].json() == spec[field].json()) continue;
    return fail(Code::kInvalid, "spec.{}: cannot change; delete this operation and make another",
                field);
  }
  return {};
}

bool is_active(const Object& operation) {
  const std::string_view phase = operation.status()["phase"].text();
  return phase != "Completed" && phase != "Failed" && !operation.deleting();
}

Result<> check_only_active(const Object& operation, std::span<const ObjectPtr> all) {
  // One that has begun comes first, and one that is not stored yet comes last.
  const auto rank = [](const Object& one) {
    return std::tuple(one.status()["phase"].text() != "Updating", one.version() == 0, one.created(),
                      one.name());
  };
  for (const ObjectPtr& other : all) {
    if (other->ns() != operation.ns() || other->name() == operation.name() || !is_active(*other) ||
        rank(operation) < rank(*other)) {
      continue;
    }
    return fail(Code::kInvalid,
                "the SandboxUpdateOps {} is still active, and a namespace has one at a time",
                quote(other->name()));
  }
  return {};
}

}  // namespace sandbar::kruise
