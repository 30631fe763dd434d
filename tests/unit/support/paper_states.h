#pragma once

#include <map>
#include <optional>
#include <set>

#include "store/cache.h"
#include "store/pod_states.h"

namespace sandbar {

// Keeps pods' state in virtual time. Each call takes effect halfway through, so that a crash can
// come before or after it.
class PaperStates final : public PodStates {
 public:
  static constexpr Duration kHalfCall = 2ms;

  struct Contents {
    std::string files;
    std::string memory;
  };
  struct Saved {
    Contents contents;
    StateLevel level = StateLevel::kFilesystem;
  };

  PaperStates(Executor& executor, Store& store)
      : executor_(executor),
        pods_(executor, store, kinds::pod()),
        listening_(pods_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
          if (!after) frozen.erase(std::string(before->uid()));
          if (before || like_a_cluster) return;
          const auto from = saved.find(std::string(after->annotation(state::kRestoreAnnotation)));
          if (from == saved.end()) return;
          Contents& own = held[std::string(after->uid())] = from->second.contents;
          if (!after->annotation(state::kRestoreLevelAnnotation).empty()) own.memory.clear();
        })) {}

  [[nodiscard]] Result<> can_keep(const Object& /*pod*/, StateLevel level) const override {
    if (level != StateLevel::kMemory || !like_a_cluster) return {};
    return fail(Code::kUnsupported, "memory needs the embedded node");
  }
  Task<Result<>> freeze(PodAddress pod) override {
    co_await sleep_for(executor_, kHalfCall);
    frozen.insert(pod.uid);
    co_await sleep_for(executor_, kHalfCall);
    co_return Result<>();
  }
  Task<Result<>> thaw(PodAddress pod) override {
    co_await sleep_for(executor_, kHalfCall);
    frozen.erase(pod.uid);
    ++thaws;
    co_await sleep_for(executor_, kHalfCall);
    co_return Result<>();
  }
  Task<Result<SavedState>> save(SaveOrder order) override {
    co_await sleep_for(executor_, kHalfCall);
    if (failure) co_return *failure;
    if (memory_failure && order.level == StateLevel::kMemory) co_return *memory_failure;
    Contents contents = held[order.address.uid];
    if (order.level != StateLevel::kMemory) contents.memory.clear();
    saved.emplace(order.id, Saved{std::move(contents), order.level});
    if (!order.keep_running) frozen.insert(order.address.uid);
    co_await sleep_for(executor_, kHalfCall);
    co_return SavedState{order.id, order.level};
  }
  [[nodiscard]] bool restores_into_running_pods() const override { return like_a_cluster; }
  Task<Result<>> restore(PodAddress pod, std::string id) override {
    co_await sleep_for(executor_, kHalfCall);
    CO_TRY(co_await describe(id));
    held[pod.uid] = saved.at(id).contents;
    ++restores;
    co_await sleep_for(executor_, kHalfCall);
    co_return Result<>();
  }
  Task<Result<SavedState>> describe(std::string id) override {
    if (!saved.contains(id)) co_return fail(Code::kNotFound, "there is no checkpoint {}", id);
    if (damaged) co_return fail(Code::kInvalid, "the checkpoint {} is damaged", id);
    co_return SavedState{id, saved.at(id).level};
  }
  Task<Result<std::vector<std::string>>> list() override {
    std::vector<std::string> ids;
    ids.reserve(saved.size());
    for (const auto& entry : saved) ids.push_back(entry.first);
    co_return ids;
  }
  Task<Result<>> remove(std::string id) override {
    saved.erase(id);
    co_return Result<>();
  }

  Contents& in(const ObjectPtr& pod) { return held[std::string(pod->uid())]; }
  [[nodiscard]] bool is_frozen(const ObjectPtr& pod) const {
    return frozen.contains(std::string(pod->uid()));
  }

  bool like_a_cluster = false;  // No memory is saved, and pods start bare.
  bool damaged = false;
  std::optional<Error> failure;  // Of every save.
  std::optional<Error> memory_failure;
  std::map<std::string, Contents> held;  // By pod uid.
  std::map<std::string, Saved> saved;
  std::set<std::string> frozen;
  int thaws = 0;
  int restores = 0;

 private:
  Executor& executor_;
  Cache pods_;
  Subscription listening_;
};

}  // namespace sandbar
