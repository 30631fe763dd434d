#include "controllers/agent_init.h"

#include "controllers/agent.h"
#include "controllers/kruise/checkpoints.h"
#include "controllers/kruise/mounts.h"
#include "objects/kruise.h"
#include "objects/volume_mounts.h"

namespace sandbar {
namespace {

// Whether the pod's container has run, unbroken, since OpenKruise handed it out.
bool was_set_up_upstream(const Object& sandbox, const PodAddress& pod, int64_t restarts) {
  return kruise::claimed_upstream(sandbox) && restarts == 0 &&
         sandbox.status()["podInfo"]["podUID"].text() == pod.uid &&
         condition_holds(sandbox.status(), "Ready");
}

}  // namespace

AgentInit::AgentInit(const Context& context)
    : context_(context), sandboxes_(context.caches.of(kinds::sandbox())) {
  listening_ = sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (!after) told_.erase(std::string(before->uid()));
  });
}

Task<Result<>> AgentInit::ensure(ObjectPtr sandbox, PodAddress pod, int64_t restarts) {
  const std::string run = fmt::format("{}/{}", pod.uid, restarts);
  const std::string mounts(sandbox->annotation(kMountsAnnotation));
  const auto told = told_.find(sandbox->uid());
  if (told == told_.end() && was_set_up_upstream(*sandbox, pod, restarts)) {
    // Its claimer may have been stopped before the init. But one that is in use must not go unready
    // over a second, nor have its volumes mounted twice.
    CO_TRY_ASSIGN(Json body, request_body(*sandbox));
    std::ignore = co_await init_agent(context_, std::move(pod), std::move(body));
    note(*sandbox, {run, mounts});
    co_return Result<>();
  }
  if (told == told_.end() || told->second.run != run) {
    CO_TRY_ASSIGN(Json body, request_body(*sandbox));
    CO_TRY(co_await init_agent(context_, pod, std::move(body)));
    note(*sandbox, {run, ""});
  } else if (told->second.mounts == mounts) {
    co_return Result<>();
  }
  if (mounts.empty()) co_return Result<>();
  CO_TRY(co_await kruise::make_mounts(context_, sandbox, std::move(pod)));
  note(*sandbox, {run, mounts});
  co_return Result<>();
}

void AgentInit::note(const Object& sandbox, Done done) {
  if (const ObjectPtr now = sandboxes_.find(sandbox.key()); now && now->uid() == sandbox.uid()) {
    told_[std::string(sandbox.uid())] = std::move(done);
  }
}

Result<Json> AgentInit::request_body(const Object& sandbox) const {
  Json body = JsonObject();
  Json& env = place(body, {"envVars"});
  env = JsonObject{{"E2B_SANDBOX", "true"},
                   {"E2B_SANDBOX_ID", kruise::id_of(sandbox)},
                   {"E2B_TEMPLATE_ID", kruise::template_id_of(sandbox)}};
  TRY_ASSIGN(const StringMap own, kruise::variables_of(sandbox, context_.vault));
  for (const auto& [name, value] : own) place(env, {name}) = value;
  if (const std::string token = context_.vault.access_token(sandbox); !token.empty()) {
    place(body, {"accessToken"}) = token;
  }
  return body;
}

}  // namespace sandbar
