#include "node/pods/shared_processes.h"

#include "node/kernel/cgroups.h"

namespace sandbar::node {
namespace {

constexpr Limits kPauseLimits{.memory_bytes = int64_t{64} << 20U, .processes = 8};

std::vector<Cgroup> pause_cgroups(const Services& services, const PodState& pod) {
  return plan_cgroups(services.homes.cgroups(), pod.home.cgroup_name(pod.containers.size()),
                      kPauseLimits);
}

}  // namespace

Task<Result<>> ensure_pause(Services& services, const PodState& pod) {
  if (const auto record = read_run_record(run_record_path(pod.home.folder, kPauseContainer))) {
    CO_TRY_ASSIGN(const Fd process, find_process(*record));
    if (process) co_return Result<>();
  }
  RunRequest request{.folder = pod.home.folder,
                     .name = kPauseContainer,
                     .id_base = id_base_of(pod.home, pod.shape),
                     .cgroups = pause_cgroups(services, pod),
                     .process = {.workdir = "/", .user = "65535:65535", .no_new_privileges = true},
                     .read_only_root = true,
                     .pause = true};
  CO_TRY_ASSIGN(const Outcome outcome,
                co_await services.launcher.run(std::move(request), pod.home.mounts.get()));
  if (outcome.status == 0) co_return Result<>();
  co_return fail(Code::kInternal, "make the pod's pid namespace: {}", outcome.output);
}

Task<Result<>> end_pause(Services& services, const PodState& pod) {
  std::vector<std::string> folders;
  for (const Cgroup& cgroup : pause_cgroups(services, pod)) folders.push_back(cgroup.folder);
  return offload(services.loop, [folders] { return remove_cgroups(folders); });
}

}  // namespace sandbar::node
