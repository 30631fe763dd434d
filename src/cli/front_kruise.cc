#include "cli/front_parts.h"
#include "gateway/sandbox_routes.h"
#include "manager/sandbox_api.h"

namespace sandbar::cli {

void add_kruise_front(const FrontSite& site) {
  const Context& context = site.context;
  const FrontOptions& options = site.options;
  site.gateway.add(
      std::make_unique<gateway::SandboxRoutes>(context.caches.of(kinds::sandbox()), context.vault));
  if (site.router == nullptr) return;
  kruise::Allocator* allocator = options.allocator;
  if (allocator == nullptr) {
    auto& stock = site.keep<kruise::Stock>(context);
    allocator = &site.keep<kruise::Allocator>(context, stock, site.keep<AgentInit>(context));
  }
  site.keep<manager::SandboxApi>(context, *allocator, options.has_room, *site.router);
}

}  // namespace sandbar::cli
