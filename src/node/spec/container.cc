#include "node/spec/container.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "node/kernel/network.h"
#include "node/spec/capabilities.h"
#include "node/spec/mounts.h"
#include "node/spec/resources.h"
#include "objects/image_pulls.h"
#include "objects/login_path.h"
#include "objects/pod.h"

namespace sandbar::node {
namespace {

std::string hostname_of(const Object& pod) {
  std::string name(pod.spec()["hostname"].text());
  if (name.empty()) name = pod.name().substr(0, 63);
  name.erase(name.find_last_not_of("-.") + 1);
  return name;
}

// With its own name in it, sudo asks no name server.
std::string hosts_file(const PodFacts& facts) {
  std::string text =
      fmt::format("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{}\t{}\n",
                  facts.ip, hostname_of(facts.pod));
  for (const JsonView alias : facts.pod.spec()["hostAliases"].items()) {
    text += fmt::format("{}\t{}\n", alias["ip"].text(), join(alias["hostnames"].strings(), " "));
  }
  return text;
}

std::string resolver_file(JsonView dns) {
  std::string text;
  for (const std::string& server : dns["nameservers"].strings()) {
    text += fmt::format("nameserver {}\n", server);
  }
  if (text.empty()) text = fmt::format("nameserver {}\n", kRouterIp);
  if (!dns["searches"].items().empty()) {
    text += fmt::format("search {}\n", join(dns["searches"].strings(), " "));
  }
  for (const JsonView option : dns["options"].items()) {
    text += fmt::format("options {}{}{}\n", option["name"].text(),
                        option["value"].present() ? ":" : "", option["value"].text());
  }
  return text;
}

// The container's setting, or else the pod's.
JsonView security_setting(JsonView container, const Object& pod, std::string_view name) {
  const JsonView own = container["securityContext"][name];
  return own.present() ? own : pod.spec()["securityContext"][name];
}

std::string user_of(JsonView container, const Image& image, const Object& pod) {
  const JsonView uid = security_setting(container, pod, "runAsUser");
  const JsonView gid = security_setting(container, pod, "runAsGroup");
  std::string user = uid.present() ? std::to_string(uid.integer()) : image.user;
  if (!gid.present()) return user;
  return fmt::format("{}:{}", user.empty() ? "0" : cut(user, ':').first, gid.integer());
}

Result<std::vector<std::string>> command_of(JsonView container, const Image& image,
                                            const StringMap& variables) {
  const bool own_command = !container["command"].items().empty();
  // `ENTRYPOINT [""]` is how many images clear that of their base.
  const bool cleared = image.entrypoint.size() == 1 && image.entrypoint[0].empty();
  std::vector<std::string> command;
  if (!own_command && !cleared) command = image.entrypoint;
  size_t bytes = 0;
  for (const char* list : {"command", "args"}) {
    for (const JsonView word : container[list].items()) {
      TRY_ASSIGN(command.emplace_back(), expand_variables(word.text(), variables));
      bytes += command.back().size();
      if (bytes > kMostEnvBytes) return fail(Code::kTooLarge, "the command is too long");
    }
  }
  if (!own_command && container["args"].items().empty()) {
    command.insert(command.end(), image.cmd.begin(), image.cmd.end());
  }
  return command;
}

Result<ProcessSpec> process_with(JsonView container, const Image& image, const Object& pod,
                                 StringMap variables) {
  const JsonView security = container["securityContext"];
  ProcessSpec process{.workdir = Path("/") / container["workingDir"].text(image.workdir),
                      .user = user_of(container, image, pod),
                      .privileged = security["privileged"].flag(),
                      .no_new_privileges = !security["allowPrivilegeEscalation"].flag(true),
                      .refuse_root = security_setting(container, pod, "runAsNonRoot").flag()};
  TRY_ASSIGN(process.capabilities, capabilities_of(security));
  TRY_ASSIGN(process.command, command_of(container, image, variables));

  // Of two with one name, the later wins.
  for (size_t i = image.env.size(); i-- > 0;) variables.emplace(cut(image.env[i], '='));
  variables.emplace("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  variables.emplace("HOSTNAME", hostname_of(pod));
  for (const auto& [name, value] : variables) {
    process.env.push_back(fmt::format("{}={}", name, value));
  }
  const auto has_nul = [](const std::string& text) { return text.find('\0') != std::string::npos; };
  if (std::ranges::any_of(process.env, has_nul) || std::ranges::any_of(process.command, has_nul)) {
    return fail(Code::kInvalid, "a variable or an argument holds a NUL byte");
  }

  const JsonView shared = pod.spec()["securityContext"];
  for (const JsonView group : shared["supplementalGroups"].items()) {
    process.groups.push_back(static_cast<uint32_t>(group.integer()));
  }
  if (shared["fsGroup"].present()) {
    process.groups.push_back(static_cast<uint32_t>(shared["fsGroup"].integer()));
  }
  return process;
}

// A number, or a name such as SIGQUIT, quit or SIGRTMIN+3. SIGTERM for anything else.
int32_t signal_named(std::string_view text) {
  std::string name = to_lower(text);
  if (name.starts_with("sig")) name.erase(0, 3);
  // Images count as the GNU C library does.
  constexpr int kFirstRealTime = 34;
  constexpr int kLastRealTime = 64;
  for (int signal = 1; signal <= kLastRealTime; ++signal) {
    const char* known = ::sigabbrev_np(signal);
    if (name == std::to_string(signal) || (known != nullptr && name == to_lower(known))) {
      return signal;
    }
    if (signal >= kFirstRealTime && (name == fmt::format("rtmin+{}", signal - kFirstRealTime) ||
                                     name == fmt::format("rtmax-{}", kLastRealTime - signal))) {
      return signal;
    }
  }
  if (name == "rtmin") return kFirstRealTime;
  return name == "rtmax" ? kLastRealTime : SIGTERM;
}

// overlayfs takes a folder only once. The highest use of a layer hides the others.
std::vector<std::string> distinct_layers(const Image& image) {
  std::vector<std::string> layers;
  for (const Path& layer : image.layers) {
    std::erase(layers, layer.native());
    layers.push_back(layer);
  }
  return layers;
}

}  // namespace

Json setting_of(const ProcessSpec& process) {
  return JsonObject{
      {"env", json_of(process.env)}, {"user", process.user}, {"workdir", process.workdir}};
}

Result<ProcessSpec> plan_process(JsonView container, JsonView setting, const Object& pod) {
  const Image as_started{.env = setting["env"].strings(),
                         .user = setting["user"].string(),
                         .workdir = setting["workdir"].string()};
  return process_with(container, as_started, pod, {});
}

Result<> check_agent_container(JsonView container) {
  TRY_ASSIGN(const uint64_t capabilities, capabilities_of(container["securityContext"]));
  if (suits_agent(capabilities)) return {};
  return fail(Code::kInvalid,
              "container {} runs the agent, which needs the capabilities CHOWN, DAC_OVERRIDE, "
              "FOWNER, KILL, SETGID and SETUID",
              quote(container["name"].text()));
}

Result<RunRequest> plan_container(JsonView container, const Image& image, const PodFacts& facts) {
  const JsonView spec = facts.pod.spec();
  RunRequest request{
      .name = container["name"].string(),
      .image = container["image"].string(),
      .image_id = image.id,
      .layers = distinct_layers(image),
      .hostname = hostname_of(facts.pod),
      .files = {{"/etc/hostname", hostname_of(facts.pod) + "\n"},
                {"/etc/hosts", hosts_file(facts)},
                {"/etc/resolv.conf", resolver_file(spec["dnsConfig"])}},
      .volume_group = spec["securityContext"]["fsGroup"].integer(-1),
      .agent = facts.pod.annotation(pod::kAgentAnnotation) == container["name"].text(),
      .read_only_root = container["securityContext"]["readOnlyRootFilesystem"].flag(),
      .host_pid = spec["hostPID"].flag(),
      .host_ipc = spec["hostIPC"].flag()};
  TRY_ASSIGN(const StringMap variables, variables_of(container, facts.pod, facts.ip, facts.lookup));
  TRY_ASSIGN(request.process, process_with(container, image, facts.pod, variables));
  TRY_ASSIGN(const Limits limits, limits_of(container));
  TRY_ASSIGN(request.mounts, plan_mounts(container, facts, variables, limits.memory_bytes));
  if (request.agent && facts.pod.annotation(pod::kAgentOnlyAnnotation) == "true") {
    if (container["command"].items().empty()) request.process.command.clear();
    request.files.push_back({pod::kLoginPathFile, pod::kLoginPathScript});
  }
  if (!request.agent && request.process.command.empty()) {
    return fail(Code::kInvalid, "neither the container nor its image has a command");
  }
  if (request.agent) TRY(check_agent_container(container));
  // An agent passes it on to its command. One with no command ends on SIGTERM.
  if (!request.process.command.empty() && !image.stop_signal.empty()) {
    request.stop_signal = signal_named(image.stop_signal);
  }
  // Shared memory counts against the limit, and nothing can be killed to free it.
  int64_t largest = 0;
  for (const JsonView each : containers_of(spec)) {
    TRY_ASSIGN(const Limits own, limits_of(each));
    largest = std::max(largest, own.memory_bytes);
  }
  request.shm_bytes = std::min(largest / 2, kMostShmBytes);
  request.regroup_always =
      spec["securityContext"]["fsGroupChangePolicy"].text() != "OnRootMismatch";
  return request;
}

}  // namespace sandbar::node
