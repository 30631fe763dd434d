#pragma once

#include <map>
#include <string>

#include "net/loop.h"
#include "node/checkpoints/memory_tool.h"

namespace sandbar::node {

// The memory of pods under one OCI runtime. Only gVisor's can be kept, by its own checkpoint.
class OciTool final : public MemoryTool {
 public:
  OciTool(net::Loop& loop, std::string_view runtime, uint64_t disk_reserve)
      : loop_(loop), runtime_(runtime), disk_reserve_(disk_reserve) {}

  [[nodiscard]] std::string_view name() const override { return runtime_; }
  [[nodiscard]] Result<> can_keep(const Object& pod) const override;
  Task<Result<>> dump(PodState& pod, size_t container, Path folder) override;
  Task<> resume(PodState& pod, size_t container) override;

 private:
  net::Loop& loop_;
  std::string runtime_;
  uint64_t disk_reserve_;
  std::map<const PodState*, net::AsyncFd> held_;  // See checkpoint_gvisor().
};

}  // namespace sandbar::node
