#include <algorithm>
#include <cmath>

#include "cli/cluster.h"
#include "objects/names.h"

namespace sandbar::cli {
namespace {

std::string_view dialect_of(const Kind& kind) {
  if (kind.group == "agents.kruise.io") return "kruise";
  if (kind.group == "sandbox.opensandbox.io") return "opensandbox";
  return kind.group.ends_with("agents.x-k8s.io") ? "agentsandbox" : "";
}

Flag namespace_flag(std::string names, const std::string& help, std::string& value) {
  Flag made = flag(std::move(names), help, value);
  made.set = [&value](std::string_view text) -> Result<> {
    if (!text.empty() && !is_dns_label(text))
      return fail(Code::kInvalid, "{} is no namespace's name", quote(text));
    if (!text.empty()) value = text;
    return {};
  };
  return made;
}

Flag rate_flag(double& qps) {
  return {"--kube-client-qps,--client-qps,--kube-api-qps",
          fmt::format("Requests a second to the API server; 0 or less for no limit ({})", qps),
          [&qps](std::string_view text) -> Result<> {
            const auto number = parse_number<double>(text);
            if (!number || !std::isfinite(*number))
              return fail(Code::kInvalid, "{} is not a number", quote(text));
            qps = *number;
            return {};
          }};
}

}  // namespace

bool Dialects::has(std::string_view name) const {
  return (name == "kruise" && kruise) || (name == "opensandbox" && opensandbox) ||
         (name == "agentsandbox" && agentsandbox);
}

std::set<std::string, std::less<>> Dialects::names() const {
  std::set<std::string, std::less<>> served{"kruise", "opensandbox", "agentsandbox"};
  std::erase_if(served, [this](const std::string& name) { return !has(name); });
  return served;
}

bool Dialects::serves(const Kind& kind) const {
  const std::string_view name = dialect_of(kind);
  return name.empty() || has(name);
}

Flag dialects_flag(Dialects& dialects) {
  return {"--dialects", "The APIs to serve (kruise,opensandbox,agentsandbox)",
          [&dialects](std::string_view text) -> Result<> {
            const auto names = split(text, ',');
            if (names.empty()) return fail(Code::kInvalid, "at least one is required");
            for (const std::string_view name : names) {
              if (Dialects().has(name)) continue;
              return fail(Code::kInvalid, "{} is not one of kruise, opensandbox, agentsandbox",
                          quote(name));
            }
            const auto named = [&](std::string_view name) {
              return std::ranges::count(names, name) > 0;
            };
            dialects = {named("kruise"), named("opensandbox"), named("agentsandbox")};
            return {};
          }};
}

std::vector<Flag> cluster_flags(ClusterOptions& options) {
  options.agent_image = fmt::format("sandbar:{}", kVersion);
  Flag home = namespace_flag("--system-namespace", "Where Sandbar keeps its Secrets and leases",
                             options.settings.system_namespace);
  home.variable = "POD_NAMESPACE";
  std::vector<Flag> flags{
      flag("--kubeconfig", "The cluster to use, if not that of $KUBECONFIG or of this pod",
           options.kubeconfig),
      std::move(home),
      namespace_flag("--sandbox-namespace", "Serve this namespace alone",
                     options.sandbox_namespace),
      dialects_flag(options.dialects),
      flag("--cluster-domain", "The cluster's DNS suffix", options.settings.cluster_domain),
      rate_flag(options.client_qps),
      flag("--kube-client-burst,--client-burst,--kube-api-burst",
           "Requests that may be sent at once", options.client_burst),
      flag("--agent-image", "The image from which pods get the agent", options.agent_image),
      flag("--agent-image-pull-policy", "Its imagePullPolicy", options.agent_pull_policy),
      flag("--health-probe-bind-address", "Where to serve /healthz and /readyz; 0 for nowhere",
           options.health_address),
      flag("--metrics-bind-address", "Where to serve /metrics; 0 for nowhere",
           options.metrics_address),
      flag("--metrics-secure", "Serve them over TLS, to tokens that may get /metrics",
           options.metrics_secure),
      flag("--metrics-cert-path", "A folder with their certificate, if not one of our own making",
           options.metrics_cert_folder),
      flag("--metrics-cert-name", "", options.metrics_cert_name),
      flag("--metrics-cert-key", "", options.metrics_cert_key)};
  for (Flag& one : egress_flags(options.egress)) flags.push_back(std::move(one));
  for (Flag& one : log_flags(options.logging)) flags.push_back(std::move(one));
  if (options.role != "gateway") {
    for (Flag& one : blob_flags(options.blobs)) flags.push_back(std::move(one));
  }
  return flags;
}

}  // namespace sandbar::cli
