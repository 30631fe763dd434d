#include "objects/opensandbox.h"
#include "simulation/users.h"

namespace sandbar::simulation {
namespace {

using opensandbox::batch_kind;

constexpr int kBatchNames = 4;
constexpr int kLargestBatch = 3;

// They make, scale and delete batches, with and without a pool and tasks.
class OpenSandboxUsers final : public Users {
 public:
  explicit OpenSandboxUsers(Stage& stage)
      : stage_(stage), recycling_(stage.dice.pick(std::array{"Delete", "Restart", "Noop"})) {
    stage.observe(batch_kind(), std::bind_front(&OpenSandboxUsers::batch_changed, this));
    stage.observe(kinds::pod(), std::bind_front(&OpenSandboxUsers::pod_changed, this));
    stage.create(opensandbox::pool_kind(), "pool",
                 fmt::format("spec: {{{}, recycleStrategy: {{type: {}}}, capacitySpec: "
                             "{{bufferMin: 1, bufferMax: 3, poolMin: 2, poolMax: {}}}}}",
                             executor_pod(0), recycling_, kBatchNames * kLargestBatch));
  }

  void act() override {
    Dice& dice = stage_.dice;
    const std::string name = fmt::format("batch{}", dice.below(kBatchNames));
    const int choice = dice.below(10);
    if (!stage_.find(batch_kind(), name)) {
      std::string spec = dice.one_in(4) ? executor_pod(0) : "poolRef: pool";
      spec += fmt::format(", replicas: {}", 1 + dice.below(kLargestBatch));
      if (choice < 6) {
        spec += fmt::format(", taskTemplate: {{spec: {{process: {{command: ['{}']}}}}}}",
                            dice.below(3));
      }
      if (choice < 2) spec += ", taskResourcePolicyWhenCompleted: Release";
      stage_.create(batch_kind(), name, fmt::format("spec: {{{}}}", spec));
    } else if (choice < 4) {
      stage_.remove(batch_kind(), name);
    } else if (choice < 8) {
      stage_.patch(batch_kind(), name,
                   fmt::format("spec: {{replicas: {}}}", dice.below(kLargestBatch + 1)));
    } else {
      stage_.patch(opensandbox::pool_kind(), "pool",
                   fmt::format("spec: {{{}}}", executor_pod(dice.below(3))));
    }
  }

  void check_settled() override {
    int64_t allocated = 0;
    for (const ObjectPtr& batch : stage_.all(batch_kind())) {
      const int64_t replicas = batch->spec()["replicas"].integer();
      const JsonView status = batch->status();
      const int64_t ended = status["taskSucceed"].integer() + status["taskFailed"].integer();
      const int64_t ready = opensandbox::releases_when_done(*batch) ? 0 : replicas;
      stage_.require(!batch->deleting() && status["ready"].integer() == ready &&
                         ended == (opensandbox::has_tasks(*batch) ? replicas : 0),
                     kUnserved, *batch);
      if (batch->spec()["poolRef"].present()) allocated += ready;
    }
    const ObjectPtr pool = stage_.find(opensandbox::pool_kind(), "pool");
    const int64_t total = std::ranges::count_if(
        stage_.all(kinds::pod()), [&](const ObjectPtr& pod) { return pod->controlled_by(*pool); });
    stage_.require(pool->status()["allocated"].integer() == allocated &&
                       pool->status()["total"].integer() == total && total <= allocated + 3 &&
                       total <= pool->spec()["capacitySpec"]["poolMax"].integer(),
                   kUnsettledPool, *pool);
    for (const auto& [task, starts] : stage_.node.starts) {
      stage_.count("work: tasks");
      stage_.require(starts == 1, "a task runs twice", task);
    }
  }

  void leave() override {
    stage_.remove_all(batch_kind());
    stage_.remove_all(opensandbox::pool_kind());
  }

 private:
  static std::string executor_pod(int version) {
    return fmt::format("template: {{{}}}", pod_running("task-executor", version));
  }

  void batch_changed(const ObjectPtr& before, const ObjectPtr& after) {
    const std::string uid((after ? after : before)->uid());
    const std::set<std::string> earlier = std::exchange(held_[uid], {});
    if (!after) return;
    const opensandbox::Allocation allocation = opensandbox::allocation_of(*after).value();
    for (const std::string& name : allocation.pods) {
      if (name == opensandbox::kVacant || name == opensandbox::kRetired ||
          allocation.released.contains(name)) {
        continue;
      }
      for (const auto& [other, pods] : held_)
        stage_.require(!pods.contains(name), kTwoOwners, name);
      held_[uid].insert(name);
      if (!earlier.contains(name)) note_delivery(name);
    }
  }

  void note_delivery(const std::string& name) {
    stage_.count("work: pods given to batches");
    const ObjectPtr pod = stage_.find(kinds::pod(), name);
    if (!pod || recycling_ == "Noop") return;
    const JsonView run = pod->status()["containerStatuses"].at(0)["containerID"];
    stage_.require(used_.emplace(name, run.text()).second, kUnwiped, name);
  }

  void pod_changed(const ObjectPtr& before, const ObjectPtr& after) {
    if (!is_removal(before, after) || stage_.was_lost(before->uid())) return;
    for (const ObjectPtr& batch : stage_.all(batch_kind())) {
      const opensandbox::Allocation allocation = opensandbox::allocation_of(*batch).value();
      stage_.require(batch->deleting() || !allocation.keeps(before->name()) ||
                         std::ranges::count(allocation.pods, before->name()) == 0,
                     kTakenAway, *before);
    }
  }

  Stage& stage_;
  std::string recycling_;
  std::map<std::string, std::set<std::string>> held_;   // By the batch's uid.
  std::set<std::pair<std::string, std::string>> used_;  // Pods, with their containers.
};

}  // namespace

std::unique_ptr<Users> opensandbox_users(Stage& stage) {
  return std::make_unique<OpenSandboxUsers>(stage);
}

}  // namespace sandbar::simulation
