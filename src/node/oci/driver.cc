#include "node/oci/driver.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

namespace sandbar::node::oci {

Driver::Driver(Runtimes runtimes, Path agent, Path folder)
    : runtimes_(std::move(runtimes)), agent_(std::move(agent)), folder_(std::move(folder)) {}

// The original may be written over by an upgrade. Containers of an earlier server keep its copy.
Result<Path> Driver::agent_file() {
  Path copy = folder_ / "sandbar-agent";
  if (copied_) return copy;
  TRY_ASSIGN(const std::string program, read_file(agent_, size_t{256} << 20U));
  if (const auto present = read_file(copy, program.size()); !present || *present != program) {
    ::unlink(copy.c_str());
    TRY(write_file(copy, program));
  }
  if (::chmod(copy.c_str(), 0555) != 0) return os_fail("protect {}", copy.native());
  copied_ = true;
  return copy;
}

Result<> Driver::adapt(RunRequest& request, JsonView pod_spec, std::string_view ip) {
  TRY_ASSIGN(request.runtime, runtimes_.choose(pod_spec));
  if (request.runtime.name.empty()) return {};
  TRY_ASSIGN(request.runtime.agent, agent_file());
  make_room_for(request.runtime.name, request.cgroups);
  if (request.runtime.name != kGvisor) return {};
  // Programs bind to their own hostname, and this sandbox does not have the pod's address.
  for (FileSpec& file : request.files) {
    const size_t at = file.bytes.find(fmt::format("\n{}\t", ip));
    if (file.path == "/etc/hosts" && at != std::string::npos) {
      file.bytes.replace(at + 1, ip.size(), "127.0.0.1");
    }
  }
  return {};
}

void make_room_for(std::string_view runtime, std::vector<Cgroup>& cgroups) {
  constexpr int64_t kFactor = 4;
  if (!is_gvisor(runtime)) return;
  for (Cgroup& cgroup : cgroups) {
    for (auto& write : cgroup.writes) {
      if (write.file != "pids.max") continue;
      write.value = std::to_string(parse_number<int64_t>(write.value).value_or(0) * kFactor);
    }
  }
}

}  // namespace sandbar::node::oci
