#include "controllers/agentsandbox/template_controller.h"

#include "base/envd.h"
#include "base/runtime_protocol.h"
#include "objects/agentsandbox.h"
#include "objects/yaml.h"

namespace sandbar::agentsandbox {
namespace {

constexpr size_t kTemplateWorkers = 2;
constexpr std::string_view kNamespaceNameLabel = "kubernetes.io/metadata.name";

Json pods_labelled(std::string_view ns, std::string_view label, std::string_view value) {
  Json peer;
  place(peer, {"namespaceSelector", "matchLabels", kNamespaceNameLabel}) = ns;
  place(peer, {"podSelector", "matchLabels", label}) = value;
  return peer;
}

// Anywhere but private networks and the cloud's metadata service.
Json default_rules() {
  Json rules = parse_yaml(R"(
    egress:
      - to:
          - ipBlock:
              cidr: 0.0.0.0/0
              except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 169.254.0.0/16]
          - ipBlock: {cidr: "::/0", except: ["fc00::/7", "fe80::/10"]})")
                   .value()
                   .at(0);
  place_array(place_array(rules, {"ingress"}).emplace_back(nullptr), {"from"})
      .push_back(pods_labelled("agent-sandbox-system", "app", "sandbox-router"));
  return rules;
}

bool admits_router(JsonView rule) {
  return std::ranges::any_of(rule["from"].items(), [](JsonView peer) {
    return peer["podSelector"]["matchLabels"]["app"].text() == "sandbox-router";
  });
}

// As an API server stores it, or the policy would never look right.
void normalise_rule(Json& rule) {
  if (JsonView(rule)["ports"].items().empty()) erase(rule, {"ports"});
  if (JsonView(rule)["from"].items().empty()) erase(rule, {"from"});
  if (JsonView(rule)["to"].items().empty()) erase(rule, {"to"});
  if (!JsonView(rule)["ports"].present()) return;
  for (Json& port : place_array(rule, {"ports"})) {
    if (!JsonView(port)["protocol"].present()) place(port, {"protocol"}) = "TCP";
  }
}

Json policy_spec_of(const Object& source, const Settings& settings) {
  const JsonView own = source.spec()["networkPolicy"];
  const Json given = own.present() ? own.json() : default_rules();
  const Json sandbar =
      pods_labelled(settings.system_namespace, "app.kubernetes.io/part-of", "sandbar");
  Json spec;
  place(spec, {"podSelector", "matchLabels", kTemplateLabel}) = name_hash(source.name());
  place_array(spec, {"policyTypes"}) = {"Ingress", "Egress"};
  for (const std::string_view direction : {"ingress", "egress"}) {
    for (Json rule : JsonView(given)[direction].items()) {
      normalise_rule(rule);
      // Our gateway stands in for upstream's router.
      if (admits_router(rule)) place_array(rule, {"from"}).push_back(sandbar);
      place_array(spec, {direction}).push_back(std::move(rule));
    }
  }
  if (own.present() && !agent_container_of(source, false).empty()) {
    Json& rule = place_array(spec, {"ingress"}).emplace_back(nullptr);
    place_array(rule, {"from"}).push_back(sandbar);
    for (const int64_t port : {runtime_protocol::kPort, envd::kPort}) {
      place_array(rule, {"ports"}).emplace_back(JsonObject{{"protocol", "TCP"}, {"port", port}});
    }
  }
  return spec;
}

}  // namespace

TemplateController::TemplateController(const Context& context)
    : context_(context),
      templates_(context.caches.of(template_kind())),
      policies_(context.caches.labelled(network_policy_kind(), kTemplateLabel)),
      queue_(context.executor, "agentsandbox template",
             context.settings.workers_for(template_kind(), kTemplateWorkers),
             std::bind_front(&TemplateController::reconcile, this)) {
  listening_.push_back(templates_.listen([this](const ObjectPtr&, const ObjectPtr& after) {
    if (after) queue_.add(after->key());
  }));
  listening_.push_back(policies_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    const Object& policy = *(before ? before : after);
    if (!is_controlled_by_a(policy, template_kind())) return;
    queue_.add({std::string(policy.ns()), policy.controller()["name"].string()});
  }));
}

Task<Result<>> TemplateController::reconcile(Key key) {
  const ObjectPtr source = templates_.find(key);
  if (!source || source->deleting()) co_return Result<>();
  const Result<> kept = co_await keep_policy(source);
  // A template has no status to say it in.
  if (!kept && !kept.failed_with(Code::kConflict)) {
    context_.events.record(*source, Events::Type::kWarning, "NetworkPolicyFailed",
                           kept.error().message);
  }
  if (const std::string hash = name_hash(key.name); source->label(kTemplateLabel) != hash) {
    Json patch;
    place(patch, {"metadata", "labels", kTemplateLabel}) = hash;
    CO_TRY(co_await templates_.patch(key, std::move(patch)));
  }
  co_return kept;
}

Task<Result<>> TemplateController::keep_policy(ObjectPtr source) {
  const Key key{std::string(source->ns()), fmt::format("{}-network-policy", source->name())};
  ObjectPtr present = policies_.find(key);
  if (!present) {  // Upstream's have no label, and so are in no cache.
    const auto stored = co_await policies_.refresh(key);
    if (!stored && !stored.failed_with(Code::kNotFound)) co_return stored.error();
    if (stored) present = *stored;
  }
  const bool own = present && present->controlled_by(*source);
  if (source->spec()["networkPolicyManagement"].text() == "Unmanaged") {
    if (!own || present->deleting()) co_return Result<>();
    co_return co_await policies_.remove(present);
  }
  if (present && !own) {
    co_return fail(Code::kForbidden, "the NetworkPolicy {} is not this template's",
                   quote(key.name));
  }
  Object wanted = present ? *present : network_policy_kind().make(key);
  if (!present) wanted.set_controller(*source);
  wanted.set_label(kTemplateLabel, name_hash(source->name()));
  place(wanted.json(), {"spec"}) = policy_spec_of(*source, context_.settings);
  if (!present) {
    CO_TRY(co_await policies_.create(std::move(wanted)));
  } else if (wanted.json() != present->json()) {
    CO_TRY(co_await policies_.update(std::move(wanted)));
  }
  co_return Result<>();
}

}  // namespace sandbar::agentsandbox
