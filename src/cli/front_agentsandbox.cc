#include <cstdlib>

#include "cli/front_parts.h"
#include "gateway/sandbox_router.h"

namespace sandbar::cli {

void add_agentsandbox_front(const FrontSite& site) {
  using enum gateway::RouterAccess::Open;
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets variables.
  const char* token = std::getenv("ROUTER_AUTH_TOKEN");
  const bool in_a_pod = std::getenv("KUBERNETES_SERVICE_HOST") != nullptr;
  // NOLINTEND(concurrency-mt-unsafe)
  gateway::RouterAccess access{token == nullptr ? "" : token, kToAll};
  auto& waker = site.keep<gateway::SandboxWaker>(site.context);
  gateway::Carrier& carrier = site.gateway.carrier();
  site.router_port = &site.keep<gateway::SandboxRouter>(site.context, waker, carrier, access);
  // The protocol names no owner, and the main port may face the world for E2B's clients. In a pod,
  // a mesh's sidecar makes every client look local.
  access.open = in_a_pod ? kToNobody : kToThisMachine;
  site.gateway.add(std::make_unique<gateway::SandboxRouter>(site.context, waker, carrier, access));
}

}  // namespace sandbar::cli
