#include "node/oci/config.h"

#include <algorithm>

#include "base/envd.h"
#include "node/kernel/seccomp.h"
#include "node/launcher/container.h"
#include "node/launcher/rootfs.h"
#include "node/oci/runtimes.h"
#include "node/spec/capabilities.h"

namespace sandbar::node::oci {
namespace {

JsonObject mount_config(std::string_view type, std::string_view source, std::string_view target,
                        const std::vector<std::string>& options) {
  return {
      {"type", type}, {"source", source}, {"destination", target}, {"options", json_of(options)}};
}

JsonArray words_of(std::string_view words, std::string_view prefix = "") {
  JsonArray list;
  for (const std::string_view word : split(words, ' ')) {
    list.emplace_back(fmt::format("{}{}", prefix, word));
  }
  return list;
}

JsonObject seccomp_test(const Denial& denial) {
  JsonObject test{{"index", 0}, {"value", denial.value}};
  if (denial.test == Denial::Test::kHasBits) {
    test["op"] = "SCMP_CMP_MASKED_EQ";
    test["valueTwo"] = denial.value;
  } else {
    test["op"] = denial.test == Denial::Test::kEquals ? "SCMP_CMP_EQ" : "SCMP_CMP_GT";
  }
  return test;
}

JsonObject seccomp_config() {
  JsonArray rules;
  for (const Denial& denial : denials()) {
    JsonObject rule{{"names", words_of(denial.calls)},
                    {"action", "SCMP_ACT_ERRNO"},
                    {"errnoRet", denial.error}};
    if (denial.test != Denial::Test::kAlways) {
      rule["args"].emplace_array().emplace_back(seccomp_test(denial));
    }
    rules.emplace_back(std::move(rule));
  }
  return {{"defaultAction", "SCMP_ACT_ALLOW"}, {"syscalls", std::move(rules)}};
}

// The shim is in the pod's network and IPC namespaces already.
JsonObject linux_config(const RunRequest& request, bool gvisor) {
  JsonObject config;
  JsonArray spaces;
  for (const Json& type : words_of(gvisor ? "pid mount" : "pid mount cgroup")) {
    spaces.emplace_back(JsonObject{{"type", type}});
  }
  if (request.id_base != 0) {
    // runsc cannot join a user namespace, and makes another with the same ids.
    JsonObject users{{"type", "user"}};
    if (!gvisor) users["path"] = bundle::kUsers;
    spaces.emplace_back(std::move(users));
    for (const char* map : {"uidMappings", "gidMappings"}) {
      config[map].emplace_array().emplace_back(
          JsonObject{{"containerID", 0}, {"hostID", request.id_base}, {"size", kIdsPerPod}});
    }
  }
  config["namespaces"] = std::move(spaces);
  if (gvisor || request.process.privileged) return config;
  config["seccomp"] = seccomp_config();
  config["maskedPaths"] =
      words_of(fmt::format("{} {}", kHiddenProcFiles, kHiddenProcFolders), "/proc/");
  config["readonlyPaths"] = words_of("/proc/sys");
  return config;
}

JsonArray mounts_config(const RunRequest& request, bool gvisor) {
  JsonArray mounts;
  const auto bind = [&](const Path& source, std::string_view target, bool read_only) {
    mounts.emplace_back(
        mount_config("bind", source.native(), target, {"rbind", read_only ? "ro" : "rw"}));
  };
  mounts.emplace_back(mount_config("proc", "proc", "/proc", {"nosuid", "nodev", "noexec"}));
  if (gvisor) {
    mounts.emplace_back(mount_config("tmpfs", "shm", "/dev/shm",
                                     {"mode=1777", fmt::format("size={}", request.shm_bytes)}));
    for (const Submount& one : submounts_of(request)) bind(one.source, one.target, one.read_only);
  } else {
    // The root has its /dev, and this tells runc to leave it so.
    mounts.emplace_back(
        mount_config("bind", (Path(bundle::kRoot) / "dev").native(), "/dev", {"rbind"}));
  }
  if (gvisor || request.agent) bind(bundle::kAgent, kAgentInside, true);
  return mounts;
}

// gVisor does not survive meeting the cgroup's limit, and each of its processes has been seen to
// take 12 of the host's threads. With this a fork fails first.
JsonArray gvisor_limits(const std::vector<Cgroup>& cgroups) {
  constexpr int64_t kOwnThreads = 64;
  constexpr int64_t kThreadsForEach = 16;
  JsonArray limits;
  for (const Cgroup& cgroup : cgroups) {
    for (const auto& write : cgroup.writes) {
      if (write.file != "pids.max") continue;
      const int64_t threads = parse_number<int64_t>(write.value).value_or(0);
      const int64_t most = std::max<int64_t>(4, (threads - kOwnThreads) / kThreadsForEach);
      limits.emplace_back(JsonObject{{"type", "RLIMIT_NPROC"}, {"soft", most}, {"hard", most}});
    }
  }
  return limits;
}

// Under gVisor the only way in is the mux, so each container has the agent or its relay.
std::vector<std::string> first_command(const RunRequest& request, bool gvisor) {
  const ProcessSpec& process = request.process;
  if (request.agent && gvisor) {
    return agent_command(
        {kAgentInside, "--mux-stdio", "--listen", fmt::format("127.0.0.1:{}", envd::kPort)},
        process);
  }
  if (request.agent) {
    return agent_command({kAgentInside, "--listen-fd", std::to_string(kAgentListenFd)}, process);
  }
  std::vector<std::string> command = process.command;
  if (gvisor) command.insert(command.begin(), {kAgentInside, "--relay", "--"});
  return command;
}

}  // namespace

std::vector<Submount> submounts_of(const RunRequest& request) {
  std::vector<Submount> mounts;
  const auto add = [&](const std::string& target, bool read_only) {
    mounts.push_back({fmt::format("{}/mounts/{}", bundle::kTop, mounts.size()), target, read_only});
  };
  // Else gVisor would keep /tmp in memory, out of reach of the disk's limit and of checkpoints.
  const auto is_tmp = [](const MountSpec& mount) {
    return (Path(mount.target) / "").lexically_normal() == "/tmp/";
  };
  if (std::ranges::none_of(request.mounts, is_tmp)) add("/tmp", request.read_only_root);
  for (const MountSpec& mount : request.mounts) {
    add(mount.target, mount.read_only || mount.kind == MountSpec::Kind::kFiles);
  }
  return mounts;
}

JsonObject process_config(const ProcessSpec& process, const Account& account) {
  JsonArray groups(account.groups.begin(), account.groups.end());
  groups.insert(groups.end(), process.groups.begin(), process.groups.end());
  JsonArray env = json_of(process.env);
  const auto is_home = [](const std::string& entry) { return entry.starts_with("HOME="); };
  if (std::ranges::none_of(process.env, is_home)) env.emplace_back("HOME=" + account.home);
  const JsonArray bounding = json_of(capability_names(process.capabilities));
  const JsonArray held = account.uid == 0 ? bounding : JsonArray();
  return {{"args", json_of(process.command)},
          {"env", std::move(env)},
          {"cwd", process.workdir},
          {"user", JsonObject{{"uid", account.uid},
                              {"gid", account.gid},
                              {"umask", 022},
                              {"additionalGids", std::move(groups)}}},
          {"capabilities",
           JsonObject{{"bounding", bounding}, {"effective", held}, {"permitted", held}}},
          {"noNewPrivileges", process.no_new_privileges}};
}

JsonObject container_config(const RunRequest& request, const Account& account) {
  const bool gvisor = is_gvisor(request.runtime.name);
  ProcessSpec process = request.process;
  process.command = first_command(request, gvisor);
  JsonObject config{
      {"ociVersion", "1.0.2"},
      // For runc the mount itself says whether it is read-only.
      {"root", JsonObject{{"path", bundle::kRoot}, {"readonly", gvisor && request.read_only_root}}},
      {"process", process_config(process, account)},
      {"mounts", mounts_config(request, gvisor)},
      {"linux", linux_config(request, gvisor)}};
  if (!gvisor) return config;
  config["hostname"] = request.hostname;
  place(config["process"], {"rlimits"}) = gvisor_limits(request.cgroups);
  return config;
}

std::string errors_in(std::string_view log) {
  constexpr size_t kMostBytes = 1024;
  std::vector<std::string> errors;
  for (const std::string_view line : split(log, '\n')) {
    const auto entry = parse_json(line);
    if (!entry || JsonView(*entry)["level"].text() != "error") continue;
    // Go's stack trace may follow.
    errors.emplace_back(cut(trim(JsonView(*entry)["msg"].text()), '\n').first);
  }
  return to_valid_utf8(join(errors, "; ").substr(0, kMostBytes));
}

}  // namespace sandbar::node::oci
