#include <algorithm>
#include <array>

#include "base/log.h"
#include "cli/controller.h"
#include "objects/names.h"
#include "objects/pause.h"

namespace sandbar::cli {
namespace {

Result<> set_workers(Settings& settings, std::string_view resource, std::string_view text) {
  const auto count = parse_number<uint16_t>(trim(text));
  if (count.value_or(0) == 0) return fail(Code::kInvalid, "{} is not from 1 to 65535", quote(text));
  settings.workers[std::string(resource)] = count.value_or(1);
  return {};
}

Flag workers_flag(std::string name, std::string_view resource, Settings& settings) {
  return {std::move(name), "", std::bind_front(set_workers, std::ref(settings), resource)};
}

Result<> set_concurrency(Settings& settings, std::string_view text) {
  for (const std::string_view term : split(text, ';')) {
    if (trim(term).empty()) continue;
    const auto [name, count] = cut(term, '=');
    // OpenSandbox's names come first, since the flag is its own.
    auto kind = kinds::named(fmt::format("{}.sandbox.opensandbox.io", trim(name)));
    if (!kind) kind = kinds::named(trim(name));
    TRY(kind);
    TRY(set_workers(settings, (*kind)->resource(), count));
  }
  return {};
}

Result<> set_lease_namespaces(StringMap& namespaces, std::string_view text) {
  for (const std::string_view term : split(text, ',')) {
    auto [dialect, name] = cut(term, '=');
    if (dialect == term) std::swap(dialect, name);
    if ((!dialect.empty() && !Dialects().has(dialect)) || !is_dns_label(name)) {
      return fail(Code::kInvalid, "{} is neither NAMESPACE nor DIALECT=NAMESPACE", quote(term));
    }
    namespaces[std::string(dialect)] = name;
  }
  return {};
}

Result<> set_label_domains(Settings& settings, std::string_view text) {
  std::vector<std::string> domains;
  for (const std::string_view line : split(text, '\n')) {
    for (const std::string_view domain : split(line, ',')) {
      if (!trim(domain).empty()) domains.emplace_back(trim(domain));
    }
  }
  if (!domains.empty()) settings.allowed_label_domains = std::move(domains);
  return {};
}

Result<> set_pause_level(Settings& settings, std::string_view text) {
  if (!keep_named(text)) {
    return fail(Code::kInvalid, "{} is not one of freeze, filesystem, memory, stop", quote(text));
  }
  settings.pause_level = text;
  return {};
}

// Only what OpenKruise does by default can be asked for.
Result<> check_feature_gates(std::string_view text) {
  constexpr std::array<std::string_view, 6> kOn{"Sandbox",
                                                "SandboxSet",
                                                "SandboxClaim",
                                                "CachePodLabelSelector",
                                                "SandboxInPlaceResourceResize",
                                                "SandboxUpgradeResumeFromFailedStep"};
  for (const std::string_view term : split(text, ',')) {
    const auto [name, value] = cut(trim(term), '=');
    if (value == (std::ranges::count(kOn, name) > 0 ? "true" : "false")) continue;
    return fail(Code::kInvalid,
                "{} is not supported: gates keep OpenKruise's defaults, and --dialects turns a "
                "whole API off",
                quote(term));
  }
  return {};
}

// Upstream flags that an existing Deployment may pass, and that have nothing to steer here.
struct IdleFlags {
  std::string_view names;
  std::string_view reason;
  Flag::Takes takes = Flag::Takes::kValue;
};
constexpr std::string_view kNoSnapshots =
    "checkpoints go to the checkpoint store, and no image is made";
constexpr std::string_view kOwnLogs = "logs have one layout, and rotated files are not compressed";
constexpr std::string_view kOwnCertificates =
    "--webhook-service turns webhooks on, with certificates of our own making";
constexpr std::array<IdleFlags, 11> kIdleFlags{{
    {"commit-job-timeout snapshot-registry snapshot-push-secret resume-pull-secret "
     "image-committer-image "
     "containerd-socket-path",
     kNoSnapshots},
    {"checkpoint-id-annotation-key default-persistent-contents",
     "Sandbar restores pods itself, and --pause-level gives the default"},
    {"snapshot-registry-insecure", kNoSnapshots, Flag::Takes::kSwitch},
    {"zap-stacktrace-level zap-time-encoding", kOwnLogs},
    {"zap-devel log-compress", kOwnLogs, Flag::Takes::kSwitch},
    {"webhook-cert-path webhook-cert-name webhook-cert-key", kOwnCertificates},
    {"enable-webhook manage-webhook-certs", kOwnCertificates, Flag::Takes::kSwitch},
    {"enable-http2 allow-weak-tls-keylengths",
     "ports speak HTTP/1.1, with OpenSSL's limits on keys", Flag::Takes::kSwitch},
    {"expectation-timeout sandboxclaim-max-batch-size sandbox-warm-pool-max-batch-size",
     "caches show our own writes at once, and --kube-client-qps paces them"},
    {"recycle-grace-period", "a recycled sandbox has a new pod, so there is nothing to wait out"},
    {"extensions", "the agentsandbox dialect always has its extensions", Flag::Takes::kSwitch},
}};

void add_idle_flags(std::vector<Flag>& flags) {
  for (const IdleFlags& group : kIdleFlags) {
    for (const std::string_view name : split(group.names, ' ')) {
      const auto warn = [name, reason = group.reason](std::string_view) {
        log::warn("--{} has no effect: {}", name, reason);
        return Result<>();
      };
      flags.push_back({fmt::format("--{}", name), "", warn, group.takes});
    }
  }
}

}  // namespace

std::vector<Flag> controller_flags(ControllerOptions& options) {
  Settings& settings = options.cluster.settings;
  // Where agent-sandbox's own Deployment mounts them.
  if (const auto listed = read_file("/etc/sandbox-config/allowed-label-domains")) {
    std::ignore = set_label_domains(settings, *listed);
  }
  Flag own_user = flag("--controller-username", "The user who may delete a claimed sandbox's pod",
                       options.own_user);
  own_user.variable = "SANDBOX_CONTROLLER_USERNAME";
  std::vector<Flag> flags{
      flag("--leader-elect", "Act only while holding each dialect's lease", options.leader_elect),
      {"--leader-elect-namespace,--leader-election-namespace",
       "Where the leases are, as NAMESPACE or DIALECT=NAMESPACE,... (the system namespace)",
       std::bind_front(set_lease_namespaces, std::ref(options.lease_namespaces))},
      {"--concurrency", "How many of a kind to reconcile at once, such as batchsandbox=32;pool=16",
       std::bind_front(set_concurrency, std::ref(settings))},
      flag("--webhook-service", "Serve webhooks, behind the Service of this name",
           options.webhook_service),
      flag("--webhook-port", "Their port", options.webhook_port),
      flag("--webhook-cert-lifetime", "How long each of their certificates lasts",
           options.certificate_lifetime),
      std::move(own_user),
      {"--allowed-label-domains", "Those that an agent-sandbox claim may use (sandbox.users.io)",
       std::bind_front(set_label_domains, std::ref(settings))},
      flag("--sandbox-warm-pool-readiness-grace-period",
           "How long a SandboxWarmPool's member may take to be ready", settings.warm_pool_grace),
      flag("--enable-warm-pool-eviction", "Let an autoscaler evict those members",
           settings.warm_pool_eviction),
      flag("--recycle-timeout", "How long a used sandbox may take to have a new pod ready",
           settings.recycle_time),
      {"--pause-level",
       "What a pause that names no level keeps: freeze, filesystem, memory or stop (freeze)",
       std::bind_front(set_pause_level, std::ref(settings))},
      flag("--freeze-time", "How long a sandbox stays frozen before it moves to disk; 0 for ever",
           settings.freeze_time),
      workers_flag("--sandboxupdateops-workers", "sandboxupdateops.agents.kruise.io", settings),
      {"--feature-gates", "", check_feature_gates},
      workers_flag("--sandbox-workers", "sandboxes.agents.kruise.io", settings),
      workers_flag("--sandboxset-workers", "sandboxsets.agents.kruise.io", settings),
      workers_flag("--sandboxclaim-workers", "sandboxclaims.agents.kruise.io", settings),
      workers_flag("--sandbox-concurrent-workers", "sandboxes.agents.x-k8s.io", settings),
      workers_flag("--sandbox-claim-concurrent-workers", "sandboxclaims.extensions.agents.x-k8s.io",
                   settings),
      workers_flag("--sandbox-warm-pool-concurrent-workers",
                   "sandboxwarmpools.extensions.agents.x-k8s.io", settings),
      workers_flag("--sandbox-template-concurrent-workers",
                   "sandboxtemplates.extensions.agents.x-k8s.io", settings)};
  for (Flag& one : cluster_flags(options.cluster)) flags.push_back(std::move(one));
  add_idle_flags(flags);
  return flags;
}

}  // namespace sandbar::cli
