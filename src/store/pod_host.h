#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/task.h"
#include "net/stream.h"
#include "objects/object.h"
#include "objects/vault.h"

namespace sandbar {

class LocalVolumes;
class PodEgress;
class PodImages;
class PodStates;

// Enough to reach a pod without its object. The uid tells it from a later pod at the same address.
struct PodAddress {
  std::string uid;
  std::string ip;
  std::string agent_secret;  // What its agent must be shown at init. Empty if it runs none.
};

// From a Sandbox's status.
inline PodAddress pod_address_of(const Object& sandbox, const Vault& vault) {
  const JsonView pod = sandbox.status()["podInfo"];
  return {pod["podUID"].string(), pod["podIP"].string(), vault.init_secret(sandbox)};
}

// What only the place where a pod runs can do. Controllers, manager and gateway know no more of it.
class PodHost {
 public:
  virtual ~PodHost() = default;

  // Connects to a port of the pod, even one bound to the pod's localhost. Fails with kRefused if
  // nothing listens there, and with kNotFound if the pod is not running.
  virtual Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t port) = 0;

  // Begins to end one container, so that the pod's restart policy starts a fresh one. `command`, if
  // given, is run in it to that end.
  virtual Task<Result<>> restart_container(ObjectPtr /*pod*/, std::string /*container*/,
                                           std::vector<std::string> /*command*/) {
    co_return fail(Code::kUnsupported, "containers cannot be restarted here");
  }

  // Gives a running pod the CPU and memory that `pod` has. Where that is an ordinary update of the
  // object, it fails with kUnsupported.
  virtual Task<Result<>> resize(Object /*pod*/) {
    co_return fail(Code::kUnsupported, "pods have no resize subresource here");
  }

  // Changes a new pod so that the container named by pod::kAgentAnnotation runs the agent. The
  // embedded node needs no change.
  virtual void install_agent(Object& /*pod*/) const {}
  // Whether an agent costs so little here that a sandbox gets one without asking.
  [[nodiscard]] virtual bool agent_by_default() const { return true; }

  // Null where the nodes are other machines, whose mounters must be asked.
  virtual LocalVolumes* local_volumes() { return nullptr; }
  // Each is null where it cannot be had.
  virtual PodStates* states() { return nullptr; }
  virtual PodEgress* egress() { return nullptr; }
  virtual PodImages* images() { return nullptr; }
};

}  // namespace sandbar
