#include "controllers/agentsandbox/claim_controller.h"

#include "controllers/agentsandbox/blueprint.h"
#include "controllers/agentsandbox/claim_rules.h"
#include "objects/agentsandbox.h"
#include "objects/agentsandbox_convert.h"
#include "objects/names.h"

namespace sandbar::agentsandbox {
namespace {

constexpr size_t kClaimWorkers = 50;
// How long a new claim waits for a member that is starting, before it starts a Sandbox of its own.
constexpr Duration kMemberWait = 2s;

metrics::Timing claim_timing(const std::string& launch) {
  return {"sandbar_agentsandbox_claim_seconds",
          "From the choice of a claim's sandbox until the claim is Ready",
          {{"launch_type", launch}}};
}

Key pool_named_by(const Object& claim) {
  return {std::string(claim.ns()), claim.spec()["warmPoolRef"]["name"].string()};
}

// The template of a v1alpha1 claim that names no pool. The name is empty for any other claim.
Key template_behind(const Key& pool) {
  const bool shadow = pool.name.starts_with(kShadowPoolPrefix);
  return {pool.ns, shadow ? pool.name.substr(kShadowPoolPrefix.size()) : ""};
}

}  // namespace

ClaimController::ClaimController(const Context& context, Stock& stock, HandedEnv& env, Rush& rush)
    : context_(context),
      env_(env),
      rush_(rush),
      binder_(context, stock, env),
      claims_(context.caches.of(claim_kind())),
      sandboxes_(context.caches.of(sandbox_kind())),
      pools_(context.caches.of(pool_kind())),
      templates_(context.caches.of(template_kind())),
      pools_by_template_(pools_, template_term_of),
      warm_time_(claim_timing("warm")),
      cold_time_(claim_timing("cold")),
      queue_(context.executor, "agentsandbox claim",
             context.settings.workers_for(claim_kind(), kClaimWorkers),
             std::bind_front(&ClaimController::reconcile, this)) {
  listening_.push_back(claims_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    queue_.add((after ? after : before)->key());
  }));
  listening_.push_back(sandboxes_.listen(std::bind_front(&ClaimController::sandbox_changed, this)));
  for (Cache* supplies : {&pools_, &templates_}) {
    listening_.push_back(supplies->listen([this](const ObjectPtr& before, const ObjectPtr& after) {
      if (!after ||
          (before && after->status().present() && before->generation() == after->generation())) {
        return;
      }
      wake(refused_, after->ns());
    }));
  }
}

void ClaimController::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  for (const ObjectPtr& sandbox : {before, after}) {
    if (!sandbox || !is_controlled_by_a(*sandbox, claim_kind())) continue;
    queue_.add({std::string(sandbox->ns()), sandbox->controller()["name"].string()});
  }
  if (!after && claims_.find(before->key())) queue_.add(before->key());  // Its name is free now.
  if (after && !awaiting_member_.empty() && is_pooled(*after) &&
      condition_holds(after->status(), "Ready")) {
    wake(awaiting_member_, after->ns());
  }
}

void ClaimController::wake(std::set<Key>& claims, std::string_view ns) {
  for (auto key = claims.lower_bound({std::string(ns), ""}); key != claims.end() && key->ns == ns;
       key = claims.erase(key)) {
    queue_.add(*key);
  }
}

Task<Result<>> ClaimController::reconcile(Key key) {
  awaiting_member_.erase(key);
  refused_.erase(key);
  ObjectPtr claim = claims_.find(key);
  if (!claim) untimed_.erase(key);
  if (!claim || claim->deleting()) co_return Result<>();
  if (const auto end = end_of(*claim)) {
    if (*end <= context_.executor.now()) co_return co_await expire(claim);
    queue_.add_at(key, *end);
  }

  const Subscription in_rush = claim->status().present() ? Subscription() : rush_.join();
  Binding binding;
  CO_TRY_ASSIGN(binding.sandbox, co_await binder_.recall(claim));
  Result<> outcome;
  if (!binding.sandbox) {
    auto obtained = co_await obtain(claim);
    if (obtained) {
      binding = std::move(*obtained);
      if (!claim->status()["sandbox"].present()) untimed_.insert(key);
    } else {
      outcome = obtained.error();
    }
  }
  if (binding.sandbox) outcome = co_await follow(claim, binding);
  if (outcome.failed_with(Code::kConflict) || !claims_.find(key)) co_return outcome;
  if (!outcome) binding.refusal = Refusal::of(outcome.error());
  if (outcome.failed_with(Code::kInvalid)) {
    binding.refusal = {"InvalidConfiguration", outcome.error().message};
  }
  if (binding.refusal) refused_.insert(key);
  if (binding.refusal && binding.refusal->reason == "AdoptionConflict") queue_.add(key);
  if (!binding.sandbox && !binding.refusal) {
    awaiting_member_.insert(key);
    queue_.add_at(key, claim->created() + kMemberWait);
    co_return Result<>();
  }

  const Time now = context_.executor.now();
  Json status = claim_status(*claim, binding.sandbox.get(), binding.refusal, now);
  const bool ready = condition_holds(status, "Ready");
  const auto written = co_await claims_.set_status(claim, std::move(status));
  if (!written && !written.failed_with(Code::kNotFound)) co_return written.error();
  if (ready && untimed_.erase(key) > 0) note_ready(*claim, *binding.sandbox);
  co_return outcome;
}

Task<Result<>> ClaimController::expire(ObjectPtr claim) {
  const ObjectPtr sandbox = binder_.find(*claim);
  if (find_condition(claim->status(), "Ready")["reason"].text() != "ClaimExpired") {
    context_.events.record(*claim, Events::Type::kNormal, "ClaimExpired", "Claim expired");
  }
  // This write also proves that its owner has not just extended it.
  Json status = expired_claim_status(*claim, sandbox.get(), context_.executor.now());
  CO_TRY_ASSIGN(claim, co_await claims_.set_status(claim, std::move(status)));
  const std::string_view policy = claim->spec()["lifecycle"]["shutdownPolicy"].text("Retain");
  if (policy != "Retain") {
    const DeleteOptions unchanged{.version = claim->version(),
                                  .foreground = policy == "DeleteForeground"};
    co_return co_await claims_.remove(claim, unchanged);
  }
  if (!sandbox || sandbox->deleting()) co_return Result<>();
  co_return co_await sandboxes_.remove(sandbox);
}

Task<Result<ClaimController::Binding>> ClaimController::obtain(ObjectPtr& claim) {
  if (const Checked<> allowed = check_claim_metadata(*claim, context_.settings); !allowed) {
    co_return Binding{.refusal = allowed.error()};
  }
  Checked<Supply> supply = supply_of(*claim);
  if (!supply &&
      find_condition(claim->status(), "Ready")["reason"].text() != supply.error().reason) {
    co_await look_again(claim);
    supply = supply_of(*claim);
  }
  if (!supply) co_return Binding{.refusal = supply.error()};
  Checked<Object> cold = make_cold_sandbox(*claim, *supply->source);
  if (!cold) co_return Binding{.refusal = cold.error()};
  const bool may_wait = context_.executor.now() < claim->created() + kMemberWait;
  co_return co_await binder_.bind(claim, std::move(*supply), std::move(*cold), may_wait);
}

Task<Result<>> ClaimController::follow(ObjectPtr claim, Binding& binding) {
  if (binding.sandbox->deleting()) co_return Result<>();
  const Checked<Supply> supply = supply_of(*claim);
  Object dressed = *binding.sandbox;
  Checked<> allowed = check_claim_metadata(*claim, context_.settings);
  if (allowed) allowed = dress(dressed, *claim, supply ? supply->source.get() : nullptr);
  if (!allowed) {
    binding.refusal = allowed.error();
  } else if (dressed.json() != binding.sandbox->json()) {
    CO_TRY_ASSIGN(binding.sandbox, co_await sandboxes_.update(std::move(dressed)));
  }
  co_return co_await env_.ensure(binding.sandbox);
}

Checked<Supply> ClaimController::supply_of(const Object& claim) const {
  const Key pool_key = pool_named_by(claim);
  const ObjectPtr pool = pools_.find(pool_key);
  const Key implied = template_behind(pool_key);
  if (!pool && implied.name.empty()) {
    return Refusal{"WarmPoolNotFound",
                   fmt::format("SandboxWarmPool {} not found", quote(pool_key.name))};
  }
  const Key template_key = pool ? template_key_of(*pool) : implied;
  Supply supply{templates_.find(template_key)};
  if (!supply.source) {
    return Refusal{"TemplateNotFound",
                   fmt::format("SandboxTemplate {} not found", quote(template_key.name))};
  }
  if (implied != template_key) {
    supply.pools.push_back(pool);
  } else if (!shuns_pools(claim)) {
    // In v1alpha1, `default` means any pool of the template.
    for (const auto& entry : pools_by_template_.find(template_key.to_string())) {
      supply.pools.push_back(entry.second);
    }
  }
  return supply;
}

Task<> ClaimController::look_again(ObjectPtr claim) {
  const Key pool_key = pool_named_by(*claim);
  if (!is_dns_subdomain(pool_key.name)) co_return;
  const auto pool = co_await pools_.refresh(pool_key);
  const Key template_key = pool ? template_key_of(**pool) : template_behind(pool_key);
  if (is_dns_subdomain(template_key.name)) (void)co_await templates_.refresh(template_key);
}

void ClaimController::note_ready(const Object& claim, const Object& sandbox) const {
  const auto chosen = time_of(claim.metadata()["annotations"][kObservedAnnotation]);
  if (!chosen) return;
  const bool warm = sandbox.label(kLaunchLabel) == "warm";
  (warm ? warm_time_ : cold_time_).observe(context_.executor.now() - *chosen);
}

}  // namespace sandbar::agentsandbox
