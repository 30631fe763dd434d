#include "node/oci/runtimes.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "node/kernel/rootless.h"
#include "node/oci/command.h"
#include "node/spec/resources.h"

namespace sandbar::node::oci {
namespace {

// A flag that came with the first release whose sandboxes go on after a checkpoint.
constexpr std::string_view kFlagOfOldestRunsc = "net-disconnect-ok";
// And one that came as systrap stopped waking every 0.4 ms in an idle sandbox.
constexpr std::string_view kFlagOfQuietSystrap = "systrap-disable-fast-path";
constexpr std::string_view kSetuidFlag = "allow-suid";

Error cannot_honour(std::string_view field, std::string_view runtime, std::string_view why = "") {
  return fail(Code::kInvalid,
              "spec.{}: the runtime {} cannot honour it{}; `runtimeClassName: {}` can", field,
              runtime, why, kNative);
}

Result<> check_for_gvisor(JsonView spec, std::string_view name) {
  for (const char* field : {"hostNetwork", "hostIPC", "hostUsers"}) {
    if (spec[field].flag()) return cannot_honour(field, name);
  }
  constexpr std::string_view kOneAtATime = ", as it runs one container of a pod at a time";
  if (spec["containers"].items().size() > 1) {
    return cannot_honour("containers[1]", name, kOneAtATime);
  }
  for (size_t i = 0; i < spec["initContainers"].items().size(); ++i) {
    if (spec["initContainers"].at(i)["restartPolicy"].text().empty()) continue;
    return cannot_honour(fmt::format("initContainers[{}].restartPolicy", i), name, kOneAtATime);
  }
  if (const auto shape = shape_of(spec); shape && !shape->own_users) {
    return cannot_honour("containers[].securityContext", name, ", as it gives no privileges");
  }
  return {};
}

}  // namespace

Path find_program(const Path& own_folder, std::string_view name) {
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe)
  // The PATH that serve is started with often lacks the sbin folders.
  const std::string folders = fmt::format("{}:/usr/local/sbin:/usr/sbin", path ? path : "");
  std::vector<std::string_view> places = split(folders, ':');
  places.insert(places.begin(), own_folder.native());
  for (const Path folder : places) {
    Path program = folder / name;
    if (folder.is_absolute() && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

Programs find_programs(const Path& folder) {
  Programs found{find_program(folder, "runc"), find_program(folder, "runsc")};
  if (found.runsc.empty()) return found;
  if (auto listed = run_command({found.runsc, "flags"})) {
    found.runsc_flags = std::move(listed->output);
  }
  return found;
}

Result<Runtimes> Runtimes::of(Programs programs, std::string_view fallback,
                              std::string_view platform) {
  Runtimes runtimes;
  runtimes.programs_ = std::move(programs);
  if (!fallback.empty()) runtimes.fallback_ = fallback;
  const char* usual = runtimes.runsc_has(kFlagOfQuietSystrap) ? "systrap" : "ptrace";
  runtimes.platform_ = platform.empty() ? usual : platform;
  TRY(runtimes.find(runtimes.fallback_));
  return runtimes;
}

bool Runtimes::runsc_has(std::string_view flag) const {
  return std::ranges::any_of(split(programs_.runsc_flags, '\n'), [&](std::string_view line) {
    return line.starts_with("  -") && cut(line.substr(3), ' ').first == flag;
  });
}

Result<RuntimeSpec> Runtimes::find(std::string_view name) const {
  if (name == kNative) return RuntimeSpec();
  if (name != kRunc && !is_gvisor(name)) {
    return fail(Code::kInvalid, "there is no runtime {}: this node has {}, {}, {} and {}",
                quote(name), kNative, kRunc, kGvisor, kGvisorNet);
  }
  if (is_rootless()) return fail(Code::kInvalid, "the runtime {} needs a server run as root", name);
  RuntimeSpec runtime{std::string(name), name == kRunc ? programs_.runc : programs_.runsc};
  if (runtime.program.empty()) {
    return fail(Code::kInvalid,
                "the runtime {} needs the program {}: put it on PATH, and start the server again",
                name, name == kRunc ? "runc" : "runsc");
  }
  if (name == kRunc) {
    // The node makes the cgroups. With this, runc is content that it cannot.
    runtime.flags = {"--rootless=true"};
    return runtime;
  }
  if (!runsc_has(kFlagOfOldestRunsc)) {
    return fail(Code::kInvalid, "the runtime {} needs a runsc of July 2024 or later, and {} is not",
                name, runtime.program);
  }
  // With no overlay of gVisor's own, changes are on the pod's disk: limited, and easy to save.
  runtime.flags = {"--ignore-cgroups", "--overlay2=none", "--platform=" + platform_,
                   name == kGvisor ? "--network=none" : "--network=host"};
  if (runsc_has(kSetuidFlag)) runtime.flags.push_back(fmt::format("--{}", kSetuidFlag));
  // A clone has other ids, variables and a hostname of its own.
  if (runsc_has("restore-spec-validation")) {
    runtime.flags.emplace_back("--restore-spec-validation=ignore");
  }
  return runtime;
}

std::string_view Runtimes::name_for(JsonView pod_spec) const {
  const std::string_view name = pod_spec["runtimeClassName"].text();
  return name.empty() ? fallback_ : name;
}

Result<RuntimeSpec> Runtimes::choose(JsonView pod_spec) const {
  const std::string_view name = name_for(pod_spec);
  auto runtime = find(name);
  if (!runtime) return runtime.error().within("spec.runtimeClassName");
  if (name == kNative) return runtime;
  for (const char* field : {"hostPID", "shareProcessNamespace"}) {
    if (pod_spec[field].flag()) return cannot_honour(field, name);
  }
  if (is_gvisor(name)) TRY(check_for_gvisor(pod_spec, name));
  return runtime;
}

std::string Runtimes::summary() const {
  std::string text = fmt::format("pods run under {} unless they name a runtime", fallback_);
  for (const std::string_view name : {kRunc, kGvisor}) {
    const auto runtime = find(name);
    text += runtime ? fmt::format("; {} is {}", name, runtime->program)
                    : fmt::format("; {} cannot be had", name);
  }
  if (find(kGvisor) && !runsc_has(kSetuidFlag)) text += ", which has no setuid, and so no sudo";
  return text;
}

}  // namespace sandbar::node::oci
