#include "mounter/container_process.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "node/kernel/process.h"
#include "node/kernel/tree.h"

namespace sandbar::mounter {

bool is_in_pod(std::string_view mountinfo, std::string_view pod_uid) {
  const std::string folder = fmt::format("/{}/", pod_uid);
  return std::ranges::any_of(split(mountinfo, '\n'), [&](std::string_view line) {
    const auto fields = split(line, ' ');
    return fields.size() > 4 && fields[3].find(folder) != std::string_view::npos &&
           (fields[4] == "/etc/hosts" || fields[4] == "/dev/termination-log");
  });
}

Result<node::RunRecord> find_container(std::string_view id, std::string_view pod_uid) {
  node::RunRecord first{.boot = node::boot_id()};
  const Path proc = "/proc";
  for (const std::string& name : node::list_folder(proc)) {
    const auto pid = parse_number<pid_t>(name);
    if (!pid) continue;
    const auto facts = node::process_facts(*pid);
    if (!facts || (first.pid != 0 &&
                   std::tie(facts->start_ticks, *pid) > std::tie(first.start_ticks, first.pid))) {
      continue;
    }
    const auto cgroups = read_file(proc / name / "cgroup");
    if (!cgroups || cgroups->find(id) == std::string::npos) continue;
    // CRI-O's monitor of a container has a cgroup that is named after it.
    if (cgroups->find(fmt::format("conmon-{}", id)) != std::string::npos) continue;
    first.pid = *pid;
    first.start_ticks = facts->start_ticks;
  }
  if (first.pid == 0) {
    return fail(Code::kUnavailable, "no process of the container is in sight on its node");
  }
  const auto mountinfo = read_file(proc / std::to_string(first.pid) / "mountinfo");
  if (!mountinfo) return fail(Code::kUnavailable, "the container is not running");
  if (is_in_pod(*mountinfo, pod_uid)) return first;
  return fail(Code::kInvalid, "the pod's runtime does not show its mounts to the node's kernel");
}

}  // namespace sandbar::mounter
