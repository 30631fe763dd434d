#include "controllers/kruise/sandbox_pods.h"

#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/runtimes.h"
#include "controllers/kruise/template_start.h"
#include "controllers/pods.h"
#include "controllers/restore.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/names.h"
#include "objects/patch.h"
#include "objects/pod.h"

namespace sandbar::kruise {
namespace {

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

void report(Json& status, const Readiness& readiness, Time now) {
  erase(status, {"message"});
  if (!readiness.message.empty()) place(status, {"message"}) = readiness.message;
  set_condition(status, {"Ready", readiness.ready, readiness.reason, readiness.message}, now);
}

void note_memory_loss(Json& status, const Object& pod, Time now) {
  const JsonView lost = find_condition(pod.status(), kMemoryLostCondition);
  if (lost["status"].text() != "True") return;
  set_condition(status,
                {std::string(kMemoryLostCondition), true,
                 std::string(lost["reason"].text("Reboot")), lost["message"].string()},
                now);
}

SandboxPods::SandboxPods(const Context& context, AgentInit& agents)
    : context_(context),
      agents_(agents),
      pods_(context.caches.labelled(kinds::pod(), fmt::format("{}=sandbox", kCreatedByLabel))),
      injection_configs_(context.caches.of(
          kinds::config_map(),
          {.ns = context.settings.system_namespace, .name = std::string(kInjectionConfig)})),
      templates_(context.caches.of(kinds::sandbox_template())) {}

Result<Json> SandboxPods::blueprint(const Object& source) const {
  return blueprint_of(source, templates_);
}

PodAddress SandboxPods::address_of(const Object& sandbox, const Object& pod) const {
  return {std::string(pod.uid()), pod.status()["podIP"].string(),
          context_.vault.init_secret(sandbox)};
}

bool SandboxPods::runs_agent(const Object& sandbox, const Object& pod) const {
  if (!pod.annotation(pod::kAgentAnnotation).empty()) return true;
  const Result<Json> source = blueprint(sandbox);
  return source && has_agent(*source, context_.pods);
}

Task<Result<>> SandboxPods::confirm(ObjectPtr sandbox) {
  CO_TRY_ASSIGN(const ObjectPtr stored,
                co_await context_.caches.store().get(kinds::sandbox(), sandbox->key()));
  if (stored->version() != sandbox->version())
    co_return fail(Code::kConflict, "the cache is behind");
  co_return Result<>();
}

Task<Result<>> SandboxPods::remove(ObjectPtr sandbox, ObjectPtr pod, int64_t grace_seconds) {
  if (pod->deleting()) co_return Result<>();
  CO_TRY(co_await confirm(sandbox));
  DeleteOptions options;
  if (grace_seconds != kOwnGrace) options.grace_seconds = grace_seconds;
  co_return co_await pods_.remove(pod, std::move(options));
}

Task<Readiness> SandboxPods::observe(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  record_address(status, *pod);
  Readiness readiness;
  if (!pod->deleting()) readiness.outcome = co_await copy_metadata(sandbox, pod, status);
  note_memory_loss(status, *pod, context_.executor.now());
  const Result<bool> restored = co_await restore(sandbox, pod);
  if (!restored) {
    if (!is_passing(restored.error())) readiness.reason = "StartContainerFailed";
    readiness.message = restored.error().message;
    readiness.outcome = restored.error();
    co_return readiness;
  }
  if (Result<> told = co_await initialise(sandbox, pod, status); !told) {
    readiness.message = told.error().message;
    readiness.outcome = std::move(told);
  } else if (*restored && condition_holds(pod->status(), "Ready") && !pod->deleting()) {
    Readiness started =
        co_await start_template(context_, sandbox, pod, address_of(*sandbox, *pod), status);
    if (started.outcome) started.outcome = std::move(readiness.outcome);
    readiness = std::move(started);
  } else if (readiness.message = container_trouble(*pod); !readiness.message.empty()) {
    readiness.reason = "StartContainerFailed";
  } else {
    const JsonView unscheduled = find_condition(pod->status(), "PodScheduled")["message"];
    readiness.message = pod->status()["message"].text(unscheduled.text());
  }
  // OpenKruise's only record that it has started is Ready, which may be about to turn False.
  if (readiness.ready ||
      (claimed_upstream(*sandbox) && condition_holds(sandbox->status(), "Ready"))) {
    const bool own_agent = !pod->annotation(pod::kAgentAnnotation).empty();
    const Condition started{std::string(kStartedCondition), true,
                            std::string(own_agent ? "PodReady" : kWithoutAgentReason), ""};
    set_condition(status, started, context_.executor.now());
  }
  co_return readiness;
}

Task<Result<bool>> SandboxPods::restore(ObjectPtr sandbox, ObjectPtr pod) {
  // Of pods that were made bare, only a pool's member that has just been claimed is given files.
  const bool settled = sandbox->status()["phase"].text() == "Running" && is_current(*pod, *sandbox);
  if (!settled && !awaits_restore(*pod)) co_return true;
  const ObjectPtr referred = templates_.find(
      {std::string(sandbox->ns()), sandbox->spec()["templateRef"]["name"].string()});
  Origin origin = origin_of(*sandbox, (referred ? referred : sandbox)->spec());
  // The pause or the upgrade that this pod came of may be over, and forgotten.
  if (Origin own = Origin::in(pod->metadata()); awaits_restore(*pod) && !own.checkpoint.empty()) {
    origin = std::move(own);
  }
  co_return co_await restore_once(context_, pods_, pod, address_of(*sandbox, *pod),
                                  std::move(origin.checkpoint));
}

Task<Result<>> SandboxPods::create_volume_claims(ObjectPtr sandbox, JsonView templates) {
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

Task<Result<>> SandboxPods::create(ObjectPtr sandbox) {
  CO_TRY_ASSIGN(const Json source, blueprint(*sandbox));
  const ObjectPtr config =
      injection_configs_.find({context_.settings.system_namespace, std::string(kInjectionConfig)});
  CO_TRY_ASSIGN(Object wanted,
                make_pod(*sandbox, source, config ? (*config)["data"] : JsonView(), context_));
  CO_TRY(co_await create_volume_claims(sandbox, JsonView(source)["volumeClaimTemplates"]));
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

Task<Result<>> SandboxPods::initialise(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  constexpr std::string_view kType = "RuntimeInitialized";
  const JsonView agent = agent_status_of(*pod);
  if (!agent["state"]["running"].present() || !wants_init(*sandbox) || pod->deleting()) {
    co_return Result<>();
  }
  if (!runs_agent(*sandbox, *pod)) co_return Result<>();
  const PodAddress address = address_of(*sandbox, *pod);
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

// The status records what was copied last, so that a key that leaves the template leaves the pod.
Task<Result<>> SandboxPods::copy_metadata(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  Json wanted = JsonObject();
  if (sandbox->spec()["template"].present()) wanted = wanted_pod_metadata(*sandbox);
  erase(wanted, {"annotations", pod::kAgentAnnotation});  // It was settled when the pod was made.
  Json patch;
  // A pod that OpenKruise made is taken to be what its Sandbox asks for.
  if (pod->annotation(kPodRevisionAnnotation).empty()) {
    CO_TRY_ASSIGN(const Json source, blueprint(*sandbox));
    place(patch, {"metadata", "annotations", kPodRevisionAnnotation}) =
        revision_mark(*sandbox, source);
  }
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

}  // namespace sandbar::kruise
