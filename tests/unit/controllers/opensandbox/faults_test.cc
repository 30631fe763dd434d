#include <random>

#include "controllers/opensandbox/batch_world.h"

namespace sandbar::opensandbox {
namespace {

// Two leaders at once, each with caches that lag and stall, and each liable to crash the moment a
// write of its has landed, while users make, scale and delete batches.
class Storm : public BatchWorld {
 public:
  Storm(unsigned seed, std::string_view recycle) : random_(seed), recycle_(recycle) {
    leader.reset();
    create(pool_manifest("pool", {1, 3, 2, 6}, recycle, "task-executor:0"));
    Watcher watcher;
    watcher.replaced = [](const Listing&) {};
    watcher.written = [this](const ObjectPtr& batch) { judge(*batch); };
    watcher.removed = [this](const ObjectPtr& batch) { held_.erase(std::string(batch->uid())); };
    watching_batches_ = store->watch(batch_kind(), {}, watcher);
    watcher.written = [this](const ObjectPtr& pod) { pods_[std::string(pod->name())] = pod; };
    watcher.removed = [this](const ObjectPtr& pod) { pods_.erase(std::string(pod->name())); };
    watching_pods_ = store->watch(kinds::pod(), {}, watcher);
    for (size_t seat = 0; seat < leaders_.size(); ++seat) elect(seat);
  }

  void rage(int steps) {
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      act();
      RemoteStore& link = leaders_.at(below(2))->link;
      const std::array kinds{&pool_kind(), &batch_kind(), &kinds::pod()};
      if (below(3) == 0) link.stalled.insert(kinds.at(below(3)));
      if (below(5) == 0) link.stalled.clear();
      run(1ms * below(700));
    }
  }

  void expect_calm_after() {
    calm_ = true;
    for (const auto& each : leaders_) each->link.stalled.clear();
    edit(pool_kind(), "pool", "capacitySpec: {poolMax: 30}");
    run(5min);
    leader = std::move(leaders_[0]);
    leaders_[1].reset();
    int64_t in_use = 0;
    for (const ObjectPtr& batch : list(batch_kind())) {
      const int64_t replicas = batch->spec()["replicas"].integer();
      const JsonView status = batch->status();
      const std::string shown = to_json(batch->json());
      EXPECT_FALSE(batch->deleting()) << shown;
      EXPECT_EQ(status["ready"].integer(), releases_when_done(*batch) ? 0 : replicas) << shown;
      EXPECT_EQ(status["taskSucceed"].integer() + status["taskFailed"].integer(),
                has_tasks(*batch) ? replicas : 0)
          << shown;
      in_use += status["ready"].integer();
    }
    EXPECT_EQ(get(pool_kind(), "pool")->status()["allocated"].integer(), in_use);
    EXPECT_EQ(get(pool_kind(), "pool")->status()["total"].integer(), std::ssize(pods_));
    for (const auto& [name, starts] : host.starts) EXPECT_EQ(starts, 1) << name;
    EXPECT_TRUE(is_at_rest());
  }

  int crashes = 0;
  int deliveries = 0;

 private:
  size_t below(size_t limit) { return random_() % limit; }

  void elect(size_t seat) {
    auto& seated = leaders_.at(seat);
    seated.reset();
    seated = std::make_unique<Leader>(*this, random_());
    seated->link.most_latency = 20ms;
    seated->link.most_lag = 200ms;
    seated->link.after_write = [this, seat] {
      if (calm_ || below(15) != 0) return;
      ++crashes;
      crashing_.at(seat) = executor.call_after(0s, [this, seat] { elect(seat); });
    };
  }

  void act() {
    const std::string name = fmt::format("b{}", below(4));
    const ObjectPtr found = batch(name);
    const size_t choice = below(12);
    if (!found) {
      std::string spec = fmt::format("poolRef: pool, replicas: {}", 1 + below(3));
      if (choice < 6)
        spec += fmt::format(", taskTemplate: {{spec: {{process: {{command: ['{}']}}}}}}", below(2));
      if (choice < 3) spec += ", taskResourcePolicyWhenCompleted: Release";
      create(manifest(batch_kind(), name, spec));
    } else if (choice < 5) {
      if (choice == 0) patch(batch_kind(), name, yaml("metadata: {finalizers: null}"));
      std::ignore = executor.finish(store->remove(batch_kind(), found->key(), {}));
    } else if (choice < 10) {
      patch(batch_kind(), name, yaml(fmt::format("spec: {{replicas: {}}}", below(4))));
    } else if (choice == 10 && !pods_.empty()) {
      const ObjectPtr victim =
          std::next(pods_.begin(), static_cast<int>(below(pods_.size())))->second;
      std::ignore = executor.finish(store->remove(kinds::pod(), victim->key(), {}));
    } else {
      patch(
          pool_kind(), "pool",
          yaml(pod_template(fmt::format("task-executor:{}", below(2))).insert(0, "spec: {") + "}"));
    }
  }

  // Sees every version of every batch, in the store's order, and knows nothing of the ledger.
  void judge(const Object& batch) {
    const Allocation allocation = allocation_of(batch).value();
    std::set<std::string>& held = held_[std::string(batch.uid())];
    const std::set<std::string> before = std::exchange(held, {});
    for (const std::string& name : allocation.pods) {
      if (name == kVacant || name == kRetired || allocation.released.contains(name)) continue;
      for (const auto& [uid, pods] : held_) {
        EXPECT_FALSE(pods.contains(name)) << name << " is given to " << batch.name() << " as well";
      }
      held.insert(name);
      if (before.contains(name)) continue;
      ++deliveries;
      const auto pod = pods_.find(name);
      const std::string run =
          pod == pods_.end() || recycle_ == "Delete"
              ? ""
              : pod->second->status()["containerStatuses"].at(0)["containerID"].string();
      const bool unused = used_.emplace(name, run).second;
      EXPECT_TRUE(unused || recycle_ == "Noop") << name << " goes out again unrecycled";
    }
  }

  std::mt19937 random_;
  std::string_view recycle_;
  bool calm_ = false;
  std::map<std::string, ObjectPtr> pods_;
  std::map<std::string, std::set<std::string>> held_;   // By batch uid.
  std::set<std::pair<std::string, std::string>> used_;  // Pods, with their containers.
  std::array<std::unique_ptr<Leader>, 2> leaders_;
  std::array<Subscription, 2> crashing_;
  Subscription watching_batches_;
  Subscription watching_pods_;
};

// With --gtest_shuffle and --gtest_repeat, each round has other seeds.
TEST(BatchFaults, NoPodIsSharedNoneGoesOutUnrecycledAndNoTaskRunsTwice) {
  const int round = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0;
  for (unsigned seed = round * 9; seed < round * 9U + 9 && !HasFailure(); ++seed) {
    const std::string_view recycle = std::array{"Delete", "Restart", "Noop"}.at(seed % 3);
    SCOPED_TRACE(fmt::format("seed {}, {}", seed, recycle));
    Storm storm(seed, recycle);
    storm.rage(120);
    storm.expect_calm_after();
    EXPECT_GT(storm.crashes, 5);
    EXPECT_GT(storm.deliveries, 10);
  }
}

}  // namespace
}  // namespace sandbar::opensandbox
