#include "controllers/kruise/in_place.h"

#include <algorithm>

#include "controllers/kruise/blueprint.h"
#include "objects/kruise_changes.h"
#include "objects/patch.h"
#include "objects/quantity.h"

namespace sandbar::kruise {
namespace {

// On the pod, as {<container>: {id, image}}: the containers that a new image is to replace.
constexpr std::string_view kReplacedAnnotation = "sandbar.dev/replaced";

Json replaced_in(const Object& pod) {
  auto record = parse_json(pod.annotation(kReplacedAnnotation));
  return record ? std::move(*record) : Json();
}

bool same_quantity(JsonView one, JsonView other) {
  const auto left = quantity_millis(one);
  const auto right = quantity_millis(other);
  return left && right && *left == *right;
}

// Whether `pod` was changed.
bool take_resources(Object& pod, JsonView wanted_spec) {
  bool changed = false;
  for (Json& container : place_array(pod.json(), {"spec", "containers"})) {
    const JsonView wanted =
        find_named(wanted_spec["containers"], JsonView(container)["name"].text())["resources"];
    for (const std::string_view name : {"cpu", "memory"}) {
      // An API server makes a request of the limit where there is none.
      const JsonView before = JsonView(container)["resources"];
      const bool tied = same_quantity(before["requests"][name], before["limits"][name]);
      for (const std::string_view bound : {"limits", "requests"}) {
        const JsonView present = JsonView(container)["resources"][bound][name];
        JsonView amount = wanted[bound][name];
        if (!amount.present() && tied) amount = wanted["limits"][name];
        if (!amount.present() || same_quantity(amount, present)) continue;
        place(container, {"resources", bound, name}) = amount.json();
        changed = true;
      }
    }
  }
  return changed;
}

bool take_images(Object& pod, JsonView wanted_spec) {
  Json replaced = replaced_in(pod);
  const Json statuses = pod.status()["containerStatuses"].json();
  bool changed = false;
  for (Json& container : place_array(pod.json(), {"spec", "containers"})) {
    const std::string name = JsonView(container)["name"].string();
    const JsonView image = find_named(wanted_spec["containers"], name)["image"];
    if (!image.present() || image.json() == JsonView(container)["image"].json()) continue;
    const JsonView now = find_named(statuses, name);
    const JsonView earlier = JsonView(replaced)[name];
    if (earlier["id"].json() != now["containerID"].json() || !earlier.present()) {
      place(replaced, {name}) = JsonObject{{"id", now["containerID"].json()},
                                           {"image", JsonView(container)["image"].json()}};
    } else if (earlier["image"].json() == image.json() && now["state"]["running"].present()) {
      erase(replaced, {name});  // It is put back before the node has acted.
    }
    place(container, {"image"}) = image.json();
    changed = true;
  }
  if (changed) pod.set_annotation(kReplacedAnnotation, to_json(replaced));
  return changed;
}

bool shows_its_spec(const Object& pod) {
  if (pod.status()["observedGeneration"].integer(pod.generation()) < pod.generation()) return false;
  const Json replaced = replaced_in(pod);
  return std::ranges::all_of(pod.spec()["containers"].items(), [&](JsonView container) {
    const std::string_view name = container["name"].text();
    const JsonView now = find_named(pod.status()["containerStatuses"], name);
    const JsonView earlier = JsonView(replaced)[name];
    if (earlier.present() && earlier["id"].json() == now["containerID"].json()) return false;
    for (const std::string_view bound : {"limits", "requests"}) {
      for (const std::string_view resource : {"cpu", "memory"}) {
        const JsonView wanted = container["resources"][bound][resource];
        if (wanted.present() && now["resources"].present() &&
            !same_quantity(wanted, now["resources"][bound][resource])) {
          return false;
        }
      }
    }
    return true;
  });
}

// Whether the node cannot start a container, as opposed to having ended one.
bool awaits_start(const Object& pod) {
  return std::ranges::any_of(pod.status()["containerStatuses"].items(), [](JsonView container) {
    const std::string_view reason = container["state"]["waiting"]["reason"].text();
    return reason.find("Image") != std::string_view::npos || reason.ends_with("Error");
  });
}

// Why the node does not resize it, if it has said so.
std::string resize_trouble(const Object& pod) {
  for (const std::string_view type : {"PodResizePending", "PodResizeInProgress"}) {
    const JsonView condition = find_condition(pod.status(), type);
    const std::string_view reason = condition["reason"].text();
    if (condition["observedGeneration"].integer(pod.generation()) == pod.generation() &&
        !reason.empty()) {
      return fmt::format("resize: {}: {}", reason, condition["message"].text());
    }
  }
  return pod.status()["resize"].text() == "Infeasible" ? "resize: Infeasible" : "";
}

bool is_resizing(const Object& pod) {
  return condition_holds(pod.status(), "Ready") && !shows_its_spec(pod) &&
         resize_trouble(pod).empty();
}

// As it is when an edit is taken back between its resize and the record of its revision.
bool is_missized(Object pod, const Object& sandbox) {
  return take_resources(pod, sandbox.spec()["template"]["spec"]);
}

// One write. Gives whether it changed more than the pod's record of its revision.
Task<Result<bool>> apply_change(const Context& context, SandboxPods& pods, ObjectPtr sandbox,
                                ObjectPtr pod) {
  CO_TRY_ASSIGN(const Json blueprint, pods.blueprint(*sandbox));
  if (frame_of(*pod) != pod_frame_of(blueprint)) {
    co_return fail(Code::kInvalid, "{}", kNeedsRecreate);
  }
  CO_TRY(co_await pods.confirm(sandbox));
  const JsonView wanted = JsonView(blueprint)["template"]["spec"];
  Object changed = *pod;
  if (take_resources(changed, wanted)) {
    CO_TRY(check_same_class(pod->spec(), changed.spec()));
    const Result<> resized = co_await context.pods.resize(changed);
    if (!resized.failed_with(Code::kUnsupported)) {
      CO_TRY(resized);
      CO_TRY(co_await pods.cache().refresh(pod->key()));
      co_return true;
    }
  }
  // A kubelet fails a resize whose container is replaced under it.
  if (changed.spec().json() == pod->spec().json() && is_resizing(*pod)) co_return true;
  take_images(changed, wanted);
  const bool real = changed.spec().json() != pod->spec().json();
  mark_revision(changed, *sandbox, blueprint);
  CO_TRY(co_await pods.cache().update(std::move(changed)));
  co_return real;
}

}  // namespace

Task<Result<>> change_in_place(const Context& context, SandboxPods& pods, ObjectPtr sandbox,
                               ObjectPtr pod, Readiness& readiness, Json& status) {
  const auto note = [&](std::string_view reason, const std::string& message) {
    set_condition(
        status,
        {std::string(kInPlaceCondition), reason == "Succeeded", std::string(reason), message},
        context.executor.now());
  };
  const JsonView last = find_condition(sandbox->status(), kInPlaceCondition);
  bool settled = false;
  if (!is_current(*pod, *sandbox) ||
      (last["status"].text() == "False" && is_missized(*pod, *sandbox))) {
    const Result<bool> applied = co_await apply_change(context, pods, sandbox, pod);
    if (applied.failed_with(Code::kInvalid) || applied.failed_with(Code::kForbidden) ||
        applied.failed_with(Code::kNotFound)) {
      // The pod is as it was, and as usable.
      if (last["message"].text() != applied.error().message) {
        context.events.record(*sandbox, Events::Type::kWarning, "InplaceUpdateForbidden",
                              applied.error().message);
      }
      note("Failed", applied.error().message);
      co_return Result<>();
    }
    CO_TRY(applied);
    if (!*applied && last["status"].text() != "False") co_return Result<>();
  } else {
    // The annotation stands in for a condition that a crash kept from being written.
    const bool open = last["status"].text() == "False" ||
                      (!pod->annotation(kReplacedAnnotation).empty() && !shows_its_spec(*pod));
    if (!open) co_return Result<>();
    settled = shows_its_spec(*pod);
    // A container that is being replaced ends badly, and that is no failure.
    const bool stuck = readiness.is_broken() && (settled || awaits_start(*pod));
    const std::string trouble = stuck ? readiness.message : resize_trouble(*pod);
    if (!trouble.empty()) {
      note("Failed", trouble);
      co_return Result<>();
    }
  }
  settled = settled && readiness.ready;
  note(settled ? "Succeeded" : "InplaceUpdating", "");
  if (!settled) readiness = {false, "InplaceUpdating", "", readiness.outcome};
  co_return Result<>();
}

}  // namespace sandbar::kruise
