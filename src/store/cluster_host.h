#pragma once

#include <string>

#include "net/loop.h"
#include "store/cluster_state/cluster_states.h"
#include "store/kube/client.h"
#include "store/pod_host.h"

namespace sandbar {

// Pods that a kubelet runs, reached at their own addresses.
class ClusterHost final : public PodHost {
 public:
  struct AgentImage {
    std::string name;
    std::string pull_policy;
  };

  ClusterHost(net::Loop& loop, kube::Client& client, AgentImage image, ClusterStateOptions states)
      : loop_(loop),
        client_(client),
        image_(std::move(image)),
        states_(make_cluster_states(loop, *this, std::move(states))) {}

  // A port that is bound to the pod's localhost is reached through its agent.
  Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t port) override;
  // By pods/exec. The default command is `kill 1`, which the container's first process must heed.
  Task<Result<>> restart_container(ObjectPtr pod, std::string container,
                                   std::vector<std::string> command) override;
  Task<Result<>> resize(Object pod) override;
  // An init container copies the agent in, and a postStart hook starts it. So the image needs no
  // shell and keeps its own entrypoint, and the container is not running until the agent listens.
  void install_agent(Object& pod) const override;
  [[nodiscard]] bool agent_by_default() const override { return false; }
  PodStates* states() override { return states_.get(); }

  void set_egress(PodEgress& egress) { egress_ = &egress; }
  PodEgress* egress() override { return egress_; }

 private:
  net::Loop& loop_;
  kube::Client& client_;
  AgentImage image_;
  PodEgress* egress_ = nullptr;
  std::unique_ptr<PodStates> states_;
};

}  // namespace sandbar
