#include "cli/front_parts.h"
#include "gateway/member_routes.h"
#include "manager/batch_api.h"
#include "manager/member_api.h"

namespace sandbar::cli {

void add_opensandbox_front(const FrontSite& site) {
  auto& members = site.keep<opensandbox::Members>(site.context, site.options.replicated);
  site.gateway.add(std::make_unique<gateway::MemberRoutes>(members, site.context.vault));
  if (site.router == nullptr) return;
  site.keep<manager::MemberApi>(site.context, members, site.options.api, *site.router);
  const manager::BatchApi::Options options{site.options.dialects.contains("kruise"),
                                           site.options.has_room};
  site.keep<manager::BatchApi>(site.context, members, options, *site.router);
}

}  // namespace sandbar::cli
