#include "controllers/kruise/recycler.h"

#include "controllers/kruise/blueprint.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::kruise {

Recycler::Recycler(const Context& context, SandboxPods& pods, WorkQueue& queue)
    : context_(context),
      pods_(pods),
      queue_(queue),
      sandboxes_(context.caches.of(kinds::sandbox())),
      sets_(context.caches.of(kinds::sandbox_set())) {}

void Recycler::note(Json& status, std::string_view reason, std::string message) const {
  const Condition recycling{std::string(kRecyclingPhase), reason == "Succeeded",
                            fmt::format("Recycling{}", reason), std::move(message)};
  set_condition(status, recycling, context_.executor.now());
}

Task<Result<ObjectPtr>> Recycler::step(ObjectPtr sandbox, ObjectPtr pod, Json& status) {
  const Time now = context_.executor.now();
  const JsonView last = find_condition(sandbox->status(), kRecyclingPhase);
  if (has_failed_recycling(*sandbox)) {
    co_return co_await give_up(sandbox, "", "", status);
  }
  if (sandbox->status()["phase"].text() != kRecyclingPhase) {
    status = JsonObject{{"observedGeneration", sandbox->generation()},
                        {"phase", kRecyclingPhase},
                        {"recycledCount", sandbox->status()["recycledCount"].integer()}};
    report(status, {false, std::string(kRecyclingPhase)}, now);
    note(status, "Started", "");
    co_return sandbox;
  }
  const ObjectPtr set =
      sets_.find({std::string(sandbox->ns()), std::string(sandbox->label(kPoolLabel))});
  if (!set || set->deleting())
    co_return co_await give_up(sandbox, "Rejected", "it has no SandboxSet to go back to", status);
  if (!sandbox->spec()["volumeClaimTemplates"].items().empty()) {
    co_return co_await give_up(sandbox, "Rejected", "its volumes would pass to the next owner",
                               status);
  }
  const Time deadline =
      time_of(last["lastTransitionTime"]).value_or(now) + context_.settings.recycle_time;
  if (now >= deadline)
    co_return co_await give_up(sandbox, "Timeout", "it had no new pod ready in time", status);
  queue_.add_at(sandbox->key(), deadline);
  co_return co_await renew(sandbox, pod, set, status);
}

Task<Result<ObjectPtr>> Recycler::renew(ObjectPtr sandbox, ObjectPtr pod, ObjectPtr set,
                                        Json& status) {
  if (sandbox->label(kClaimedLabel) != "false" || sandbox->annotation(kLifeAnnotation).empty() ||
      sandbox->annotation(kRecycleAnnotation) == "true" ||
      (pod && pod->annotation(kLifeAnnotation) != sandbox->annotation(kLifeAnnotation))) {
    if (pod) {
      CO_TRY(co_await pods_.remove(sandbox, pod));
      co_return sandbox;
    }
    CO_TRY_ASSIGN(const Json blueprint, pods_.blueprint(*set));
    const Object member = make_sandbox(*set, blueprint);
    Object fresh = *sandbox;
    for (const std::string_view field : {"labels", "annotations"}) {
      place(fresh.json(), {"metadata", field}) = member.metadata()[field].fields();
    }
    place(fresh.json(), {"spec"}) = blueprint;
    fresh.set_annotation(kLifeAnnotation, random_uuid(context_.executor));
    CO_TRY(co_await sandboxes_.update(std::move(fresh)));
    co_return ObjectPtr();
  }
  if (!pod) {
    CO_TRY(co_await pods_.create(sandbox));
    co_return ObjectPtr();
  }
  const Readiness readiness = co_await pods_.observe(sandbox, pod, status);
  if (readiness.is_broken())
    co_return co_await give_up(sandbox, "Failed", readiness.message, status);
  CO_TRY(readiness.outcome);
  if (!readiness.ready) co_return ObjectPtr();
  if (!is_pooled(*sandbox)) {
    Object member = *sandbox;
    member.set_controller(*set);
    CO_TRY_ASSIGN(sandbox, co_await sandboxes_.update(std::move(member)));
  }
  place(status, {"phase"}) = "Running";
  place(status, {"recycledCount"}) = sandbox->status()["recycledCount"].integer() + 1;
  report(status, readiness, context_.executor.now());
  note(status, "Succeeded", "");
  co_return sandbox;
}

// With no reason, it has been given up already.
Task<Result<ObjectPtr>> Recycler::give_up(ObjectPtr sandbox, std::string reason,
                                          std::string message, Json& status) {
  const Time now = context_.executor.now();
  const auto retained = parse_duration(sandbox->annotation(kRetainAnnotation));
  if (!reason.empty()) {
    context_.events.record(*sandbox, Events::Type::kWarning, "Recycling" + reason, message);
    place(status, {"phase"}) = "Failed";
    place(status, {"message"}) = message;
    note(status, reason, std::move(message));
  }
  const Time began =
      time_of(find_condition(status, kRecyclingPhase)["lastTransitionTime"]).value_or(now);
  if (retained && began + *retained > now) {
    queue_.add_at(sandbox->key(), began + *retained);
    co_return sandbox;
  }
  CO_TRY(co_await sandboxes_.remove(sandbox));
  co_return ObjectPtr();
}

}  // namespace sandbar::kruise
