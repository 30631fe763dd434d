#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "node/checkpoints/capture.h"
#include "node/checkpoints/memory_tool.h"
#include "node/pods/pod_runner.h"
#include "store/pod_states.h"

namespace sandbar::node {

// Freezes the node's pods, and makes and keeps their checkpoints.
class NodeStates final : public PodStates {
 public:
  NodeStates(Services& services, std::map<std::string, PodRunner>& runners, const Path& data_dir,
             uint64_t disk_reserve, std::unique_ptr<MemoryTool> criu);

  [[nodiscard]] Result<> can_keep(const Object& pod, StateLevel level) const override;
  Task<Result<>> freeze(PodAddress pod) override;
  Task<Result<>> thaw(PodAddress pod) override;
  Task<Result<SavedState>> save(SaveOrder order) override;
  [[nodiscard]] bool restores_into_running_pods() const override { return false; }
  Task<Result<>> restore(PodAddress pod, std::string id) override;
  Task<Result<SavedState>> describe(std::string id) override;
  Task<Result<std::vector<std::string>>> list() override;
  Task<Result<>> remove(std::string id) override;

  [[nodiscard]] const std::shared_ptr<CheckpointStore>& store() const { return store_; }
  [[nodiscard]] MemoryTool& tool_for(const Object& pod) const;
  // Some part may have lost its last user.
  void collect_soon();

 private:
  using Saved = Slot<Result<SavedState>>;

  [[nodiscard]] Result<PodRunner*> find_running(const std::string& uid) const;
  Task<> save_once(SaveOrder order, std::shared_ptr<Saved> outcome);
  Task<Result<SavedState>> make_checkpoint(SaveOrder order);
  Task<Result<>> copy_pod(PodState& pod, StateLevel level, std::shared_ptr<Capture> capture);
  Task<> collect();
  Task<> collect_when_asked();

  Services& services_;
  std::map<std::string, PodRunner>& runners_;
  std::shared_ptr<CheckpointStore> store_;
  uint64_t disk_reserve_;
  std::unique_ptr<MemoryTool> criu_;
  std::map<std::string_view, std::unique_ptr<MemoryTool>> oci_tools_;  // By runtime.
  std::set<std::string> saving_;
  bool garbage_ = true;  // An earlier server may have left some.
  Signal changed_;
  TaskGroup tasks_;
};

}  // namespace sandbar::node
