#include "controllers/opensandbox/member_pod.h"

#include <algorithm>
#include <array>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/task_protocol.h"
#include "controllers/agent.h"
#include "controllers/pods.h"
#include "controllers/restore.h"
#include "objects/opensandbox.h"
#include "objects/patch.h"
#include "objects/pod.h"

namespace sandbar::opensandbox {
namespace {

constexpr size_t kMostTroubleBytes = 512;
constexpr std::array<std::string_view, 7> kFailingWaits{
    "CrashLoopBackOff",     "ImagePullBackOff",  "ErrImagePull",    "CreateContainerConfigError",
    "CreateContainerError", "ErrImageNeverPull", "InvalidImageName"};

void set_variable(Json& container, std::string_view name, std::string_view value) {
  JsonArray& env = place_array(container, {"env"});
  erase_named(env, name);
  env.emplace_back(JsonObject{{"name", name}, {"value", value}});
}

Trouble trouble_of(JsonView status) {
  if (status["phase"].text() == "Failed") {
    return {std::string(status["reason"].text("Failed")),
            std::string(status["message"].text("its containers have ended"))};
  }
  for (const std::string_view list : {"initContainerStatuses", "containerStatuses"}) {
    for (const JsonView container : status[list].items()) {
      const JsonView waiting = container["state"]["waiting"];
      if (std::ranges::count(kFailingWaits, waiting["reason"].text()) == 0) continue;
      return {waiting["reason"].string(),
              fmt::format("container {}: {}", container["name"].text(),
                          waiting["message"].text(waiting["reason"].text()))};
    }
  }
  return {};
}

// Leaves each container the image that is under a snapshot's.
Origin take_origin(Json& spec, JsonView metadata) {
  Origin origin = Origin::in(metadata);
  for (Json& container : place_array(spec, {"containers"})) {
    const std::string named = JsonView(container)["image"].string();
    const auto [checkpoint, image] = split_checkpoint_image(named);
    if (checkpoint.empty()) continue;
    if (origin.checkpoint.empty()) origin.checkpoint = checkpoint;
    place(container, {"image"}) = image;
  }
  // An executor's processes would still be those of another pod's tasks.
  origin.files_only = true;
  return origin;
}

}  // namespace

Object make_member_pod(const Context& context, const Object& owner, std::string name,
                       JsonView source, bool needs_executor) {
  Object pod = kinds::pod().make({std::string(owner.ns()), std::move(name)});
  for (const std::string_view field : {"labels", "annotations", "finalizers"}) {
    const JsonView given = source["metadata"][field];
    if (given.present()) place(pod.json(), {"metadata", field}) = given.json();
  }
  pod.set_controller(owner);
  Json& spec = place(pod.json(), {"spec"});
  spec = source["spec"].json();

  const Origin origin = take_origin(spec, source["metadata"]);
  start_from(pod, origin, context.pods);

  const bool has_executor = !executor_in(source["spec"]).empty();
  const std::string_view agent = source["metadata"]["annotations"][pod::kAgentAnnotation].text(
      (needs_executor && !has_executor) || awaits_restore(pod)
          ? source["spec"]["containers"].at(0)["name"].text()
          : "");
  const std::string key_digest = to_hex(sha256(task_key_of(pod, context.vault)));
  for (const std::string_view list : {"containers", "initContainers"}) {
    if (JsonView(spec)[list].items().empty()) continue;
    for (Json& container : place_array(spec, {list})) {
      const std::string own = JsonView(container)["name"].string();
      set_variable(container, task_protocol::kKeyDigestVariable, key_digest);
      set_variable(container, task_protocol::kContainerVariable, own);
      if (own == agent && !has_executor) {
        set_variable(container, task_protocol::kAgentVariable, "true");
      }
    }
  }
  if (!agent.empty()) pod.set_annotation(pod::kAgentAnnotation, agent);
  add_agent(context.pods, pod, agent, agent_secret_of(pod, context.vault));
  return pod;
}

PodAddress address_of(const Object& pod, const Vault& vault) {
  return {std::string(pod.uid()), pod.status()["podIP"].string(), agent_secret_of(pod, vault)};
}

PodFacts::PodFacts(const Object& pod) {
  const JsonView status = pod.status();
  const std::string_view phase = status["phase"].text();
  ip = status["podIP"].text();
  placed = !ip.empty() || !pod.spec()["nodeName"].text().empty();
  finished = phase == "Succeeded" || phase == "Failed";
  lost = pod.deleting() || was_evicted(pod);
  const bool bare = awaits_restore(pod);
  ready = !lost && phase == "Running" && condition_holds(status, "Ready") && !bare;
  if (!ready) trouble = trouble_of(status);
  if (const std::string_view why = pod.annotation(kRestoreFailureAnnotation);
      bare && !why.empty()) {
    trouble = {"RestoreFailed", std::string(why)};
  }
  if (trouble.message.size() > kMostTroubleBytes) {
    trouble.message = to_valid_utf8(trouble.message.substr(0, kMostTroubleBytes));
  }

  std::string_view executor = executor_in(pod.spec());
  if (executor.empty()) executor = pod.annotation(pod::kAgentAnnotation);
  for (const std::string_view list : {"containerStatuses", "initContainerStatuses"}) {
    for (const JsonView container : status[list].items()) {
      if (!executor.empty() && container["name"].text() != executor) continue;
      executor_restarts += container["restartCount"].integer();
      takes_tasks |= !bare && !ip.empty() && container["state"]["running"].present();
    }
  }
}

}  // namespace sandbar::opensandbox
