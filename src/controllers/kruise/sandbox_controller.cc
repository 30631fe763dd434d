#include "controllers/kruise/sandbox_controller.h"

#include <array>

#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/runtimes.h"
#include "objects/admission.h"
#include "objects/kruise.h"
#include "objects/names.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "plan/lifecycle.h"

namespace sandbar::kruise {
namespace {

constexpr size_t kSandboxWorkers = 500;
// A pod that is quicker than this goes straight to Running, which saves a write.
constexpr Duration kPendingAfter = 100ms;

constexpr std::array<std::string_view, 4> kPhaseNames{"Pending", "Running", "Succeeded", "Failed"};

plan::Phase phase_of(const Object& object) {
  const auto* name = std::ranges::find(kPhaseNames, object.status()["phase"].text());
  return static_cast<plan::Phase>(name == kPhaseNames.end() ? 0 : name - kPhaseNames.begin());
}

// What is wrong with the first container that cannot start or has ended badly. Empty if none.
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

// Of the container that runs the agent, which is the first if the agent is not ours.
JsonView agent_status_of(const Object& pod) {
  const JsonView name = pod.metadata()["annotations"][pod::kAgentAnnotation];
  return find_named(pod.status()["containerStatuses"],
                    name.text(pod.spec()["containers"].at(0)["name"].text()));
}

// Network rules select an E2B client's pod by its owner and name.
Json wanted_pod_metadata(const Object& sandbox) {
  Json metadata = pod_metadata_of(sandbox.spec());
  const std::string_view owner = sandbox.annotation(kOwnerAnnotation);
  if (!sandbox.annotation(kTemplateIdAnnotation).empty() && is_label_value(owner) &&
      is_label_value(sandbox.name())) {
    place(metadata, {"labels", kOwnerAnnotation}) = owner;
    place(metadata, {"labels", "agents.kruise.io/sandbox-name"}) = sandbox.name();
  }
  return metadata;
}

// On a cluster such a spec can get past admission, or be left by OpenKruise's controller.
void note_unsupported(const Object& sandbox, Json& status, Time now) {
  constexpr std::string_view kType = "sandbar.dev/Unsupported";
  const Result<> checked = check_sandbox_operations(sandbox.spec());
  if (checked && !find_condition(status, kType).present()) return;
  set_condition(status,
                {std::string(kType), !checked, checked ? "Supported" : "UnsupportedField",
                 checked ? "" : checked.error().message},
                now);
}

void record_address(Json& status, const Object& pod) {
  place(status, {"podInfo", "podUID"}) = pod.uid();
  place(status, {"updateRevision"}) = pod.label("pod-template-hash");
  if (const JsonView node = pod.spec()["nodeName"]; node.present()) {
    place(status, {"podInfo", "nodeName"}) = node.json();
    place(status, {"nodeName"}) = node.json();
  }
  if (const JsonView ip = pod.status()["podIP"]; ip.present()) {
    place(status, {"podInfo", "podIP"}) = ip.json();
    place(status, {"sandboxIp"}) = ip.json();
  }
}

}  // namespace

SandboxController::SandboxController(const Context& context, AgentInit& agents)
    : context_(context),
      agents_(agents),
      sandboxes_(context.caches.of(kinds::sandbox())),
      pods_(context.caches.labelled(kinds::pod(), fmt::format("{}=sandbox", kCreatedByLabel))),
      injection_configs_(context.caches.of(
          kinds::config_map(),
          {.ns = context.settings.system_namespace, .name = std::string(kInjectionConfig)})),
      templates_(context.caches.of(kinds::sandbox_template())),
      queue_(context.executor, "sandbox",
             context.settings.workers_for(kinds::sandbox(), kSandboxWorkers),
             std::bind_front(&SandboxController::reconcile, this)) {
  listening_.push_back(
      sandboxes_.listen(std::bind_front(&SandboxController::sandbox_changed, this)));
  listening_.push_back(pods_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    queue_.add((after ? after : before)->key());
  }));
}

void SandboxController::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  const Key key = (after ? after : before)->key();
  if (before && after && phase_of(*after) == plan::Phase::kRunning) {
    queue_.add_at(key, context_.executor.now() + kAfterTheAnswer);
  } else {
    queue_.add(key);
  }
}

Task<Result<>> SandboxController::reconcile(Key key) {
  const ObjectPtr sandbox = sandboxes_.find(key);
  if (!sandbox) co_return Result<>();
  if (sandbox->deleting()) co_return co_await finalize(sandbox);
  const Time now = context_.executor.now();
  plan::Life life{.phase = phase_of(*sandbox),
                  .deadline = time_of(sandbox->spec()["shutdownTime"])};
  if (life.deadline && *life.deadline > now) queue_.add_at(key, *life.deadline);

  ObjectPtr pod = pods_.find(key);
  if (life.phase == plan::Phase::kRunning && (!pod || !pod->controlled_by(*sandbox))) {
    // A loss is final, so it is not taken from a cache.
    const auto stored = co_await pods_.refresh(key);
    if (!stored && !stored.failed_with(Code::kNotFound)) co_return stored.error();
    pod = stored ? *stored : nullptr;
  }
  life.name_taken = pod && !pod->controlled_by(*sandbox);
  if (pod && !life.name_taken) life.pod = phase_of(*pod);
  const plan::LifePlan next = plan::plan_life(life, now);

  Json status = sandbox->status().json();
  place(status, {"observedGeneration"}) = sandbox->generation();
  place(status, {"phase"}) = kPhaseNames.at(static_cast<size_t>(next.phase));
  note_unsupported(*sandbox, status, now);
  if (next.step == plan::Step::kCreatePod && sandbox->spec()["paused"].flag()) {
    place(status, {"phase"}) = sandbox->status()["phase"].text("Pending");
    co_return co_await write_status(sandbox, std::move(status));
  }
  Result<> outcome;
  switch (next.step) {
    case plan::Step::kRemove: {
      // At this version alone: its owner may just have extended it.
      const DeleteOptions unchanged{.version = sandbox->version()};
      co_return co_await sandboxes_.remove(sandbox, unchanged);
    }
    case plan::Step::kCreatePod:
      outcome = co_await create_pod(sandbox);
      if (outcome || outcome.failed_with(Code::kConflict)) co_return outcome;
      report_unready(status, "PodCreateFailed", outcome.error().message);
      break;
    case plan::Step::kAwaitName:
      report_unready(status, "PodReady", "another pod has this sandbox's name");
      break;
    case plan::Step::kReportLoss:
      report_unready(status, "PodReady", "Pod Not Found");
      break;
    case plan::Step::kNone:
      if (life.pod && !is_finished(*sandbox)) outcome = co_await follow_pod(sandbox, pod, status);
      break;
  }
  const bool uneventful = next.phase == plan::Phase::kPending && !sandbox->status().present() &&
                          !JsonView(status)["message"].present();
  // Claims are timed to the microsecond, and creation only to the second.
  const Time born = time_of(sandbox->metadata()["annotations"][kClaimTimeAnnotation])
                        .value_or(sandbox->created());
  if (uneventful && born <= now && now < born + kPendingAfter) {
    queue_.add_at(key, born + kPendingAfter);
    co_return outcome;
  }
  CO_TRY(co_await write_status(sandbox, std::move(status)));
  co_return outcome;
}

Task<Result<>> SandboxController::write_status(ObjectPtr sandbox, Json status) {
  const auto written = co_await sandboxes_.set_status(sandbox, std::move(status));
  if (written.failed_with(Code::kNotFound)) co_return Result<>();
  CO_TRY(written);
  const JsonView now = (*written)->status();
  const std::string_view phase = now["phase"].text();
  const bool new_trouble =
      now["message"].present() && now["message"].json() != sandbox->status()["message"].json();
  if (phase != sandbox->status()["phase"].text("Pending") || new_trouble) {
    context_.events.record(**written, new_trouble ? Events::Type::kWarning : Events::Type::kNormal,
                           fmt::format("Sandbox{}", phase),
                           now["message"].text(fmt::format("the phase is now {}", phase)));
  }
  co_return Result<>();
}

// A finalizer holds up the collection of what a Sandbox owns, but must not keep its pod running.
Task<Result<>> SandboxController::finalize(ObjectPtr sandbox) {
  std::vector<std::string> finalizers = sandbox->metadata()["finalizers"].strings();
  if (finalizers.empty()) co_return Result<>();
  if (const ObjectPtr pod = pods_.find(sandbox->key()); pod && pod->controlled_by(*sandbox)) {
    co_return co_await pods_.remove(pod);
  }
  if (std::erase(finalizers, kFinalizer) == 0) co_return Result<>();
  Object released = *sandbox;
  place(released.json(), {"metadata", "finalizers"}) = json_of(finalizers);
  CO_TRY(co_await sandboxes_.update(std::move(released)));
  co_return Result<>();
}

Task<Result<>> SandboxController::create_volume_claims(ObjectPtr sandbox, JsonView templates) {
  Store& store = context_.caches.store();
  for (const JsonView source : templates.items()) {
    const Object claim = make_volume_claim(*sandbox, source);
    const auto created = co_await store.create(kinds::volume_claim(), claim);
    if (created) continue;
    if (!created.failed_with(Code::kAlreadyExists)) co_return created.error();
    CO_TRY_ASSIGN(const ObjectPtr present, co_await store.get(kinds::volume_claim(), claim.key()));
    if (present->controller().present() && !present->controlled_by(*sandbox)) {
      co_return fail(Code::kAlreadyExists, "the PersistentVolumeClaim {} has another owner",
                     quote(claim.name()));
    }
  }
  co_return Result<>();
}

Task<Result<>> SandboxController::create_pod(ObjectPtr sandbox) {
  CO_TRY_ASSIGN(const Json blueprint, blueprint_of(*sandbox, templates_));
  const ObjectPtr config =
      injection_configs_.find({context_.settings.system_namespace, std::string(kInjectionConfig)});
  CO_TRY_ASSIGN(Object wanted,
                make_pod(*sandbox, blueprint, config ? (*config)["data"] : JsonView(), context_));
  CO_TRY(co_await create_volume_claims(sandbox, JsonView(blueprint)["volumeClaimTemplates"]));
  const auto pod = co_await pods_.create(std::move(wanted));
  if (pod.failed_with(Code::kAlreadyExists)) {
    // The cache holds only sandboxes' pods, so it would never show another's.
    const auto present = co_await pods_.refresh(sandbox->key());
    if (present && !pods_.find(sandbox->key())) {
      co_return fail(Code::kAlreadyExists, "another pod has this sandbox's name");
    }
    co_return fail(Code::kConflict, "the cache is behind");
  }
  CO_TRY(pod);
  co_return Result<>();
}

Task<Result<>> SandboxController::initialise(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  constexpr std::string_view kType = "RuntimeInitialized";
  const JsonView agent = agent_status_of(*pod);
  if (!agent["state"]["running"].present() || !wants_init(*sandbox) || pod->deleting()) {
    co_return Result<>();
  }
  if (pod->annotation(pod::kAgentAnnotation).empty()) {
    const Result<Json> blueprint = blueprint_of(*sandbox, templates_);
    if (!blueprint || !has_agent(*blueprint, context_.pods)) co_return Result<>();
  }
  const PodAddress address{std::string(pod->uid()), pod->status()["podIP"].string(),
                           context_.vault.init_secret(*sandbox)};
  const Result<> told = co_await agents_.ensure(sandbox, address, agent["restartCount"].integer());
  // Its claimer has done the same for a member of a pool, which is not worth a write of its own.
  if (told && has_started(*sandbox) && !find_condition(status, kType).present() &&
      status == sandbox->status().json()) {
    co_return told;
  }
  const Condition initialized{std::string(kType), told.has_value(), told ? "Succeeded" : "Failed",
                              told ? "" : told.error().message};
  set_condition(status, initialized, context_.executor.now());
  co_return told;
}

Task<Result<>> SandboxController::follow_pod(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  record_address(status, *pod);
  if (sandbox->spec()["template"].present()) {
    CO_TRY(co_await copy_metadata(pod, wanted_pod_metadata(*sandbox), status));
  }
  if (const Result<> told = co_await initialise(sandbox, pod, status); !told) {
    report_unready(status, "PodReady", told.error().message);
    co_return told;
  }
  if (condition_holds(pod->status(), "Ready") && !pod->deleting()) {
    const Condition ready{"Ready", true, "PodReady", ""};
    set_condition(status, ready, context_.executor.now());
    const bool own_agent = !pod->annotation(pod::kAgentAnnotation).empty();
    const Condition started{std::string(kStartedCondition), true,
                            std::string(own_agent ? "PodReady" : kWithoutAgentReason), ""};
    set_condition(status, started, context_.executor.now());
    erase(status, {"message"});
  } else if (std::string trouble = container_trouble(*pod); !trouble.empty()) {
    report_unready(status, "StartContainerFailed", std::move(trouble));
  } else {
    const JsonView unscheduled = find_condition(pod->status(), "PodScheduled")["message"];
    report_unready(status, "PodReady",
                   std::string(pod->status()["message"].text(unscheduled.text())));
  }
  co_return Result<>();
}

// The status records what was copied last, so that a key that leaves the template leaves the pod.
Task<Result<>> SandboxController::copy_metadata(ObjectPtr pod, Json wanted, Json& status) {
  erase(wanted, {"annotations", pod::kAgentAnnotation});  // It was settled when the pod was made.
  Json patch;
  for (const auto& [field, entries] : wanted.get_object()) {
    const Json change = patch_toward(JsonView(status)["podInfo"][field].json(), entries);
    for (const auto& [name, value] : change.get_object()) {
      if (pod->metadata()[field][name].json() != value)
        place(patch, {"metadata", field, name}) = value;
    }
  }
  if (!patch.is_null()) CO_TRY(co_await pods_.patch(pod->key(), std::move(patch)));
  for (const auto& [field, entries] : wanted.get_object()) {
    erase(status, {"podInfo", field});
    if (!entries.get_object().empty()) place(status, {"podInfo", field}) = entries;
  }
  co_return Result<>();
}

void SandboxController::report_unready(Json& status, std::string reason,
                                       std::string message) const {
  erase(status, {"message"});
  if (!message.empty()) place(status, {"message"}) = message;
  set_condition(status, {"Ready", false, std::move(reason), std::move(message)},
                context_.executor.now());
}

}  // namespace sandbar::kruise
