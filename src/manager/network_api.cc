#include "manager/network_api.h"

#include <array>

#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/egress.h"
#include "manager/own_sandboxes.h"
#include "objects/admission.h"
#include "objects/egress.h"
#include "objects/kruise.h"
#include "objects/schema.h"
#include "objects/yaml.h"
#include "store/pod_egress.h"

namespace sandbar::manager {
namespace {

constexpr std::array<std::string_view, 3> kEgressLists{"allowOut", "denyOut", "dnsServers"};
constexpr size_t kMostEgressBytes = size_t{64} << 10U;
constexpr int kMostEgressWrites = 8;

constexpr std::string_view kNetworkSchema = R"(
allowOut: [string]
denyOut: [string]
dnsServers: [string]
rules: object
egressProxy: object
allow_internet_access: boolean
)";

// The value of kEgressAnnotation. Empty if the lists ask for nothing.
Result<std::string> read_egress_lists(JsonView fields) {
  if (!fields["rules"].fields().empty()) {
    return not_supported("rules", "adding headers to requests: give the sandbox envVars instead");
  }
  if (!fields["egressProxy"].fields().empty()) {
    return not_supported("egressProxy",
                         "an egress proxy: put it in allowOut, and set ALL_PROXY in envVars");
  }
  JsonObject lists;
  for (const std::string_view name : kEgressLists) {
    if (!fields[name].items().empty()) lists[name] = fields[name].json();
  }
  if (lists.empty()) return "";
  std::string text = to_json(lists);
  if (text.size() <= kMostEgressBytes) return text;
  return fail(Code::kInvalid, "allowOut and denyOut: larger than {} KiB", kMostEgressBytes >> 10U);
}

Task<Reply> refuse_secrets(Request& /*request*/) {
  co_return fail(Code::kUnsupported,
                 "this release does not support /secrets, which only network.rules can use: give "
                 "the sandbox envVars instead");
}

}  // namespace

bool is_egress_field(std::string_view name) {
  return std::ranges::count(kEgressLists, name) > 0 || name == "rules" || name == "egressProxy";
}

Result<> read_egress(JsonView network, kruise::Order& order) {
  auto lists = read_egress_lists(network);
  if (!lists) return Error{lists.error().code, "network." + lists.error().message};
  if (!lists->empty()) order.annotations.emplace(kruise::kEgressAnnotation, std::move(*lists));
  return {};
}

void describe_egress(const Object& sandbox, Json& view) {
  const Json rules = kruise::egress_rules_of(sandbox);
  for (const std::string_view name : kEgressLists) {
    if (const JsonView list = JsonView(rules)[name]; list.present()) {
      place(view, {"network", name}) = list.json();
    }
  }
}

NetworkApi::NetworkApi(const Context& context, kruise::Directory& directory, Router& router)
    : context_(context),
      directory_(directory),
      sandboxes_(context.caches.of(kinds::sandbox())),
      templates_(context.caches.of(kinds::sandbox_template())) {
  router.add(
      {"PUT", "/sandboxes/*/network", Access::kKey, std::bind_front(&NetworkApi::replace, this)});
  for (const char* method : {"GET", "POST", "DELETE"}) {
    for (const char* pattern : {"/secrets", "/secrets/*"}) {
      router.add({method, pattern, Access::kKey, refuse_secrets});
    }
  }
}

Task<Reply> NetworkApi::replace(Request& request) {
  static const Json kSchema = expand_schema(parse_yaml(kNetworkSchema).value().at(0));
  CO_TRY(conform(request.body, kSchema));
  CO_TRY_ASSIGN(std::string lists, read_egress_lists(request.body));
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await write(request, std::move(lists)));
  if (PodEgress* egress = context_.pods.egress()) {
    CO_TRY(co_await egress->enforced(context_.caches, sandbox));
  }
  co_return net::Response{.status = 204};
}

// What the request leaves out is cleared. A paused sandbox has the new rules when it wakes.
Task<Result<ObjectPtr>> NetworkApi::write(const Request& request, std::string lists) {
  for (int attempt = 1;; ++attempt) {
    CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_own(directory_, request));
    if (kruise::state_of(*sandbox, context_.executor.now()) == kruise::State::kDead) {
      co_return no_such_sandbox(request.arguments.at(0));
    }
    Object changed = *sandbox;
    erase(changed.json(), {"metadata", "annotations", kruise::kEgressAnnotation});
    erase(changed.json(), {"metadata", "labels", kruise::kInternetLabel});
    if (!lists.empty()) changed.set_annotation(kruise::kEgressAnnotation, lists);
    if (const JsonView internet = JsonView(request.body)["allow_internet_access"];
        internet.present() || request.manner == Manner::kKruise) {
      changed.set_label(kruise::kInternetLabel, internet.flag(true) ? "true" : "false");
    }
    CO_TRY_ASSIGN(const Json blueprint, kruise::blueprint_of(changed, templates_));
    CO_TRY(kruise::check_egress(context_.pods, blueprint, changed));
    auto written = co_await sandboxes_.update(std::move(changed));
    if (!written.failed_with(Code::kConflict) || attempt == kMostEgressWrites) co_return written;
    CO_TRY(co_await sandboxes_.refresh(sandbox->key()));
  }
}

}  // namespace sandbar::manager
