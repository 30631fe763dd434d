#include "manager/sandbox_view.h"

#include "base/envd.h"
#include "controllers/kruise/blueprint.h"
#include "manager/extensions.h"
#include "manager/network_api.h"
#include "manager/pause_fields.h"
#include "objects/ingress.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/quantity.h"
#include "objects/volume_mounts.h"

namespace sandbar::manager {
namespace {

// The SDKs need a date even for a sandbox that has no end.
constexpr std::string_view kNever = "9999-12-31T00:00:00Z";
// What OpenKruise reports for the envd that it ships. SDKs then keep to what that one can do.
constexpr std::string_view kForeignEnvdVersion = "0.2.10";

// The limit, else the request, in so many `unit`s rounded up. 0 if there is neither.
int64_t resource_of(JsonView resources, std::string_view name, int64_t unit) {
  const JsonView limit = resources["limits"][name];
  const auto amount = quantity_units(limit.present() ? limit : resources["requests"][name]);
  return amount ? *amount / unit + (*amount % unit != 0 ? 1 : 0) : 0;
}

void add_token(Json& view, std::string_view field, const std::string& token) {
  if (!token.empty()) place(view, {field}) = token;
}

}  // namespace

StringMap metadata_of(const Object& sandbox, Manner manner) {
  const auto parsed = parse_json(sandbox.annotation(kMetadataAnnotation));
  StringMap metadata = parsed ? JsonView(*parsed).string_map() : StringMap();
  if (manner == Manner::kKruise || kruise::claimed_upstream(sandbox)) {
    for (const std::string_view field : {"labels", "annotations"}) {
      for (auto& [key, value] : sandbox.metadata()[field].string_map()) {
        if (!is_reserved_key(key)) metadata[key] = std::move(value);
      }
    }
  }
  if (manner == Manner::kKruise) {
    metadata["e2b.agents.kruise.io/sandbox-resource"] = sandbox.key().to_string();
  }
  if (sandbox.annotation(kReturnIpKey) == "true") {
    metadata["e2b.agents.kruise.io/sandbox-ip"] = sandbox.status()["podInfo"]["podIP"].text();
  }
  return metadata;
}

Position position_of(const Object& sandbox) {
  const JsonView claimed = sandbox.metadata()["annotations"][kruise::kClaimTimeAnnotation];
  return {time_of(claimed).value_or(sandbox.created()), kruise::id_of(sandbox)};
}

bool matches(const Object& sandbox, const ListQuery& query, Manner manner) {
  if (!(kruise::is_paused(sandbox) ? query.paused : query.running)) return false;
  if (!query.template_id.empty() &&
      !equal_ignoring_case(kruise::template_id_of(sandbox), query.template_id)) {
    return false;
  }
  if (query.started_after && position_of(sandbox).started < *query.started_after) return false;
  return query.metadata.empty() ||
         std::ranges::includes(metadata_of(sandbox, manner), query.metadata);
}

JsonObject size_of(JsonView blueprint) {
  const JsonView resources = blueprint["template"]["spec"]["containers"].at(0)["resources"];
  return {{"cpuCount", resource_of(resources, "cpu", 1)},
          {"memoryMB", resource_of(resources, "memory", 1 << 20)},
          {"diskSizeMB", resource_of(resources, "ephemeral-storage", 1 << 20)}};
}

SandboxViews::SandboxViews(const Context& context, const Options& options)
    : vault_(context.vault),
      options_(options),
      templates_(context.caches.of(kinds::sandbox_template())) {}

JsonObject SandboxViews::identity(const Object& sandbox) const {
  JsonObject view = size_of(sandbox.spec());
  if (!sandbox.spec()["template"].present()) {
    if (const auto blueprint = kruise::blueprint_of(sandbox, templates_))
      view = size_of(*blueprint);
  }
  view["sandboxID"] = kruise::id_of(sandbox);
  view["templateID"] = kruise::template_id_of(sandbox);
  view["alias"] = kruise::template_id_of(sandbox);
  view["clientID"] = "sandbar";
  const bool foreign = kruise::claimed_upstream(sandbox) || kruise::lacks_own_agent(sandbox);
  view["envdVersion"] = foreign ? kForeignEnvdVersion : envd::kVersion;
  return view;
}

Json SandboxViews::connection(const Object& sandbox, Manner manner) const {
  Json view = manner == Manner::kKruise ? listed(sandbox, manner) : Json(identity(sandbox));
  add_token(view, "envdAccessToken", vault_.access_token(sandbox));
  add_token(view, "trafficAccessToken", vault_.traffic_token(sandbox));
  return view;
}

Json SandboxViews::listed(const Object& sandbox, Manner manner) const {
  JsonObject view = identity(sandbox);
  view["startedAt"] = format_time(position_of(sandbox).started, 6);
  view["endAt"] = kNever;
  show_state(view, sandbox, manner);
  view["metadata"] = json_of(metadata_of(sandbox, manner));
  const auto mounts = parse_json(sandbox.annotation(kVolumeMountsAnnotation));
  view["volumeMounts"] = mounts ? JsonView(*mounts).items() : JsonArray();
  return view;
}

Json SandboxViews::detail(const Object& sandbox, Manner manner) const {
  Json view = listed(sandbox, manner);
  add_token(view, "envdAccessToken", vault_.access_token(sandbox));
  place(view, {"lifecycle"}) = lifecycle_of(sandbox);
  place(view, {"network", "allowPublicTraffic"}) = vault_.traffic_token(sandbox).empty();
  describe_egress(sandbox, view);
  if (const auto ingress = Ingress::of(sandbox)) ingress->add_to_view(place(view, {"network"}));
  if (const std::string_view internet = sandbox.label(kruise::kInternetLabel); !internet.empty()) {
    place(view, {"allowInternetAccess"}) = internet == "true";
  }
  return view;
}

std::string SandboxViews::domain(const Request& request) const {
  if (!options_.domain.empty()) return options_.domain;
  // OpenKruise's paths need no subdomain.
  const std::string_view host = request.head().headers.get("Host");
  return request.prefixed ? std::string(host) : domain_for(host);
}

net::Response SandboxViews::reply(int status, Json view, const Request& request) const {
  place(view, {"domain"}) = domain(request);
  return net::json_response(status, view);
}

std::string domain_for(std::string_view host) {
  // An address has no subdomains, but browsers and curl resolve all of localhost's.
  for (const std::string_view loopback : {"127.0.0.1", "[::1]"}) {
    if (!host.starts_with(loopback)) continue;
    const std::string_view port = host.substr(loopback.size());
    if (port.empty() || port.starts_with(':')) return fmt::format("localhost{}", port);
  }
  return std::string(host.substr(host.starts_with("api.") ? 4 : 0));
}

}  // namespace sandbar::manager
