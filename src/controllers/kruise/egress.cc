#include "controllers/kruise/egress.h"

#include "objects/egress.h"
#include "objects/kruise.h"
#include "plan/egress.h"
#include "store/pod_egress.h"

namespace sandbar::kruise {
namespace {

constexpr std::string_view kEgressAttempt = "put egress rules in force";

}  // namespace

Result<> check_egress(PodHost& host, JsonView blueprint, const Object& sandbox) {
  if (!has_egress_rules(sandbox)) return {};
  TRY_ASSIGN(const plan::EgressRules rules, plan::read_egress_rules(egress_rules_of(sandbox)));
  const std::string_view field =
      sandbox.label(kInternetLabel) == "false" ? "allow_internet_access" : "allowOut and denyOut";
  if (host.egress() == nullptr) {
    return fail(Code::kInvalid,
                "{}: nothing would enforce this. If the cluster's network plugin enforces "
                "NetworkPolicies, set networkPolicies.enabled in both charts (--network-policies)",
                field);
  }
  if (!rules.domains.empty() && !host.egress()->knows_domains()) {
    return fail(Code::kInvalid,
                "allowOut: {} is a domain, and a NetworkPolicy knows only addresses: allow its "
                "addresses, or run Sandbar on one machine",
                quote(rules.domains.front()));
  }
  if (!JsonView(egress_rules_of(sandbox))["allowOut"].items().empty()) {
    const Result<> connected = host.egress()->connects(blueprint["template"]["spec"]);
    if (!connected) return connected.error().within("allowOut");
  }
  if (blueprint["template"]["spec"]["hostNetwork"].flag()) {
    return fail(Code::kInvalid, "{}: no rule holds for a template with hostNetwork", field);
  }
  return {};
}

Result<> check_egress(PodHost& host, JsonView blueprint, const Order& order) {
  Object wanted;
  if (const auto rules = order.annotations.find(kEgressAnnotation);
      rules != order.annotations.end()) {
    wanted.set_annotation(rules->first, rules->second);
  }
  if (const auto internet = order.labels.find(kInternetLabel); internet != order.labels.end()) {
    wanted.set_label(internet->first, internet->second);
  }
  return check_egress(host, blueprint, wanted);
}

Task<Result<>> await_egress(const Context& context, ObjectPtr sandbox) {
  PodEgress* egress = context.pods.egress();
  if (egress == nullptr || !has_egress_rules(*sandbox)) co_return Result<>();
  const Result<> enforced = co_await egress->enforced(context.caches, std::move(sandbox));
  if (!enforced) co_return enforced.error().within(kEgressAttempt);
  co_return enforced;
}

bool is_egress_failure(const Error& error) { return error.message.starts_with(kEgressAttempt); }

}  // namespace sandbar::kruise
