#include "node/pods/container_runner.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/log.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/freezer.h"
#include "node/kernel/process.h"
#include "node/pods/origin.h"
#include "node/pods/shared_processes.h"
#include "node/pods/shortage.h"
#include "objects/pod.h"

namespace sandbar::node {
namespace {

// A run that lasts this long is not part of a crash loop.
constexpr Duration kSteadyRun = 10min;
constexpr int32_t kKilledStatus = 128 + SIGKILL;

constexpr int32_t kCannotRunStatus = 127;
constexpr const char* kSettingExtension = ".setting";

bool has_exec_action(JsonView container) {
  const JsonView hooks = container["lifecycle"];
  const std::array actions{container["startupProbe"], container["readinessProbe"],
                           container["livenessProbe"], hooks["postStart"], hooks["preStop"]};
  return std::ranges::any_of(actions, [](JsonView action) { return action["exec"].present(); });
}

// An agent that cannot run the container's command says why, and nothing else.
std::string agents_complaint(const Path& log) {
  constexpr std::string_view kSpeaker = "sandbar-agent: ";
  const auto text = read_file(log, size_t{64} << 10U);
  const size_t at = text ? text->rfind(kSpeaker) : std::string::npos;
  if (at == std::string::npos) return {};
  return to_valid_utf8(cut(text->substr(at + kSpeaker.size(), 1024), '\n').first);
}

bool is_sandbox(const Object& pod) {
  return pod.controller().present() || !pod.annotation(pod::kAgentAnnotation).empty();
}

Json lost_state(Time started, Time now) {
  return terminated_state(kKilledStatus, "ContainerStatusUnknown",
                          "it ended unseen: the machine restarted, or its launcher was killed",
                          started, now);
}

}  // namespace

Duration grace_of(JsonView seconds, Duration fallback) {
  if (!seconds.present()) return fallback;
  return 1s * std::clamp<int64_t>(seconds.integer(), 0, INT32_MAX);
}

ContainerRunner::ContainerRunner(Services& services, PodState& pod, size_t index)
    : services_(services),
      pod_(pod),
      index_(index),
      spec_owner_(pod.object),
      spec_(containers_of(spec_owner_->spec())[index]) {
  auto record = pod_.home.folder.empty() ? Error() : read_run_record(record_path());
  const bool noted =
      record && !state().id.empty() && !state().running() && state().restarts >= record->restarts;
  if (record && !noted) {
    if (record->boot != boot_id() && state().role != Role::kInit && is_sandbox(*pod_.object)) {
      keep_root(pod_, index_);
      replaced_ = !record->end;
    }
    auto process = find_process(*record);
    const auto taken = take_up(std::move(*record), std::move(process));
    if (!taken) log::error("pod {}: {}", pod_.object->key().to_string(), taken.error().message);
  } else if (state().running()) {
    const Time now = services_.loop.now();
    state().state =
        lost_state(time_of(JsonView(state().state)["running"]["startedAt"]).value_or(now), now);
    state().started = state().ready = false;
  }
  if (keeps_root(pod_, index_)) pod_.memory_lost = true;
}

PodFacts ContainerRunner::facts() const {
  return {*pod_.object, ip_of(pod_.home, pod_.shape), services_.volumes,
          [this](const Kind& kind, std::string_view name) {
            return services_.caches.of(kind).find({pod_.object->key().ns, std::string(name)});
          }};
}

Path ContainerRunner::record_path() const {
  return run_record_path(pod_.home.folder, spec_["name"].text());
}

Path ContainerRunner::file_of(const char* extension) const {
  return record_path().replace_extension(extension);
}

Duration ContainerRunner::grace(JsonView probe) const {
  return grace_of(probe["terminationGracePeriodSeconds"],
                  grace_of(pod_.object->spec()["terminationGracePeriodSeconds"], 30s));
}

Result<> ContainerRunner::take_up(RunRecord record, Result<Fd> found) {
  std::string id = fmt::format("sandbar://{}-{}", pod_.home.cgroup_name(index_), record.restarts);
  if (id != state().id) state().started = state().ready = false;
  state().id = std::move(id);
  state().restarts = record.restarts;
  if (!record.image.empty()) state().image = record.image;
  state().image_id = record.image_id;
  state().state = running_state(record.started);
  record_ = std::move(record);
  TRY_ASSIGN(Fd process, std::move(found));
  if (!process) return {};
  TRY_ASSIGN(process_, net::AsyncFd::adopt(services_.loop, std::move(process)));
  return {};
}

Task<> ContainerRunner::run() {
  for (;;) {
    if (record_) {
      RunRecord record = *record_;
      co_await watch();
      co_await note_end(std::move(record));
    }
    if (stopped_) break;
    if (state().terminated()) {
      const std::string_view policy = pod_.object->spec()["restartPolicy"].text();
      if (was_replaced()) {
        quick_ends_ = 0;
        restart_wanted_ = true;
      } else if (!should_restart(policy, state().role, state().succeeded())) {
        break;
      }
      const Duration delay =
          std::exchange(restart_wanted_, false) ? 0s : restart_delay(quick_ends_++);
      state().last_state = std::exchange(state().state, waiting_state("ContainerCreating"));
      if (delay > 0s) {
        state().state =
            waiting_state("CrashLoopBackOff",
                          fmt::format("it keeps ending; the next start is {} s later", delay / 1s));
        tried_ = true;
        pod_.changed.notify();
        co_await pause(delay, pod_.object->generation());
      }
    }
    co_await start_when_possible();
  }
  state().done = tried_ = true;
  pod_.changed.notify();
}

Task<> ContainerRunner::start_when_possible() {
  for (Duration delay = 20ms; !stopped_; delay = std::min<Duration>(delay * 2, 5s)) {
    while (pod_.starting || (pod_.frozen && !stopped_)) co_await pod_.changed.wait();
    pod_.starting = true;
    const int64_t generation = pod_.object->generation();
    std::string_view reason;
    const Result<> started = co_await start(reason);
    pod_.starting = false;
    pod_.changed.notify();
    if (started) break;
    if (image_.is_pulling()) delay = std::clamp<Duration>(delay, 250ms, 1s);
    state().state = waiting_state(reason, started.error().message);
    tried_ = true;
    co_await pause(delay, generation);
  }
  image_.release();
}

Task<Result<>> ContainerRunner::start(std::string_view& reason) {
  reason = "CreateContainerError";
  CO_TRY(co_await open_origin(services_, pod_));
  if (state().role == Role::kInit && awaits_memory(pod_)) {
    const Time now = services_.loop.now();
    state().id = "sandbar://restored";
    state().state = terminated_state(0, "Completed", "its work is in the checkpoint", now, now);
    co_return Result<>();
  }
  const Subscription turn = co_await services_.homes.turn_to_start();
  if (stopped_) co_return Result<>();
  const ObjectPtr pod = pod_.object;
  const JsonView spec = wanted();
  SavedRoot root = root_for(services_, pod_, index_);
  reason = "ErrImagePull";
  if (root.image.id.empty()) {
    CO_TRY_ASSIGN(root.image, image_.get(*pod, spec, reason));
  }
  reason = "CreateContainerError";
  if (!pod_.home.mounts) CO_TRY(co_await pod_.furnish());

  auto request = plan_container(spec, root.image, facts());
  if (!request) {
    reason = request.failed_with(Code::kUnavailable) ? "ContainerCreating"
                                                     : "CreateContainerConfigError";
    co_return request.error();
  }
  CO_TRY_ASSIGN(const Limits limits, limits_of(spec));
  request->folder = pod_.home.folder;
  request->id_base = id_base_of(pod_.home, pod_.shape);
  request->restarts = state().id.empty() ? 0 : state().restarts + 1;
  request->cgroups = services_.homes.cgroups_for(pod_.home, index_, limits);
  CO_TRY(add_saved_state(services_, pod_, index_, root, *request));
  CO_TRY(services_.driver.adapt(*request, pod->spec(), facts().ip));
  how_to_exec_ = request->process;
  // A Pool may run a command of its own, to restart the container.
  if (has_exec_action(spec_) || pod_.object->controller()["kind"].text() == "Pool") {
    CO_TRY(write_file(file_of(kSettingExtension), to_json(setting_of(request->process))));
  }

  if (pod_.shares_processes()) {
    CO_TRY(co_await ensure_pause(services_, pod_));
    request->pid_namespace_of = kPauseContainer;
  }

  ::unlink(record_path().c_str());
  const auto outcome = co_await services_.launcher.run(std::move(*request), pod_.home.mounts.get());
  auto record = co_await read_record();
  if (!outcome) {
    if (record) co_await abandon(std::move(*record));
    co_return outcome.error();
  }
  if (!record) co_return record.error().within("the launcher gave no answer");
  auto process = co_await find_surely(*record);
  new_run_ = true;
  replaced_ = false;
  state().resources = spec["resources"].fields();
  start_failed_ = outcome->status != 0;
  end_message_ = outcome->output;
  const Result<> taken = take_up(std::move(*record), std::move(process));
  if (!taken) end_message_ = taken.error().message;
  note_started(services_, pod_, index_);
  co_return Result<>();
}

Task<Result<RunRecord>> ContainerRunner::read_record() const {
  return despite_shortage(services_.loop, std::bind_front(read_run_record, record_path()));
}

Task<Result<Fd>> ContainerRunner::find_surely(const RunRecord& record) const {
  return despite_shortage(services_.loop, std::bind_front(find_process, record));
}

// For a start that never reached the container's program.
Task<> ContainerRunner::abandon(RunRecord record) {
  const auto process = co_await find_surely(record);
  if (process) send_signal(process->get(), SIGKILL);
  // The launcher must be done with this record before the next try writes one.
  co_await read_end(record);
  ::unlink(record_path().c_str());
}

Task<> ContainerRunner::watch() {
  if (!process_) co_return;
  TaskGroup helpers;
  helpers.spawn(obey_deadline());
  if (!start_failed_) helpers.spawn(probe_health());
  helpers.spawn(follow_spec());
  while (!has_exited(process_->get())) co_await process_->readable();
  // Its thread cannot be cancelled, and must not overwrite the next run's limits.
  while (resizing_) co_await pod_.changed.wait();
  state().resize_error.clear();
}

// The launcher writes the end before it reaps the process.
Task<> ContainerRunner::read_end(RunRecord& record) {
  for (Duration delay = 200us; !record.end && delay < 10s; delay *= 2) {
    const auto process = co_await find_surely(record);
    const auto latest = co_await read_record();
    if (latest) record.end = latest->end;
    if (record.end || (process && !*process)) break;
    co_await sleep_for(services_.loop, delay);
  }
}

Task<> ContainerRunner::note_end(RunRecord record) {
  process_.reset();
  ports_ = {};
  record_.reset();
  co_await read_end(record);
  // Its cgroups serve the next run, which waits until the pod is thawed.
  if (frost_of(record.cgroups) != Frost::kThawed) kill_all(record.cgroups);
  (void)set_frozen(record.cgroups, false);
  const bool killed = record.end && record.end->status == kKilledStatus;
  const int64_t earlier_kills = std::exchange(oom_kills_, count_oom_kills(record.cgroups));
  const bool out_of_memory = killed && !deadline_ && oom_kills_ > earlier_kills;
  // The cgroups serve the next run too, so that what this one left in shared memory still counts.
  // But in a shared pid namespace the first process has not taken the others with it. And a
  // privileged one may have handed controllers down, after which its cgroup takes no process.
  if (pod_.object->spec()["hostPID"].flag() || pod_.shares_processes() ||
      spec_["securityContext"]["privileged"].flag()) {
    oom_kills_ = 0;
    auto work = [cgroups = record.cgroups] { return remove_cgroups(cgroups); };
    const Result<> removed = co_await offload(services_.loop, std::move(work));
    if (!removed) log::warn("{}", removed.error().message);
  }

  const Time finished = record.end ? record.end->time : services_.loop.now();
  state().state = lost_state(record.started, finished);
  if (record.end) {
    std::string_view reason = record.end->status == 0 ? "Completed" : "Error";
    if (out_of_memory) reason = "OOMKilled";
    if (record.end->status == kCannotRunStatus && end_message_.empty()) {
      end_message_ = agents_complaint(file_of(".log"));
    }
    if (start_failed_) reason = "StartError";
    state().state =
        terminated_state(record.end->status, reason, end_message_, record.started, finished);
  }
  state().started = state().ready = false;
  if (finished - record.started >= kSteadyRun) quick_ends_ = 0;
  deadline_.reset();
  pod_.changed.notify();
}

Task<> ContainerRunner::probe_health() {
  const JsonView post_start = spec_["lifecycle"]["postStart"];
  if (post_start.present() && new_run_) {
    const auto done = co_await perform(services_.loop, *this, post_start);
    if (!done) {
      end_by(services_.loop.now() + grace({}), done.error().within("postStart failed").message);
      co_return;
    }
  }
  tried_ = true;
  pod_.changed.notify();

  const JsonView startup = spec_["startupProbe"];
  if (startup.present() && !state().started) {
    const auto verdict = co_await next_verdict(services_.loop, *this, startup, std::nullopt);
    if (!verdict) {
      end_by(services_.loop.now() + grace(startup),
             verdict.error().within("startupProbe failed").message);
      co_return;
    }
  }
  state().started = true;
  pod_.changed.notify();

  TaskGroup readiness;
  readiness.spawn(probe_readiness());
  const JsonView liveness = spec_["livenessProbe"];
  if (liveness.present()) {
    auto verdict = co_await next_verdict(services_.loop, *this, liveness, std::nullopt);
    if (verdict) verdict = co_await next_verdict(services_.loop, *this, liveness, true);
    end_by(services_.loop.now() + grace(liveness),
           verdict.error().within("livenessProbe failed").message);
  }
  co_await std::suspend_always();  // Readiness is probed until the run ends.
}

Task<> ContainerRunner::probe_readiness() {
  const JsonView probe = spec_["readinessProbe"];
  if (!probe.present()) {
    state().ready = true;
    co_return;
  }
  std::optional<bool> ready;
  if (state().ready) ready = true;
  for (;;) {
    const auto verdict = co_await next_verdict(services_.loop, *this, probe, ready);
    ready = state().ready = verdict.has_value();
    pod_.changed.notify();
  }
}

Task<> ContainerRunner::obey_deadline() {
  while (!deadline_ || pod_.busy) co_await pod_.changed.wait();
  // It cannot use a grace period, and must do nothing that a checkpoint lacks.
  if (pod_.frozen) {
    kill_all(cgroups());
    send_signal(process(), SIGKILL);
    co_return;
  }
  const JsonView pre_stop = spec_["lifecycle"]["preStop"];
  if (pre_stop.present() && services_.loop.now() < *deadline_) {
    const auto done = co_await first_of(services_.loop, perform(services_.loop, *this, pre_stop),
                                        until_deadline());
    if (!done) {
      log::warn("pod {}: preStop failed: {}", pod_.object->key().to_string(), done.error().message);
    }
  }
  // A shim takes SIGTERM, and passes the image's signal on.
  const int signal = record_ && record_->runtime.empty() ? record_->stop_signal : SIGTERM;
  if (services_.loop.now() < *deadline_) send_signal(process(), signal);
  (void)co_await until_deadline();
  send_signal(process(), SIGKILL);
  if (pod_.frozen) kill_all(cgroups());
}

void ContainerRunner::end_by(Time deadline, std::string why) {
  if (!deadline_) end_message_ = std::move(why);
  deadline_ = std::min(deadline, deadline_.value_or(deadline));
  pod_.changed.notify();
}

void ContainerRunner::stop(Time deadline) {
  if (stopped_ && (!deadline_ || *deadline_ <= deadline)) return;
  stopped_ = true;
  end_by(deadline, end_message_);
}

void ContainerRunner::kill(std::string why) {
  if (process_) end_by(services_.loop.now(), std::move(why));
}

Task<Result<>> ContainerRunner::restart(std::vector<std::string> command) {
  if (!process_) co_return fail(Code::kUnavailable, "the container is not running");
  restart_wanted_ = true;
  if (command.empty() || pod_.frozen) {
    kill("it was restarted on request");
    co_return Result<>();
  }
  // Nothing of this is used after the wait, in which the pod may go.
  CO_TRY_ASSIGN(const Outcome outcome, co_await exec(std::move(command)));
  if (outcome.status != kCannotExecute) co_return Result<>();
  co_return fail(Code::kInvalid, "{}", to_valid_utf8(outcome.output));
}

Task<> ContainerRunner::pause(Duration delay, int64_t generation) {
  bool elapsed = false;
  const Subscription timer = services_.loop.call_after(delay, [this, &elapsed] {
    elapsed = true;
    pod_.changed.notify();
  });
  while (!elapsed && !stopped_ && !image_.has_news() && pod_.object->generation() == generation) {
    co_await pod_.changed.wait();
  }
}

Task<Result<>> ContainerRunner::until_deadline() {
  while (deadline_ && services_.loop.now() < *deadline_) {
    const Subscription timer = services_.loop.call_after(*deadline_ - services_.loop.now(),
                                                         [this] { pod_.changed.notify(); });
    co_await pod_.changed.wait();
  }
  co_return fail(Code::kTimeout, "the grace period is over");
}

Task<Result<Outcome>> ContainerRunner::exec(std::vector<std::string> command) {
  co_await thawed();
  const std::shared_ptr<bool> under_way = pod_.commands;
  if (oci::is_gvisor(runtime())) {
    co_return co_await oci::exec_in_gvisor(services_.loop, process(), std::move(command));
  }
  if (!how_to_exec_) {
    CO_TRY_ASSIGN(const std::string kept, read_file(file_of(kSettingExtension)));
    CO_TRY_ASSIGN(const Json setting, parse_json(kept));
    CO_TRY_ASSIGN(how_to_exec_, plan_process(spec_, setting, *pod_.object));
  }
  if (!record_ || !process_) co_return fail(Code::kNotFound, "the container is not running");
  ExecRequest request{pod_.shape.own_users, record_->cgroups, *how_to_exec_};
  request.process.command = std::move(command);
  Fd first;
  if (!runtime().empty()) {
    CO_TRY_ASSIGN(first, oci::first_process(process()));
  }
  const int container = first ? first.get() : process();
  co_return co_await services_.launcher.exec(std::move(request), container);
}

Task<> ContainerRunner::thawed() {
  while (pod_.frozen) co_await pod_.changed.wait();
}

Task<Result<net::StreamPtr>> ContainerRunner::dial(uint16_t port) {
  if (runtime() == oci::kGvisor) return ports_.dial(services_.loop, process(), port);
  return dial_inside(
      services_.loop, [this] { return process(); }, ip_of(pod_.home, pod_.shape), port);
}

}  // namespace sandbar::node
