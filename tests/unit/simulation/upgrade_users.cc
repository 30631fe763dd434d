#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "simulation/tenancies.h"
#include "simulation/users.h"

namespace sandbar::simulation {
namespace {

const Kind& operation_kind() { return kinds::at("agents.kruise.io", "sandboxupdateops"); }

bool is_over(const Object& operation) {
  const std::string_view phase = operation.status()["phase"].text();
  return phase == "Completed" || phase == "Failed";
}

// An operator who moves the claimed OpenKruise sandboxes to new images, with hooks.
class UpgradeUsers final : public Users {
 public:
  UpgradeUsers(Stage& stage, Agents& agents) : stage_(stage), agents_(agents) {
    stage.observe(kinds::sandbox(), std::bind_front(&UpgradeUsers::sandbox_changed, this));
    stage.observe(kinds::pod(), std::bind_front(&UpgradeUsers::pod_changed, this));
    stage.observe(operation_kind(), std::bind_front(&UpgradeUsers::operation_changed, this));
  }

  void act() override {
    Dice& dice = stage_.dice;
    if (const std::vector<ObjectPtr> present = stage_.all(operation_kind()); !present.empty()) {
      if (is_over(*present.front()) || dice.one_in(8)) stage_.remove_all(operation_kind());
      return;
    }
    ++last_version_;
    const std::string_view set = dice.one_in(2) ? "plain" : "recycled";
    stage_.create(operation_kind(), fmt::format("to-{}", last_version_),
                  fmt::format("spec: {{selector: {{matchLabels: {{{}: {}}}}}, patch: {{{}}}, "
                              "updateStrategy: {{maxUnavailable: {}}}, lifecycle: "
                              "{{preUpgrade: {{exec: {{command: [backup]}}}}, "
                              "postUpgrade: {{exec: {{command: [restore]}}}}}}}}",
                              kruise::kPoolLabel, set, pod_running("next", last_version_),
                              1 + dice.below(2)));
  }

  void check_settled() override {
    for (const ObjectPtr& operation : stage_.all(operation_kind())) {
      stage_.require(is_over(*operation) && !operation->deleting(), kUnserved, *operation);
    }
    for (const ObjectPtr& sandbox : stage_.all(kinds::sandbox())) {
      stage_.require(!is_upgrading(*sandbox) || !kruise::upgrade_failure_of(*sandbox).empty(),
                     "an upgrade never ends", *sandbox);
    }
  }

  void leave() override { stage_.remove_all(operation_kind()); }

 private:
  static bool is_upgrading(const Object& sandbox) {
    return sandbox.status()["phase"].text() == kruise::kUpgradingPhase;
  }

  [[nodiscard]] bool is_in_use(const Object& sandbox) const {
    return kruise::state_of(sandbox, stage_.executor.now()) == kruise::State::kRunning;
  }

  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
    if (!after || !is_in_use(*after)) return;
    if (before && !is_upgrading(*before) && is_upgrading(*after)) check_budget(*after);
    const ObjectPtr pod = pod_of(stage_, *after);
    if (is_upgrading(*after) || !pod) return;
    // Its owner is at work in this pod now, so any earlier backup is out of date.
    const bool is_new_pod = holding_work_.emplace(pod->uid()).second;
    agents_.of(pod->uid()).backed_up = false;
    if (!before || !is_upgrading(*before) || !is_new_pod) return;
    stage_.count("work: sandboxes upgraded");
    stage_.require(agents_.of(pod->uid()).restored, "an upgrade ends without its restore", *after);
  }

  void operation_changed(const ObjectPtr& before, const ObjectPtr& after) {
    if (!after || (before && is_over(*before))) return;
    const Selector selector = kruise::selector_of(after->spec()["selector"]).value();
    if (!before) owed_.clear();
    for (const ObjectPtr& sandbox : stage_.all(kinds::sandbox())) {
      if (!is_in_use(*sandbox) || !selector.matches(sandbox->metadata()["labels"])) continue;
      const std::string_view lock = sandbox->annotation(kruise::kLockAnnotation);
      if (!before) owed_.emplace(lock);
      if (after->status()["phase"].text() != "Completed" || !owed_.contains(lock)) continue;
      const ObjectPtr pod = pod_of(stage_, *sandbox);
      stage_.require(!pod || image_in(pod->spec()) == image_in(after->spec()["patch"]["spec"]),
                     "an update completes without a sandbox", *sandbox);
    }
  }

  void check_budget(const Object& started) {
    const std::string_view name = started.label(kruise::kUpdateOpsLabel);
    const ObjectPtr operation = stage_.find(operation_kind(), name);
    if (!operation) return;
    const auto is_out = [&](const ObjectPtr& sandbox) {
      return sandbox->label(kruise::kUpdateOpsLabel) == name && is_in_use(*sandbox) &&
             is_upgrading(*sandbox);
    };
    stage_.require(std::ranges::count_if(stage_.all(kinds::sandbox()), is_out) <=
                       operation->spec()["updateStrategy"]["maxUnavailable"].integer(),
                   "an update exceeds its budget", *operation);
  }

  void pod_changed(const ObjectPtr& before, const ObjectPtr& after) {
    if (!is_removal(before, after) || stage_.was_lost(before->uid())) return;
    const ObjectPtr sandbox = stage_.find(kinds::sandbox(), before->name());
    if (!sandbox || !before->controlled_by(*sandbox) || !is_in_use(*sandbox)) return;
    stage_.require(!holding_work_.contains(before->uid()) || agents_.of(before->uid()).backed_up,
                   "a pod is deleted before its backup", *sandbox);
  }

  Stage& stage_;
  Agents& agents_;
  int last_version_ = 0;
  std::set<std::string, std::less<>> owed_;  // The locks of those in use as the operation was made.
  std::set<std::string, std::less<>> holding_work_;  // Pod uids.
};

}  // namespace

std::unique_ptr<Users> upgrade_users(Stage& stage, Agents& agents) {
  return std::make_unique<UpgradeUsers>(stage, agents);
}

}  // namespace sandbar::simulation
