#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "simulation/tenancies.h"
#include "simulation/users.h"

namespace sandbar::simulation {
namespace {

constexpr std::array<std::string_view, 2> kClaimedSets{"plain", "recycled"};
constexpr int kSteadyReplicas = 4;
constexpr int kSteadyBudget = 1;

// They scale and roll out SandboxSets, and take from them with SandboxClaims.
class KruiseUsers final : public Users {
 public:
  KruiseUsers(Stage& stage, Tenancies& tenancies) : stage_(stage), tenancies_(tenancies) {
    stage.observe(kinds::sandbox(), std::bind_front(&KruiseUsers::check_budget, this));
    stage.observe(kinds::sandbox_claim(), std::bind_front(&KruiseUsers::claim_changed, this));
    const std::string pod = pod_running("img", 0);
    const Kind& set = kinds::sandbox_set();
    stage.create(set, "plain", fmt::format("spec: {{replicas: 3, template: {{{}}}}}", pod));
    stage.create(set, "recycled",
                 fmt::format("spec: {{replicas: 2, template: {{{}, metadata: {{annotations: "
                             "{{{}: 'true'}}}}}}}}",
                             pod, kruise::kRecyclableAnnotation));
    stage.create(set, std::string(kSteadySet),
                 fmt::format("spec: {{replicas: {}, updateStrategy: {{maxUnavailable: {}}}, "
                             "template: {{{}}}}}",
                             kSteadyReplicas, kSteadyBudget, pod));
  }

  void act() override {
    Dice& dice = stage_.dice;
    const std::string_view set = dice.pick(kClaimedSets);
    const int choice = dice.below(10);
    if (choice < 4) {
      const int replicas = 1 + dice.below(3);
      stage_.create(kinds::sandbox_claim(), fmt::format("claim-{}", ++last_claim_),
                    fmt::format("spec: {{templateName: {}, replicas: {}, createOnNoStock: {}}}",
                                set, replicas, !dice.one_in(3)));
    } else if (choice < 6 && !held_.empty()) {
      give_back(dice.pick(held_));
    } else if (choice < 8) {
      stage_.patch(kinds::sandbox_set(), set, fmt::format("spec: {{replicas: {}}}", dice.below(5)));
    } else {
      stage_.patch(kinds::sandbox_set(), choice == 8 ? set : kSteadySet,
                   fmt::format("spec: {{template: {{{}}}}}", pod_running("img", dice.below(3))));
    }
  }

  void check_settled() override {
    for (const ObjectPtr& set : stage_.all(kinds::sandbox_set())) {
      const int64_t wanted = set->spec()["replicas"].integer();
      const std::vector<ObjectPtr> members = members_of(set->name());
      const auto is_as_wanted = [&](const ObjectPtr& member) {
        const ObjectPtr pod = pod_of(stage_, *member);
        return is_ready(member) && pod &&
               image_in(pod->spec()) == image_in(set->spec()["template"]["spec"]);
      };
      stage_.require(std::ssize(members) == wanted && std::ranges::all_of(members, is_as_wanted) &&
                         set->status()["updatedAvailableReplicas"].integer() == wanted,
                     kUnsettledPool, *set);
    }
    for (const ObjectPtr& claim : stage_.all(kinds::sandbox_claim())) {
      stage_.require(claim->status()["phase"].text() == "Completed", kUnserved, *claim);
      const int64_t got = delivered_[std::string(claim->uid())];
      stage_.require_of_one_leader(got <= claim->spec()["replicas"].integer(), kTooMany, *claim);
    }
  }

  // A claim's sandboxes outlive it, and its user finds them by their label.
  void leave() override {
    for (const ObjectPtr& sandbox : stage_.all(kinds::sandbox())) {
      if (sandbox->label(kruise::kClaimNameLabel).empty()) continue;
      tenancies_.end(*sandbox);
      stage_.remove(kinds::sandbox(), sandbox->name());
    }
    stage_.remove_all(kinds::sandbox_set());
  }

 private:
  static bool is_ready(const ObjectPtr& sandbox) {
    return condition_holds(sandbox->status(), "Ready");
  }

  [[nodiscard]] std::vector<ObjectPtr> members_of(std::string_view set) const {
    std::vector<ObjectPtr> members = stage_.all(kinds::sandbox());
    std::erase_if(members, [set](const ObjectPtr& sandbox) {
      return sandbox->deleting() || sandbox->controller()["name"].text() != set;
    });
    return members;
  }

  void check_budget(const ObjectPtr& before, const ObjectPtr& after) {
    if (!is_removal(before, after) || before->controller()["name"].text() != kSteadySet ||
        !is_ready(before) || !stage_.find(kinds::sandbox_set(), kSteadySet)) {
      return;
    }
    stage_.count("work: members rolled out");
    stage_.require(
        std::ranges::count_if(members_of(kSteadySet), is_ready) >= kSteadyReplicas - kSteadyBudget,
        "a rollout exceeds its budget", *before);
  }

  void claim_changed(const ObjectPtr& before, const ObjectPtr& after) {
    if (!before || !after || before->status()["phase"].text() == "Completed" ||
        after->status()["phase"].text() != "Completed") {
      return;
    }
    for (const ObjectPtr& sandbox : stage_.all(kinds::sandbox())) {
      if (sandbox->annotation(kruise::kOwnerAnnotation) != after->uid() ||
          kruise::state_of(*sandbox, stage_.executor.now()) != kruise::State::kRunning) {
        continue;
      }
      stage_.count("work: OpenKruise sandboxes claimed");
      tenancies_.begin(*sandbox);
      held_.emplace(sandbox->name());
      ++delivered_[std::string(after->uid())];
    }
  }

  void give_back(const std::string& name) {
    held_.erase(name);
    const ObjectPtr sandbox = stage_.find(kinds::sandbox(), name);
    if (!sandbox) return;
    tenancies_.end(*sandbox);
    if (sandbox->annotation(kruise::kRecyclableAnnotation) != "true") {
      stage_.remove(kinds::sandbox(), name);
      return;
    }
    stage_.patch(
        kinds::sandbox(), name,
        fmt::format("metadata: {{annotations: {{{}: 'true'}}}}", kruise::kRecycleAnnotation));
  }

  Stage& stage_;
  Tenancies& tenancies_;
  int last_claim_ = 0;
  std::set<std::string> held_;
  std::map<std::string, int64_t> delivered_;  // By the claim's uid.
};

}  // namespace

std::unique_ptr<Users> kruise_users(Stage& stage, Tenancies& tenancies) {
  return std::make_unique<KruiseUsers>(stage, tenancies);
}

}  // namespace sandbar::simulation
