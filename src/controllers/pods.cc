#include "controllers/pods.h"

#include <algorithm>
#include <array>

#include "objects/kinds.h"
#include "objects/patch.h"

namespace sandbar {
namespace {

constexpr std::array<std::string_view, 4> kPodPhases{"Pending", "Running", "Succeeded", "Failed"};

std::string volume_claim_name(const Object& owner, JsonView claim_template) {
  return fmt::format("{}-{}", claim_template["metadata"]["name"].text(), owner.name());
}

}  // namespace

plan::Phase phase_of(const Object& object) {
  const auto* name = std::ranges::find(kPodPhases, object.status()["phase"].text());
  return static_cast<plan::Phase>(name == kPodPhases.end() ? 0 : name - kPodPhases.begin());
}

std::string_view name_of(plan::Phase phase) { return kPodPhases.at(static_cast<size_t>(phase)); }

std::string container_trouble(const Object& pod) {
  for (const std::string_view list : {"initContainerStatuses", "containerStatuses"}) {
    for (const JsonView container : pod.status()[list].items()) {
      const JsonView waiting = container["state"]["waiting"];
      const JsonView ended = container["state"]["terminated"];
      const std::string_view reason = waiting["reason"].text("ContainerCreating");
      if (reason != "ContainerCreating" && reason != "PodInitializing") {
        return fmt::format("container {}: {}: {}", container["name"].text(), reason,
                           waiting["message"].text());
      }
      if (ended["exitCode"].integer() != 0) {
        return std::string(trim(fmt::format(
            "container {} ended with exit code {} ({}) {}", container["name"].text(),
            ended["exitCode"].integer(), ended["reason"].text("Error"), ended["message"].text())));
      }
    }
  }
  return {};
}

// A kubelet reports a pull only as the wait of the container whose turn it is.
bool awaits_image(const Object& pod) {
  for (const std::string_view list : {"initContainerStatuses", "containerStatuses"}) {
    for (const JsonView container : pod.status()[list].items()) {
      const std::string_view reason = container["state"]["waiting"]["reason"].text();
      if (reason == "ContainerCreating" || reason == "PodInitializing" ||
          reason == "ErrImagePull" || reason == "ImagePullBackOff") {
        return true;
      }
      const JsonView name = container["name"];
      const bool sidecar =
          find_named(pod.spec()["initContainers"], name.text())["restartPolicy"].present();
      const bool through = container[sidecar ? "started" : "ready"].flag();
      if (list == "initContainerStatuses" && !through) return false;
    }
  }
  return false;
}

bool was_evicted(const Object& pod) {
  const std::string_view reason = pod.status()["reason"].text();
  const plan::Phase phase = phase_of(pod);
  return (phase == plan::Phase::kFailed || phase == plan::Phase::kSucceeded) &&
         (condition_holds(pod.status(), "DisruptionTarget") || reason == "Evicted" ||
          reason == "Preempting" || reason == "NodeShutdown" || reason == "Terminated" ||
          reason == "NodeLost");
}

Object volume_claim_for(const Object& owner, JsonView claim_template) {
  Object claim = kinds::volume_claim().make(
      {std::string(owner.ns()), volume_claim_name(owner, claim_template)});
  claim.set_controller(owner);
  place(claim.json(), {"spec"}) = claim_template["spec"].json();
  if (claim.spec()["accessModes"].items().empty()) {
    place_array(claim.json(), {"spec", "accessModes"}).emplace_back("ReadWriteOnce");
  }
  return claim;
}

void attach_volume_claims(Json& pod_spec, const Object& owner, JsonView claim_templates) {
  for (const JsonView claim : claim_templates.items()) {
    const std::string_view name = claim["metadata"]["name"].text();
    JsonArray& volumes = place_array(pod_spec, {"volumes"});
    erase_named(volumes, name);
    Json volume = JsonObject{{"name", name}};
    place(volume, {"persistentVolumeClaim", "claimName"}) = volume_claim_name(owner, claim);
    volumes.push_back(std::move(volume));
  }
}

}  // namespace sandbar
