#include "node/checkpoints/oci_tool.h"

#include "node/checkpoints/capture.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/freezer.h"
#include "node/pods/container_runner.h"

namespace sandbar::node {

Result<> OciTool::can_keep(const Object& /*pod*/) const {
  if (runtime_ == oci::kGvisor) return {};
  return fail(Code::kUnsupported,
              "the runtime {} cannot save a sandbox's memory: freeze it, keep its filesystem, or "
              "give its template the runtimeClassName {} or {}",
              runtime_, oci::kGvisor, oci::kNative);
}

Task<Result<>> OciTool::dump(PodState& pod, size_t container, Path folder) {
  CO_TRY_ASSIGN(const RunRecord run,
                read_run_record(run_record_path(pod.home.folder, pod.containers[container].name)));
  CO_TRY_ASSIGN(const Fd shim, find_process(run));
  CO_TRY(check_room(folder, unsaved_memory(run.cgroups), disk_reserve_));
  // gVisor's kernel writes the image itself, so it has to run.
  CO_TRY(set_frozen(run.cgroups, false));
  CO_TRY_ASSIGN(net::AsyncFd hold,
                co_await oci::checkpoint_gvisor(loop_, shim.get(), std::move(folder)));
  held_.insert_or_assign(&pod, std::move(hold));
  // The shim is in these cgroups too, so it lets the sandbox go on only once the pod is thawed.
  co_return set_frozen(run.cgroups, true);
}

Task<> OciTool::resume(PodState& pod, size_t /*container*/) {
  held_.erase(&pod);
  co_return;
}

}  // namespace sandbar::node
