#include "controllers/agentsandbox/sandbox_controller.h"

#include "controllers/agentsandbox/blueprint.h"
#include "controllers/agentsandbox/children.h"
#include "controllers/pods.h"
#include "controllers/restore.h"
#include "objects/agentsandbox.h"

namespace sandbar::agentsandbox {
namespace {

constexpr size_t kSandboxWorkers = 100;
// A node under pressure evicts each new pod at once, so this bounds how fast they are made.
constexpr Duration kLeastEvictedAge = 5s;

plan::Life life_of(const Object& sandbox) {
  return {.deadline = time_of(sandbox.spec()["shutdownTime"]),
          .durable = true,
          .retained = sandbox.spec()["shutdownPolicy"].text() != "Delete",
          .suspended = is_suspended(sandbox)};
}

// Upstream's suspension only removes the pod. With a level, it is a pause like any other.
bool keeps_state(const Object& sandbox, const Findings& found) {
  if (found.pause.stage != PauseStage::kAwake) return true;
  const ObjectPtr& pod = found.pod;
  return is_suspended(sandbox) &&
         option_of(sandbox, kPauseLevelAnnotation).text("stop") != "stop" && pod &&
         pod->controlled_by(sandbox) && !pod->deleting() &&
         phase_of(*pod) == plan::Phase::kRunning && !awaits_restore(*pod);
}

Task<Result<ObjectPtr>> read_if_present(Cache& cache, Key key) {
  auto stored = co_await cache.refresh(std::move(key));
  if (stored.failed_with(Code::kNotFound)) co_return ObjectPtr();
  co_return stored;
}

// The cache holds only Sandboxes' children, so a clash shows as the refusal of a create.
Task<Result<ObjectPtr>> create_or_read(Cache& cache, Object child) {
  const Key key = child.key();
  auto created = co_await cache.create(std::move(child));
  if (!created.failed_with(Code::kAlreadyExists)) co_return created;
  CO_TRY_ASSIGN(const ObjectPtr present, co_await read_if_present(cache, key));
  if (!present) co_return fail(Code::kConflict, "{} went as it was looked up", key.to_string());
  co_return present;
}

// Makes `child` the Sandbox's if it may, and lets `shape` change it, in one write at most.
Task<Result<ObjectPtr>> keep_child(Cache& cache, ObjectPtr child, ObjectPtr sandbox,
                                   void (*shape)(Object&, const Object&)) {
  CO_TRY(check_ownership(*child, *sandbox));
  if (child->deleting()) co_return child;
  Object wanted = *child;
  take_ownership(wanted, *sandbox);
  if (shape != nullptr) shape(wanted, *sandbox);
  if (wanted.json() == child->json()) co_return child;
  auto written = co_await cache.update(std::move(wanted));
  if (written.failed_with(Code::kNotFound)) co_return fail(Code::kConflict, "the cache is behind");
  co_return written;
}

}  // namespace

SandboxController::SandboxController(const Context& context, HandedEnv& env, Rush& rush)
    : context_(context),
      env_(env),
      sandboxes_(context.caches.of(sandbox_kind())),
      pods_(children_of_kind(context.caches, kinds::pod())),
      services_(children_of_kind(context.caches, service_kind())),
      volume_claims_(children_of_kind(context.caches, kinds::volume_claim())),
      pods_by_owner_(pods_, [](const Object& pod) { return pod.controller()["uid"].string(); }),
      keeper_(context, 'a', pods_),
      collector_(context, keeper_.prefix(),
                 {{&template_kind(), ""},
                  {&sandbox_kind(), ""},
                  {&kinds::pod(), std::string(kNameHashLabel)}}),
      queue_(context.executor, "agentsandbox sandbox",
             context.settings.workers_for(sandbox_kind(), kSandboxWorkers),
             std::bind_front(&SandboxController::reconcile, this)) {
  listening_.push_back(
      sandboxes_.listen([this, &rush](const ObjectPtr& before, const ObjectPtr& after) {
        if (!after) return;
        if (was_just_taken(before, after)) {
          rush.add_after(queue_, after->key(), kMostAnswerTime);
        } else {
          queue_.add(after->key());
        }
      }));
  Cache& claims = context.caches.of(claim_kind());
  listening_.push_back(
      claims.listen([this, &rush](const ObjectPtr& before, const ObjectPtr& after) {
        if (!was_just_answered(before, after)) return;
        const Key sandbox{std::string(after->ns()), after->status()["sandbox"]["name"].string()};
        // A network policy may select the pod by a label that its claim gives it.
        if (after->spec()["additionalPodMetadata"].fields().empty()) {
          rush.add_after(queue_, sandbox, kAfterTheAnswer);
        } else {
          queue_.add_at(sandbox, context_.executor.now() + kAfterTheAnswer);
        }
      }));
  for (Cache* children : {&pods_, &services_, &volume_claims_}) {
    listening_.push_back(
        children->listen(std::bind_front(&SandboxController::child_changed, this)));
  }
}

void SandboxController::child_changed(const ObjectPtr& before, const ObjectPtr& after) {
  for (const ObjectPtr& child : {before, after}) {
    if (!child) continue;
    Key key = child->key();
    if (is_controlled_by_a(*child, sandbox_kind())) key.name = child->controller()["name"].text();
    if (sandboxes_.find(key)) queue_.add(key);
  }
}

Task<Result<>> SandboxController::reconcile(Key key) {
  ObjectPtr sandbox = sandboxes_.find(key);
  if (!sandbox || sandbox->deleting()) co_return Result<>();
  const plan::Life life = life_of(*sandbox);
  if (const Time now = context_.executor.now(); life.has_expired(now)) {
    co_return co_await expire(sandbox, plan::plan_life(life, now).step);
  }
  if (life.deadline) queue_.add_at(key, *life.deadline);

  Findings found{.pause = PauseRecord::of(*sandbox)};
  const Result<> outcome = co_await provide(sandbox, found);
  if (outcome.failed_with(Code::kConflict)) co_return outcome;
  if (!outcome) {
    found.refusal = Refusal::of(outcome.error());
    // Clients stop waiting at this reason.
    if (outcome.failed_with(Code::kInvalid)) {
      found.refusal = {"InvalidConfiguration", outcome.error().message};
    }
  }
  Json status =
      sandbox_status(*sandbox, found, context_.settings.cluster_domain, context_.executor.now());
  found.pause.write_to(status);
  const auto written = co_await sandboxes_.set_status(sandbox, std::move(status));
  if (written.failed_with(Code::kNotFound)) co_return Result<>();
  CO_TRY(written);
  CO_TRY(co_await annotate(*written, found));
  co_return outcome;
}

Task<Result<>> SandboxController::expire(ObjectPtr sandbox, plan::Step step) {
  // This write also proves that its owner has not just extended it.
  Json status = expired_sandbox_status(*sandbox, context_.executor.now());
  CO_TRY_ASSIGN(sandbox, co_await sandboxes_.set_status(sandbox, std::move(status)));
  const Index::Objects pods = pods_by_owner_.find(sandbox->uid());
  for (const auto& entry : pods) {
    if (!entry.second->deleting()) CO_TRY(co_await pods_.remove(entry.second));
  }
  if (const ObjectPtr service = services_.find(sandbox->key());
      service && !service->deleting() && service->controlled_by(*sandbox)) {
    CO_TRY(co_await services_.remove(service));
  }
  if (step != plan::Step::kRemove) co_return Result<>();
  const DeleteOptions unchanged{.version = sandbox->version()};
  co_return co_await sandboxes_.remove(sandbox, unchanged);
}

Task<Result<>> SandboxController::provide(ObjectPtr sandbox, Findings& found) {
  if (const ObjectPtr service = services_.find(sandbox->key());
      service && !service->deleting() && service->controlled_by(*sandbox)) {
    found.service = service;
  }
  found.pod_is_known = false;
  if (const size_t count = pods_by_owner_.find(sandbox->uid()).size(); count > 1) {
    found.refusal = {"MultiplePods", fmt::format("multiple Pods ({}) are controlled by this "
                                                 "Sandbox; refusing to choose or create a Pod",
                                                 count)};
    context_.events.record(*sandbox, Events::Type::kWarning, found.refusal->reason,
                           found.refusal->message);
    co_return Result<>();
  }
  CO_TRY_ASSIGN(found.pod, co_await find_pod(sandbox));
  found.pod_is_known = true;

  // Before the pod, which must never mount a volume that is another's.
  for (const JsonView source : sandbox->spec()["volumeClaimTemplates"].items()) {
    Object wanted = make_volume_claim(*sandbox, source);
    ObjectPtr claim = volume_claims_.find(wanted.key());
    if (!claim) {
      CO_TRY_ASSIGN(claim, co_await create_or_read(volume_claims_, std::move(wanted)));
    }
    CO_TRY(co_await keep_child(volume_claims_, claim, sandbox, nullptr));
  }
  Task<Result<>> pod =
      keeps_state(*sandbox, found) ? pause_or_resume(sandbox, found) : provide_pod(sandbox, found);
  CO_TRY(co_await pod);
  CO_TRY(co_await provide_service(sandbox, found));
  if (found.pause.stage != PauseStage::kAwake) co_return Result<>();
  co_return co_await env_.ensure(sandbox);
}

Task<Result<ObjectPtr>> SandboxController::find_pod(ObjectPtr sandbox) {
  if (const Index::Objects& owned = pods_by_owner_.find(sandbox->uid()); !owned.empty()) {
    co_return owned.begin()->second;
  }
  // Early releases of upstream gave a Sandbox a pod of another name.
  if (const Key tracked = pod_key_of(*sandbox); tracked != sandbox->key()) {
    CO_TRY_ASSIGN(const ObjectPtr pod, co_await read_if_present(pods_, tracked));
    if (pod && check_ownership(*pod, *sandbox)) co_return pod;
  }
  // That a pod has gone is not taken from a cache, since no create will follow to show otherwise.
  if (is_suspended(*sandbox) && !condition_holds(sandbox->status(), "Suspended")) {
    co_return co_await read_if_present(pods_, sandbox->key());
  }
  co_return pods_.find(sandbox->key());
}

Task<Result<>> SandboxController::provide_pod(ObjectPtr sandbox, Findings& found) {
  const Time now = context_.executor.now();
  plan::Life life = life_of(*sandbox);
  life.deadline.reset();  // It has been seen to.
  life.name_taken = found.pod && !found.pod->controlled_by(*sandbox);
  if (found.pod && !life.name_taken) {
    life.pod = phase_of(*found.pod);
    found.pod_is_replaced =
        option_of(*sandbox, kRecreateOption).text() == "true" && was_evicted(*found.pod);
    const Time old_enough = found.pod->created() + kLeastEvictedAge;
    life.evicted = found.pod_is_replaced && old_enough <= now;
    if (found.pod_is_replaced && !life.evicted) queue_.add_at(sandbox->key(), old_enough);
  }
  if (!life.suspended) found.pause.failure.reset();
  const plan::LifePlan next = plan::plan_life(life, now);
  if (next.remove_pod) {
    if (found.pod->deleting()) co_return Result<>();
    if (life.evicted) {
      context_.events.record(*sandbox, Events::Type::kWarning, "PodEvicted",
                             found.pod->status()["message"].text("the pod is made again"));
    }
    co_return co_await pods_.remove(found.pod);
  }
  if (next.step == plan::Step::kCreatePod) {
    CO_TRY_ASSIGN(found.pod, co_await create_or_read(pods_, make_pod(*sandbox, context_)));
  }
  if (life.suspended) co_return Result<>();
  CO_TRY_ASSIGN(found.pod, co_await keep_child(pods_, found.pod, sandbox, copy_pod_metadata));
  co_return co_await restore(sandbox, found);
}

Task<Result<>> SandboxController::restore(ObjectPtr sandbox, Findings& found) {
  if (!awaits_restore(*found.pod)) co_return Result<>();
  const Origin origin = Origin::in(found.pod->metadata());
  CO_TRY(co_await restore_once(context_, pods_, found.pod,
                               address_of_pod(*found.pod, *sandbox, context_.vault),
                               origin.checkpoint));
  if (ObjectPtr noted = pods_.find(found.pod->key())) found.pod = std::move(noted);
  co_return Result<>();
}

Task<Result<>> SandboxController::pause_or_resume(ObjectPtr sandbox, Findings& found) {
  Sleeper sleeper{.object = sandbox, .record = found.pause};
  if (is_suspended(*sandbox))
    sleeper.levels = option_of(*sandbox, kPauseLevelAnnotation).text("stop");
  if (found.pod && found.pod->controlled_by(*sandbox)) {
    Result<> restored;
    if (found.pause.stage == PauseStage::kRestoring) restored = co_await restore(sandbox, found);
    if (!restored && is_passing(restored.error())) co_return restored;
    sleeper.pod = found.pod;
    sleeper.address = address_of_pod(*found.pod, *sandbox, context_.vault);
    sleeper.usable = condition_holds(found.pod->status(), "Ready") && !awaits_restore(*found.pod);
    sleeper.trouble = restored ? container_trouble(*found.pod) : restored.error().message;
  }
  PauseOutcome outcome = co_await keeper_.step(std::move(sleeper));
  found.pause = std::move(outcome.record);
  if (outcome.again) queue_.add_at(sandbox->key(), *outcome.again);
  if (outcome.act == plan::PauseStep::Act::kRemovePod) {
    DeleteOptions options;
    if (found.pause.kept != Keep::kNothing) options.grace_seconds = 1;
    CO_TRY(co_await pods_.remove(found.pod, std::move(options)));
  } else if (outcome.act == plan::PauseStep::Act::kCreatePod) {
    CO_TRY_ASSIGN(found.pod, co_await create_or_read(pods_, make_pod(*sandbox, context_)));
    CO_TRY(check_ownership(*found.pod, *sandbox));
  }
  co_return Result<>();
}

Task<Result<>> SandboxController::provide_service(ObjectPtr sandbox, Findings& found) {
  const JsonView wanted = sandbox->spec()["service"];
  ObjectPtr service = found.service;
  if (!service && !wanted.flag()) co_return Result<>();
  if (!wanted.flag(true)) {
    found.service = nullptr;
    co_return co_await services_.remove(service);
  }
  if (!service) {
    CO_TRY_ASSIGN(service, co_await create_or_read(services_, make_service(*sandbox)));
  }
  CO_TRY_ASSIGN(found.service, co_await keep_child(services_, service, sandbox, aim_service));
  co_return Result<>();
}

Task<Result<>> SandboxController::annotate(ObjectPtr sandbox, const Findings& found) {
  Json patch;
  const auto put = [&](std::string_view name, std::string_view value) {
    if (sandbox->annotation(name) == value) return;
    place(patch, {"metadata", "annotations", name}) = value.empty() ? Json() : Json(value);
  };
  const bool has_pod = found.pod && found.pod->controlled_by(*sandbox);
  if (found.pod_is_known) put(kPodNameAnnotation, has_pod ? found.pod->name() : "");

  const Time now = context_.executor.now();
  const auto limit = is_pooled(*sandbox) ? std::nullopt : idle_limit_of(*sandbox);
  const auto used = last_use_of(*sandbox);
  if (!limit) {
    put(kLastUsedAnnotation, "");
  } else if (is_ready_now(*sandbox) && !used) {
    put(kLastUsedAnnotation, format_time(now, 3));
  } else if (is_ready_now(*sandbox) && used) {
    const JsonView ready_since = find_condition(sandbox->status(), "Ready")["lastTransitionTime"];
    const Time due =
        std::max(*used, time_of(ready_since).value_or(*used)) + *limit + stamp_period(*limit);
    if (due <= now) place(patch, {"spec", "operatingMode"}) = "Suspended";
    if (due > now) queue_.add_at(sandbox->key(), due);
  }
  if (patch.is_null()) co_return Result<>();
  // At this version alone: a gateway may just have noted a request.
  place(patch, {"metadata", "resourceVersion"}) = sandbox->metadata()["resourceVersion"].json();
  const auto written = co_await sandboxes_.patch(sandbox->key(), std::move(patch));
  if (!written && !written.failed_with(Code::kNotFound)) co_return written.error();
  co_return Result<>();
}

}  // namespace sandbar::agentsandbox
