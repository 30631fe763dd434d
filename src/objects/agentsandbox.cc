#include "objects/agentsandbox.h"

#include "base/envd.h"
#include "objects/patch.h"
#include "objects/pause.h"
#include "objects/pod.h"

namespace sandbar::agentsandbox {
namespace {

constexpr std::string_view kExtensionsGroup = "extensions.agents.x-k8s.io";
constexpr Duration kLeastIdleLimit = 1s;
constexpr Duration kMostIdleLimit = 24h * 365;

Error bad_option(std::string_view name, JsonView value, std::string_view wanted) {
  return fail(Code::kInvalid, "annotation {}: {} must be {}", name, quote(value.text()), wanted);
}

}  // namespace

const Kind& sandbox_kind() { return kinds::at("agents.x-k8s.io", "sandboxes"); }
const Kind& template_kind() { return kinds::at(kExtensionsGroup, "sandboxtemplates"); }
const Kind& pool_kind() { return kinds::at(kExtensionsGroup, "sandboxwarmpools"); }
const Kind& claim_kind() { return kinds::at(kExtensionsGroup, "sandboxclaims"); }
const Kind& service_kind() { return kinds::at("", "services"); }
const Kind& network_policy_kind() { return kinds::at("networking.k8s.io", "networkpolicies"); }

std::string name_hash(std::string_view name) {
  uint32_t hash = 2166136261U;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619U;
  return fmt::format("{:08x}", hash);
}

bool is_controlled_by_a(const Object& object, const Kind& kind) {
  const JsonView owner = object.controller();
  return owner["kind"].text() == kind.name &&
         cut(owner["apiVersion"].text(), '/').first == kind.group;
}

bool is_pooled(const Object& sandbox) { return is_controlled_by_a(sandbox, pool_kind()); }

bool is_suspended(const Object& sandbox) {
  return sandbox.spec()["operatingMode"].text() == "Suspended";
}

bool is_ready_now(const Object& sandbox) {
  const JsonView ready = find_condition(sandbox.status(), "Ready");
  return ready["status"].text() == "True" &&
         ready["observedGeneration"].integer() == sandbox.generation();
}

Key pod_key_of(const Object& sandbox) {
  const std::string_view tracked = sandbox.annotation(kPodNameAnnotation);
  return {std::string(sandbox.ns()), std::string(tracked.empty() ? sandbox.name() : tracked)};
}

JsonView option_of(const Object& object, std::string_view name) {
  const JsonView own = object.metadata()["annotations"][name];
  return own.present() ? own : object.spec()["podTemplate"]["metadata"]["annotations"][name];
}

Result<> check_options(const Object& object) {
  if (const JsonView idle = option_of(object, kIdleOption);
      idle.present() && !idle_limit_of(object)) {
    return bad_option(kIdleOption, idle, "a duration from 1s to a year, such as 10m");
  }
  if (const JsonView level = option_of(object, kPauseLevelAnnotation);
      level.present() && !read_levels(level.text(), Keep::kFreeze)) {
    return bad_option(kPauseLevelAnnotation, level, "freeze, filesystem, memory or stop");
  }
  for (const std::string_view name : {kRecreateOption, kWarmEnvOption}) {
    const JsonView value = option_of(object, name);
    if (value.present() && value.text() != "true" && value.text() != "false") {
      return bad_option(name, value, "true or false");
    }
  }
  if (const JsonView port = option_of(object, kRuntimePortOption); port.present()) {
    const uint16_t number = parse_number<uint16_t>(port.text()).value_or(0);
    if (number == 0 || number == envd::kPort) {
      return bad_option(kRuntimePortOption, port, "a port other than the agent's own");
    }
  }
  const JsonView agent = option_of(object, pod::kAgentAnnotation);
  const JsonView containers = object.spec()["podTemplate"]["spec"]["containers"];
  if (!agent.text().empty() && !find_named(containers, agent.text()).present()) {
    return bad_option(pod::kAgentAnnotation, agent, "the name of a container");
  }
  return {};
}

std::optional<Duration> idle_limit_of(const Object& sandbox) {
  const JsonView option = option_of(sandbox, kIdleOption);
  if (!option.present()) return std::nullopt;
  const auto limit = parse_duration(option.text());
  if (!limit || *limit < kLeastIdleLimit || *limit > kMostIdleLimit) return std::nullopt;
  return *limit;
}

std::string_view agent_container_of(const Object& object, bool by_default) {
  const JsonView first = object.spec()["podTemplate"]["spec"]["containers"].at(0);
  // The agent needs capabilities, and a container that gives some up must still run.
  const bool hardened = !first["securityContext"]["capabilities"]["drop"].items().empty();
  const bool implied = (by_default && !hardened) ||
                       option_of(object, kWarmEnvOption).text() == "true" ||
                       option_of(object, kRuntimePortOption).present();
  return option_of(object, pod::kAgentAnnotation).text(implied ? first["name"].text() : "");
}

JsonView agent_container_in(const Object& pod) {
  const JsonView container =
      find_named(pod.spec()["containers"], pod.annotation(pod::kAgentAnnotation));
  return find_named(container["env"], envd::kInitDigestVariable).present() ? container : JsonView();
}

std::string_view lost_without_network(const Kind& kind, const Object& object) {
  const bool ours = kind.group.ends_with("agents.x-k8s.io");
  if (&kind == &service_kind() || (ours && object.spec()["service"].flag())) {
    return "a Service has no address or DNS name here: only the gateway reaches pods";
  }
  if (&kind == &network_policy_kind() || (ours && object.spec()["networkPolicy"].present())) {
    return "only the gateway reaches pods here, and an egress rule opens nothing unless it is "
           "for public addresses on all ports";
  }
  return {};
}

}  // namespace sandbar::agentsandbox
