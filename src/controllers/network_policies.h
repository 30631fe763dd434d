#pragma once

#include "base/executor.h"
#include "plan/egress.h"
#include "store/pod_egress.h"

namespace sandbar {

// Egress on a cluster: each Sandbox that has rules owns a NetworkPolicy, which the cluster's
// network plugin enforces. Only the process that runs keep() writes them.
class NetworkPolicies final : public PodEgress {
 public:
  NetworkPolicies(Executor& executor, plan::EgressSite site)
      : executor_(executor), site_(std::move(site)) {}

  [[nodiscard]] bool knows_domains() const override { return false; }
  // Kubernetes tells nobody when a policy takes effect, so this ends when it is stored.
  Task<Result<>> enforced(Caches& caches, ObjectPtr sandbox) override;
  Task<> keep(Caches& caches) override;

 private:
  Executor& executor_;
  plan::EgressSite site_;
};

}  // namespace sandbar
