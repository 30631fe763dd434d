#pragma once

#include <optional>

#include "node/launcher/run_record.h"
#include "node/oci/driver.h"
#include "node/oci/shim_client.h"
#include "node/pods/container_image.h"
#include "node/pods/homes.h"
#include "node/pods/probes.h"
#include "node/policy.h"
#include "node/spec/container.h"
#include "node/spec/status.h"
#include "store/cache.h"

namespace sandbar::node {

struct Checkpoint;
class NodeStates;

// What all pods of a node share.
struct Services {
  net::Loop& loop;
  Caches& caches;
  LauncherClient& launcher;
  Homes& homes;
  ImageCache& images;
  Path volumes;
  Policy policy;
  oci::Driver& driver;
  NodeStates* states = nullptr;
  std::string unenforced;  // See unenforced_limits().
};

// What the containers of one pod share.
struct PodState {
  ObjectPtr object;  // The latest. Of its spec only images, cpu and memory change.
  Home home;
  Shape shape;
  std::vector<ContainerState> containers;
  Signal changed;         // Any of this, or any container's orders.
  bool starting = false;  // Containers start one at a time.
  // Gives the pod's home its mounts, which it lacks.
  std::function<Task<Result<>>()> furnish;

  bool frozen = false;  // Or on its way there: nothing new is started in it.
  int64_t freezes = 0;
  bool busy = false;  // It is being frozen or saved.
  // Each command under way in a container holds a copy.
  std::shared_ptr<bool> commands = std::make_shared<bool>();
  std::shared_ptr<const Checkpoint> origin;
  bool origin_sought = false;
  bool memory_lost = false;

  [[nodiscard]] bool shares_processes() const {
    return object->spec()["shareProcessNamespace"].flag();
  }
};

// Keeps one container of a pod running, as its restart policy says.
class ContainerRunner final : public Subject {
 public:
  // Takes up what an earlier server started.
  ContainerRunner(Services& services, PodState& pod, size_t index);

  // Ends when the container will not run again.
  Task<> run();
  // For good. Of several deadlines the earliest holds.
  void stop(Time deadline);
  // This run alone.
  void kill(std::string why);
  // Ends this run, by `command` if there is one, and lets the next begin without a wait.
  Task<Result<>> restart(std::vector<std::string> command);

  // Whether run() has tried to start it, and its postStart hook is through.
  [[nodiscard]] bool tried() const { return tried_; }
  // A pidfd of its first process, or -1.
  [[nodiscard]] int process() const { return process_ ? process_->get() : -1; }
  // Those of this run.
  [[nodiscard]] std::vector<std::string> cgroups() const {
    return record_ ? record_->cgroups : std::vector<std::string>();
  }

  // The OCI runtime of this run, if it has one. process() is then its shim.
  [[nodiscard]] std::string_view runtime() const {
    return record_ ? std::string_view(record_->runtime) : std::string_view();
  }

  [[nodiscard]] JsonView spec() const override { return spec_; }
  Task<Result<Outcome>> exec(std::vector<std::string> command) override;
  Task<Result<net::StreamPtr>> dial(uint16_t port) override;
  Task<> thawed() override;
  [[nodiscard]] int64_t freezes() const override { return pod_.freezes; }

 private:
  ContainerState& state() { return pod_.containers[index_]; }
  // Good until the next wait.
  [[nodiscard]] JsonView wanted() const { return containers_of(pod_.object->spec())[index_]; }
  [[nodiscard]] PodFacts facts() const;
  [[nodiscard]] Path record_path() const;
  [[nodiscard]] Path file_of(const char* extension) const;
  [[nodiscard]] Duration grace(JsonView probe) const;

  Result<> take_up(RunRecord record, Result<Fd> found);
  Task<> start_when_possible();
  // A failure leaves its reason in `reason`.
  Task<Result<>> start(std::string_view& reason);
  // These two wait out a shortage of descriptors.
  [[nodiscard]] Task<Result<RunRecord>> read_record() const;
  [[nodiscard]] Task<Result<Fd>> find_surely(const RunRecord& record) const;
  Task<> abandon(RunRecord record);
  Task<> watch();
  Task<> read_end(RunRecord& record);
  Task<> note_end(RunRecord record);
  Task<> probe_health();
  Task<> probe_readiness();
  Task<> obey_deadline();
  void end_by(Time deadline, std::string why);
  // Ends early once the container is stopped for good, its image has come, or the pod's spec is
  // newer than `generation`.
  Task<> pause(Duration delay, int64_t generation);
  Task<Result<>> until_deadline();

  // Changes in place, which are in container_changes.cc.
  Task<> follow_spec();
  Task<Result<>> resize();
  // Ends this run, so that another follows whatever the restart policy.
  void replace(std::string why);
  [[nodiscard]] bool was_replaced();

  Services& services_;
  PodState& pod_;
  size_t index_;
  ObjectPtr spec_owner_;
  JsonView spec_;  // But for what wanted() says.
  ContainerImage image_{services_.loop, services_.images, pod_.changed};
  std::optional<RunRecord> record_;  // Of a run whose end has not been noted.
  std::optional<net::AsyncFd> process_;
  oci::MuxPorts ports_;
  std::optional<ProcessSpec> how_to_exec_;
  std::optional<Time> deadline_;
  std::string end_message_;
  bool start_failed_ = false;
  bool new_run_ = false;
  bool restart_wanted_ = false;
  bool replaced_ = false;
  bool resizing_ = false;
  bool stopped_ = false;
  bool tried_ = false;
  int quick_ends_ = 0;
  int64_t oom_kills_ = 0;  // In its cgroups, when its last run ended.
};

// A pod's terminationGracePeriodSeconds, or the like.
Duration grace_of(JsonView seconds, Duration fallback);

}  // namespace sandbar::node
