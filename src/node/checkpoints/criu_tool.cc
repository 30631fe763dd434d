#include "node/checkpoints/criu_tool.h"

#include <algorithm>

#include "base/log.h"
#include "base/task_protocol.h"
#include "node/checkpoints/capture.h"
#include "node/criu/workers.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/freezer.h"
#include "node/kernel/rootless.h"
#include "node/pods/container_runner.h"

namespace sandbar::node {
namespace {

Result<CriuSpec> try_criu(LauncherClient& launcher, const Path& program) {
  if (program.empty()) return fail(Code::kNotFound, "there is no criu");
  CriuSpec spec{.program = program};
  TRY_ASSIGN(const auto reply,
             launcher.ask_and_block(wire::Verb::kCheckCriu, wire::encode(spec), -1));
  if (!reply.fd) return fail(Code::kUnavailable, "the launcher gave no answer");
  TRY_ASSIGN(spec.kernel_facts, read_all(reply.fd.get(), size_t{1} << 20U));
  return spec;
}

Error no_memory_of(std::string_view what) {
  return fail(Code::kUnsupported,
              "CRIU cannot keep the memory of a pod with {}: freeze it, or keep its filesystem",
              what);
}

class CriuTool final : public MemoryTool {
 public:
  CriuTool(LauncherClient& launcher, Result<CriuSpec> spec, uint64_t disk_reserve)
      : launcher_(launcher), spec_(std::move(spec)), disk_reserve_(disk_reserve) {}

  [[nodiscard]] std::string_view name() const override { return "criu"; }

  [[nodiscard]] Result<> can_keep(const Object& pod) const override {
    TRY(spec_);
    const JsonView spec = pod.spec();
    for (const char* field :
         {"hostNetwork", "hostPID", "hostIPC", "hostUsers", "shareProcessNamespace"}) {
      if (spec[field].flag()) return no_memory_of(field);
    }
    TRY_ASSIGN(const Shape shape, shape_of(spec));
    if (!shape.own_users) return no_memory_of("privileges, and so no user namespace");
    const auto serves_tasks = [](JsonView variable) {
      return variable["name"].text() == task_protocol::kAgentVariable;
    };
    if (std::ranges::any_of(spec["containers"].at(0)["env"].items(), serves_tasks)) {
      return no_memory_of("an agent that runs tasks");
    }
    return {};
  }

  Task<Result<>> dump(PodState& pod, size_t container, Path folder) override {
    CO_TRY_ASSIGN(const RunRecord run, read_run_record(run_record_path(
                                           pod.home.folder, pod.containers[container].name)));
    CO_TRY_ASSIGN(const Fd process, find_process(run));
    if (!process) co_return fail(Code::kUnavailable, "the container is not running");
    CO_TRY(check_room(folder, unsaved_memory(run.cgroups), disk_reserve_));
    DumpRequest request{.criu = spec_for(pod),
                        .pid = run.pid,
                        .log_inode = run.log_inode,
                        .freezer = freezer_of(run.cgroups),
                        .folder = folder};
    for (const JsonView mount : pod.object->spec()["containers"].at(0)["volumeMounts"].items()) {
      request.volumes.push_back(mount["mountPath"].string());
    }
    co_return co_await launcher_.dump(std::move(request), process.get());
  }

  void prepare_restore(const PodState& pod, RunRequest& request) const override {
    request.criu = spec_for(pod);
  }
  [[nodiscard]] bool makes_namespaces() const override { return true; }

 private:
  [[nodiscard]] CriuSpec spec_for(const PodState& pod) const {
    CriuSpec spec = spec_ ? *spec_ : CriuSpec();
    spec.ip = ip_of(pod.home, pod.shape);
    return spec;
  }

  LauncherClient& launcher_;
  Result<CriuSpec> spec_;
  uint64_t disk_reserve_;
};

}  // namespace

std::unique_ptr<MemoryTool> make_criu_tool(LauncherClient& launcher, const Path& program,
                                           uint64_t disk_reserve) {
  Result<CriuSpec> spec = fail(Code::kUnsupported, "memory checkpoints need a server run as root");
  if (!is_rootless()) spec = try_criu(launcher, program);
  if (!spec && !is_rootless()) {
    spec = fail(Code::kUnsupported,
                "memory checkpoints need CRIU 4 (4.2 from Linux 6.16 on), beside `sandbar`, on "
                "PATH or named by --criu (see `sandbar doctor`): {}",
                spec.error().message);
    log::info("{}", spec.error().message);
  }
  return std::make_unique<CriuTool>(launcher, std::move(spec), disk_reserve);
}

}  // namespace sandbar::node
