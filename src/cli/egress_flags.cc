#include "cli/egress_flags.h"

#include "node/uplink/resolver.h"

namespace sandbar::cli {
namespace {

Flag list_flag(std::string names, std::string help, std::function<Result<>(std::string_view)> add) {
  return {std::move(names), std::move(help),
          [add = std::move(add)](std::string_view text) -> Result<> {
            for (const std::string_view entry : split(text, ',')) TRY(add(entry));
            return {};
          }};
}

}  // namespace

std::vector<Flag> egress_flags(EgressOptions& options) {
  return {
      list_flag("--egress-allow", "Private addresses or CIDR blocks that sandboxes may reach",
                std::bind_front(&plan::EgressSite::open, &options.site)),
      list_flag("--egress-deny", "Addresses or CIDR blocks that no sandbox may reach",
                std::bind_front(&plan::EgressSite::close, &options.site)),
      flag("--network-policies", "Serve egress rules, since the cluster enforces NetworkPolicies",
           options.network_policies)};
}

Flag name_server_flag(EgressOptions& options) {
  return list_flag("--egress-dns", "Name servers for sandboxes, if not those of /etc/resolv.conf",
                   [&options](std::string_view server) -> Result<> {
                     TRY(node::uplink::parse_name_server(server));
                     options.name_servers.emplace_back(server);
                     return {};
                   });
}

Result<> check_for_cluster(const EgressOptions& options) {
  if (!options.name_servers.empty()) {
    return fail(Code::kInvalid, "--egress-dns is for the embedded node, so not for a cluster");
  }
  if (options.network_policies || (options.site.opened.empty() && options.site.closed.empty())) {
    return {};
  }
  return fail(Code::kInvalid,
              "on a cluster, --egress-allow and --egress-deny need --network-policies");
}

}  // namespace sandbar::cli
