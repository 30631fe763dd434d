#include "controllers/network_policies.h"

#include "objects/agentsandbox.h"
#include "objects/egress.h"
#include "objects/kruise.h"
#include "plan/network_policy.h"
#include "store/cache.h"
#include "store/work_queue.h"

namespace sandbar {
namespace {

constexpr size_t kPolicyWorkers = 64;
constexpr Duration kPolicyTime = 20s;

Cache& egress_policies(Caches& caches) {
  return caches.labelled(agentsandbox::network_policy_kind(), kruise::kEgressLabel);
}

class PolicyKeeper {
 public:
  PolicyKeeper(Executor& executor, Caches& caches, const plan::EgressSite& site)
      : site_(site),
        sandboxes_(caches.of(kinds::sandbox())),
        pods_(caches.labelled(kinds::pod(), fmt::format("{}=sandbox", kruise::kCreatedByLabel))),
        policies_(egress_policies(caches)),
        queue_(executor, "egress", kPolicyWorkers,
               std::bind_front(&PolicyKeeper::reconcile, this)) {
    listening_.push_back(sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
      if (!after) return;
      if (kruise::has_egress_rules(*after) || (before && kruise::has_egress_rules(*before))) {
        queue_.add(after->key());
      }
    }));
    listening_.push_back(pods_.listen([this](const ObjectPtr&, const ObjectPtr& after) {
      const ObjectPtr sandbox = after ? sandboxes_.find(after->key()) : nullptr;
      if (sandbox && kruise::has_egress_rules(*sandbox)) queue_.add(after->key());
    }));
    listening_.push_back(policies_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
      const Object& policy = *(before ? before : after);
      queue_.add({std::string(policy.ns()), policy.controller()["name"].string()});
    }));
  }

  void start() { queue_.start(); }

 private:
  // A policy goes with its Sandbox, as all that it owns does.
  Task<Result<>> reconcile(Key key) {
    const ObjectPtr sandbox = sandboxes_.find(key);
    if (!sandbox || sandbox->deleting()) co_return Result<>();
    const ObjectPtr present = policies_.find(kruise::egress_policy_key(*sandbox));
    if (!kruise::has_egress_rules(*sandbox)) {
      if (present) CO_TRY(co_await policies_.remove(present));
      co_return Result<>();
    }
    // The label comes first, since whoever waits takes the policy as the sign that all is done.
    if (const ObjectPtr pod = pods_.find(key);
        pod && pod->controlled_by(*sandbox) && pod->label(kruise::kEgressLabel) != sandbox->uid()) {
      Json patch;
      place(patch, {"metadata", "labels", kruise::kEgressLabel}) = sandbox->uid();
      CO_TRY(co_await pods_.patch(key, std::move(patch)));
    }
    Object wanted = policy_for(*sandbox, present);
    if (!present) {
      CO_TRY(co_await policies_.create(std::move(wanted)));
    } else if (wanted.json() != present->json()) {
      CO_TRY(co_await policies_.update(std::move(wanted)));
    }
    co_return Result<>();
  }

  [[nodiscard]] Object policy_for(const Object& sandbox, const ObjectPtr& present) const {
    Object policy =
        present ? *present
                : agentsandbox::network_policy_kind().make(kruise::egress_policy_key(sandbox));
    if (!present) policy.set_controller(sandbox);
    policy.set_label(kruise::kEgressLabel, sandbox.uid());
    policy.set_annotation(kruise::kEgressRevisionAnnotation, kruise::egress_revision_of(sandbox));
    const auto rules = plan::read_egress_rules(kruise::egress_rules_of(sandbox));
    Json spec = plan::network_policy_spec(site_, rules ? *rules : plan::no_way_out());
    place(spec, {"podSelector", "matchLabels", kruise::kEgressLabel}) = sandbox.uid();
    place(policy.json(), {"spec"}) = std::move(spec);
    return policy;
  }

  const plan::EgressSite& site_;
  Cache& sandboxes_;
  Cache& pods_;
  Cache& policies_;
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

// Those who wait are few and brief, so each may as well wake at any change to a policy.
Task<Result<>> await_policy(Executor& executor, Caches& caches, ObjectPtr sandbox) {
  Cache& policies = egress_policies(caches);
  co_await policies.wait_synced();
  Signal changed(executor);
  const Subscription listening =
      policies.listen([&changed](const ObjectPtr&, const ObjectPtr&) { changed.notify(); });
  for (;;) {
    const ObjectPtr latest = caches.of(kinds::sandbox()).find(sandbox->key());
    if (!latest || latest->uid() != sandbox->uid()) {
      co_return fail(Code::kConflict, "the sandbox was removed before its rules were in force");
    }
    const ObjectPtr policy = policies.find(kruise::egress_policy_key(*sandbox));
    const std::string_view stored =
        policy ? policy->annotation(kruise::kEgressRevisionAnnotation) : "";
    if (stored == kruise::egress_revision_of(*latest)) co_return Result<>();
    co_await changed.wait();
  }
}

}  // namespace

Task<Result<>> NetworkPolicies::enforced(Caches& caches, ObjectPtr sandbox) {
  return with_timeout(executor_, kPolicyTime,
                      "wait for the controller, which needs --network-policies too, to write the "
                      "sandbox's NetworkPolicy",
                      await_policy(executor_, caches, std::move(sandbox)));
}

Task<> NetworkPolicies::keep(Caches& caches) {
  PolicyKeeper keeper(executor_, caches, site_);
  co_await caches.wait_synced();
  keeper.start();
  Signal never(executor_);
  co_await never.wait();
}

}  // namespace sandbar
