#include "objects/agentsandbox.h"
#include "simulation/users.h"

namespace sandbar::simulation {
namespace {

using agentsandbox::claim_kind;
using agentsandbox::sandbox_kind;

constexpr int kClaimNames = 6;

// They scale and renew a SandboxWarmPool, and make and delete claims on it.
class AgentSandboxUsers final : public Users {
 public:
  explicit AgentSandboxUsers(Stage& stage) : stage_(stage) {
    stage.observe(sandbox_kind(), std::bind_front(&AgentSandboxUsers::sandbox_changed, this));
    stage.create(agentsandbox::template_kind(), "template", template_running(0));
    stage.create(agentsandbox::pool_kind(), "warm",
                 fmt::format("spec: {{replicas: 2, sandboxTemplateRef: {{name: template}}, "
                             "updateStrategy: {{type: {}}}}}",
                             stage.dice.one_in(2) ? "Recreate" : "OnReplenish"));
  }

  void act() override {
    Dice& dice = stage_.dice;
    const std::string name = fmt::format("wish{}", dice.below(kClaimNames));
    const int choice = dice.below(10);
    if (choice < 2) {
      stage_.patch(agentsandbox::pool_kind(), "warm",
                   fmt::format("spec: {{replicas: {}}}", dice.below(4)));
    } else if (choice < 3) {
      stage_.patch(agentsandbox::template_kind(), "template", template_running(dice.below(3)));
    } else if (stage_.find(claim_kind(), name)) {
      stage_.remove(claim_kind(), name);
    } else {
      stage_.create(claim_kind(), name, "spec: {warmPoolRef: {name: warm}}");
    }
  }

  void check_settled() override {
    for (const ObjectPtr& claim : stage_.all(claim_kind())) {
      const ObjectPtr sandbox =
          stage_.find(sandbox_kind(), claim->status()["sandbox"]["name"].text());
      stage_.require(condition_holds(claim->status(), "Ready") && sandbox &&
                         sandbox->controlled_by(*claim) &&
                         stage_.find(kinds::pod(), agentsandbox::pod_key_of(*sandbox).name),
                     kUnserved, *claim);
    }
    const ObjectPtr pool = stage_.find(agentsandbox::pool_kind(), "warm");
    const int64_t wanted = pool->spec()["replicas"].integer();
    stage_.require(owned_by(*pool) == wanted && pool->status()["readyReplicas"].integer() == wanted,
                   kUnsettledPool, *pool);
  }

  void leave() override {
    stage_.remove_all(claim_kind());
    stage_.remove_all(agentsandbox::pool_kind());
    stage_.remove_all(agentsandbox::template_kind());
  }

 private:
  static std::string template_running(int version) {
    return fmt::format("spec: {{podTemplate: {{{}}}}}", pod_running("img", version));
  }

  [[nodiscard]] int64_t owned_by(const Object& owner) const {
    return std::ranges::count_if(stage_.all(sandbox_kind()), [&](const ObjectPtr& sandbox) {
      return sandbox->controlled_by(owner);
    });
  }

  // Null unless it is a claim's, and that claim still exists.
  [[nodiscard]] ObjectPtr claim_of(const Object& sandbox) const {
    const ObjectPtr claim = stage_.find(claim_kind(), sandbox.controller()["name"].text());
    return claim && sandbox.controlled_by(*claim) ? claim : nullptr;
  }

  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
    if (before && agentsandbox::is_controlled_by_a(*before, claim_kind())) {
      stage_.require(!after || after->controller().json() == before->controller().json(),
                     kTwoOwners, *before);
      stage_.require(!is_removal(before, after) || !claim_of(*before), kTakenAway, *before);
    } else if (const ObjectPtr claim = after ? claim_of(*after) : nullptr) {
      stage_.count("work: agent-sandbox claims bound");
      stage_.require(owned_by(*claim) == 1, kTooMany, *claim);
    }
  }

  Stage& stage_;
};

}  // namespace

std::unique_ptr<Users> agentsandbox_users(Stage& stage) {
  return std::make_unique<AgentSandboxUsers>(stage);
}

}  // namespace sandbar::simulation
