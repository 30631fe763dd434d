#pragma once

#include "node/oci/runtimes.h"

namespace sandbar::node::oci {

// Hands containers to the runtimes that their pods name.
class Driver {
 public:
  // `agent` is the agent's program, which is copied into `folder` when a runtime first needs it.
  Driver(Runtimes runtimes, Path agent, Path folder);

  [[nodiscard]] const Runtimes& runtimes() const { return runtimes_; }

  // Changes nothing for the native launcher. `ip` is the pod's.
  Result<> adapt(RunRequest& request, JsonView pod_spec, std::string_view ip);

 private:
  Result<Path> agent_file();

  Runtimes runtimes_;
  Path agent_;
  Path folder_;
  bool copied_ = false;
};

// Raises the limit of processes for a runtime whose own threads count against it.
void make_room_for(std::string_view runtime, std::vector<Cgroup>& cgroups);

}  // namespace sandbar::node::oci
