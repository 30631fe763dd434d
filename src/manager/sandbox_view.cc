#include "manager/sandbox_view.h"

#include "base/envd.h"
#include "objects/kruise.h"
#include "objects/quantity.h"

namespace sandbar::manager {
namespace {

// The SDKs need a date even for a sandbox that has no end.
constexpr std::string_view kNever = "9999-12-31T00:00:00Z";

Json metadata_of(const Object& sandbox) {
  const auto parsed = parse_json(sandbox.annotation(kMetadataAnnotation));
  return parsed ? json_of(JsonView(*parsed).string_map()) : JsonObject();
}

// The first container's limit, else its request, in so many `unit`s rounded up. 0 if it has
// neither.
int64_t resource_of(const Object& sandbox, std::string_view name, int64_t unit) {
  const JsonView resources = sandbox.spec()["template"]["spec"]["containers"].at(0)["resources"];
  const JsonView limit = resources["limits"][name];
  const auto amount = quantity_units(limit.present() ? limit : resources["requests"][name]);
  return amount ? *amount / unit + (*amount % unit != 0 ? 1 : 0) : 0;
}

JsonObject identity_of(const Object& sandbox) {
  return {{"sandboxID", kruise::id_of(sandbox)},
          {"templateID", kruise::template_id_of(sandbox)},
          {"alias", kruise::template_id_of(sandbox)},
          {"clientID", "sandbar"},
          {"envdVersion", envd::kVersion},
          {"cpuCount", resource_of(sandbox, "cpu", 1)},
          {"memoryMB", resource_of(sandbox, "memory", 1 << 20)}};
}

void add_token(Json& view, std::string_view field, const std::string& token) {
  if (!token.empty()) place(view, {field}) = token;
}

}  // namespace

Position position_of(const Object& sandbox) {
  const JsonView claimed = sandbox.metadata()["annotations"][kruise::kClaimTimeAnnotation];
  return {time_of(claimed).value_or(sandbox.created()), kruise::id_of(sandbox)};
}

bool matches(const Object& sandbox, const ListQuery& query) {
  if (!query.running) return false;
  if (!query.template_id.empty() && kruise::template_id_of(sandbox) != query.template_id) {
    return false;
  }
  if (query.started_after && position_of(sandbox).started < *query.started_after) return false;
  if (query.metadata.empty()) return true;
  return std::ranges::includes(JsonView(metadata_of(sandbox)).string_map(), query.metadata);
}

Json connection_view(const Object& sandbox, const Vault& vault) {
  Json view = identity_of(sandbox);
  add_token(view, "envdAccessToken", vault.access_token(sandbox));
  add_token(view, "trafficAccessToken", vault.traffic_token(sandbox));
  return view;
}

Json listed_view(const Object& sandbox) {
  JsonObject view = identity_of(sandbox);
  view["state"] = "running";
  view["startedAt"] = format_time(position_of(sandbox).started, 6);
  view["endAt"] = sandbox.spec()["shutdownTime"].text(kNever);
  view["diskSizeMB"] = resource_of(sandbox, "ephemeral-storage", 1 << 20);
  view["metadata"] = metadata_of(sandbox);
  view["volumeMounts"] = JsonArray();
  // The Python SDK needs these two, even as null.
  view["pausedRetentionSeconds"] = nullptr;
  view["expiresAt"] = nullptr;
  return view;
}

Json detail_view(const Object& sandbox, const Vault& vault) {
  Json view = listed_view(sandbox);
  add_token(view, "envdAccessToken", vault.access_token(sandbox));
  place(view, {"lifecycle"}) = JsonObject{{"onTimeout", "kill"}, {"autoResume", false}};
  place(view, {"network", "allowPublicTraffic"}) = vault.traffic_token(sandbox).empty();
  if (const std::string_view internet = sandbox.label(kruise::kInternetLabel); !internet.empty()) {
    place(view, {"allowInternetAccess"}) = internet == "true";
  }
  return view;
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
