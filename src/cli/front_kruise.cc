#include "cli/front_parts.h"
#include "gateway/sandbox_routes.h"
#include "manager/builds/build_api.h"
#include "manager/census.h"
#include "manager/debug_route.h"
#include "manager/fork_api.h"
#include "manager/history_api.h"
#include "manager/network_api.h"
#include "manager/sandbox_api.h"
#include "manager/snapshot_api.h"
#include "manager/tunnel_api.h"

namespace sandbar::cli {

void add_kruise_front(const FrontSite& site) {
  const Context& context = site.context;
  const FrontOptions& options = site.options;
  auto& directory = site.keep<kruise::Directory>(context, options.replicated);
  site.gateway.add(std::make_unique<gateway::SandboxRoutes>(context, directory));
  if (site.router == nullptr) return;
  kruise::Allocator* allocator = options.allocator;
  if (allocator == nullptr) {
    const kruise::ClaimLimits limits{options.claims_at_once, options.creates_per_second};
    allocator = &site.keep<kruise::Allocator>(context, site.keep<AgentInit>(context), limits);
  }
  auto& api = site.keep<manager::Options>(options.api);
  site.keep<manager::NetworkApi>(context, directory, *site.router);
  site.kept.push_back(manager::serve_builds(
      context, *allocator, {options.blobs, options.replicated, options.has_room}, *site.router));
  site.keep<manager::SandboxApi>(context, api, directory, *allocator, options.has_room,
                                 *site.router);
  site.keep<manager::Census>(context);
  site.keep<manager::HistoryApi>(context, directory, *site.router);
  manager::add_debug_route(context, directory, *site.router);
  site.keep<manager::TunnelApi>(context, directory, *site.router);
  site.keep<manager::SnapshotApi>(context, directory, *site.router);
  site.keep<manager::ForkApi>(context, api, directory, *allocator, options.has_room, *site.router);
}

}  // namespace sandbar::cli
