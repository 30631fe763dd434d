#include "executor/container_runtime.h"

#include <algorithm>
#include <map>

#include "base/async.h"
#include "base/log.h"
#include "executor/container_log.h"

namespace sandbar::executor {
namespace {

// Of the CRI's ContainerState.
constexpr int64_t kCreated = 0;
constexpr int64_t kRunning = 1;
constexpr int64_t kExited = 2;

constexpr Duration kPullTime = 30min;
// A task may come before the kubelet has started the main container.
constexpr Duration kMainContainerWait = 30s;

Time time_at(JsonView nanoseconds) {
  return Time(Duration(parse_number<int64_t>(nanoseconds.text()).value_or(0) / 1000));
}

Json named_by(std::string_view id) { return JsonObject{{"id", id}}; }

}  // namespace

ContainerRuntime::ContainerRuntime(net::Loop& loop, Options options)
    : loop_(loop), options_(std::move(options)), cri_(loop, options_.own.socket) {}

Result<> ContainerRuntime::check(const tasks::Spec& spec) const {
  return check_container_task(spec);
}

std::string ContainerRuntime::container_of(const tasks::Record& task) const {
  return container_name_of(task);
}

Task<Result<JsonArray>> ContainerRuntime::list(std::string label, std::string value) {
  Json query;
  place(query, {"filter", "labels", label}) = value;
  CO_TRY_ASSIGN(const Json listed, co_await cri_.call("RuntimeService.ListContainers", query));
  co_return JsonView(listed)["containers"].items();
}

Task<Result<Json>> ContainerRuntime::config_of(std::string method, std::string id) {
  Json query = named_by(id);
  place(query, {"verbose"}) = true;
  CO_TRY_ASSIGN(const Json report, co_await cri_.call(std::move(method), query));
  const auto info = parse_json(JsonView(report)["info"]["info"].text());
  if (info && JsonView(*info)["config"].present()) co_return JsonView(*info)["config"].json();
  co_return fail(
      Code::kUnsupported,
      "the runtime does not tell how the pod is confined: container tasks need containerd");
}

Task<Result<PodFacts>> ContainerRuntime::read_pod() {
  CO_TRY_ASSIGN(const JsonArray containers, co_await list(kPodUidLabel, options_.pod_uid));
  PodFacts pod;
  // Every run of a container has the same rights, so any one will do.
  std::map<std::string, std::string> ids;
  for (const JsonView container : containers) {
    if (container["labels"][kTaskIdLabel].present()) continue;
    const std::string name = container["labels"]["io.kubernetes.container.name"].string();
    const bool running = container["state"].integer() == kRunning;
    if (running) pod.sandbox_id = container["sandbox"].text();
    if (running || !ids.contains(name)) ids[name] = container["id"].text();
  }
  if (pod.sandbox_id.empty()) {
    co_return fail(Code::kInvalid, "no pod with the POD_UID {} runs here", quote(options_.pod_uid));
  }
  CO_TRY_ASSIGN(pod.sandbox, co_await config_of("RuntimeService.PodSandboxStatus", pod.sandbox_id));
  for (const auto& named : ids) {
    CO_TRY_ASSIGN(Json config, co_await config_of("RuntimeService.ContainerStatus", named.second));
    pod.containers.push_back(std::move(config));
  }
  co_return pod;
}

Task<Result<Json>> ContainerRuntime::plan(const tasks::Record& task) {
  CO_TRY_ASSIGN(const PodFacts pod, co_await read_pod());
  co_return plan_creation(task, pod, options_.own, options_.main_container);
}

Task<Result<std::string>> ContainerRuntime::provide_image(JsonView container) {
  const std::string_view policy = container["imagePullPolicy"].text();
  Json query;
  place(query, {"image", "image"}) = container["image"].text();
  CO_TRY_ASSIGN(Json report, co_await cri_.call("ImageService.ImageStatus", query));
  if (policy == "Always" || (policy != "Never" && !JsonView(report)["image"].present())) {
    CO_TRY(co_await cri_.call("ImageService.PullImage", query, kPullTime));
    CO_TRY_ASSIGN(report, co_await cri_.call("ImageService.ImageStatus", query));
  }
  if (JsonView(report)["image"].present()) co_return JsonView(report)["image"]["id"].string();
  co_return fail(Code::kNotFound, "the node lacks the image {}", quote(container["image"].text()));
}

Task<Result<>> ContainerRuntime::start(const tasks::Record& task) {
  const Time deadline = loop_.now() + kMainContainerWait;
  Result<Json> creation = co_await plan(task);
  while (creation.failed_with(Code::kNotFound) && loop_.now() < deadline) {
    co_await sleep_for(loop_, 200ms);
    creation = co_await plan(task);
  }
  CO_TRY(creation);
  CO_TRY_ASSIGN(const std::string image, co_await provide_image(container_in(task.spec)));
  place(*creation, {"config", "image", "image"}) = image;
  CO_TRY_ASSIGN(const Json id, co_await cri_.call("RuntimeService.CreateContainer", *creation));
  CO_TRY(co_await cri_.call("RuntimeService.StartContainer", id));
  co_return Result<>();
}

Task<Result<Json>> ContainerRuntime::stop(std::string_view id) {
  Json request = named_by(id);
  place(request, {"seconds"}) = tasks::kStopGrace / 1s;
  return cri_.call("RuntimeService.StopContainer", std::move(request));
}

Task<Result<std::optional<tasks::Ending>>> ContainerRuntime::look_at(const tasks::Record& task) {
  using Seen = std::optional<tasks::Ending>;
  CO_TRY_ASSIGN(const JsonArray found, co_await list(kTaskIdLabel, task.id));
  if (found.empty() || JsonView(found[0])["state"].integer() == kCreated) {
    co_return Seen(tasks::Ending::crashed(
        "the executor restarted as it began the task, or its container was removed", loop_.now()));
  }
  const std::string id = JsonView(found[0])["id"].string();
  CO_TRY_ASSIGN(const Json report,
                co_await cri_.call("RuntimeService.ContainerStatus", named_by(id)));
  const JsonView status = JsonView(report)["status"];
  const bool exited = status["state"].integer() == kExited;
  const Time until = exited ? time_at(status["finished_at"]) : loop_.now();
  const Duration limit = task.spec.timeout.value_or(Duration::max());
  const bool overdue =
      status["started_at"].present() && until - time_at(status["started_at"]) >= limit;
  if (!exited) {
    if (overdue) CO_TRY(co_await stop(id));
    co_return Seen();
  }
  if (overdue) co_return Seen(tasks::Ending::timed_out(limit, until));
  auto ending = tasks::Ending::exited(static_cast<int>(status["exit_code"].integer()), until);
  ending.message =
      status["reason"].text() == "OOMKilled" ? "it ran out of memory" : status["message"].text();
  co_return Seen(std::move(ending));
}

// It polls: containerd has no events on the CRI before 1.7, and gives each to one listener only.
Task<tasks::Ending> ContainerRuntime::follow(const tasks::Record& task) {
  auto output = ContainerLog::open(task.folder);
  for (Duration pause = 10ms;; pause = std::min<Duration>(pause * 3 / 2, 500ms)) {
    auto seen = co_await look_at(task);
    while (output && output->copy()) co_await next_turn(loop_);
    if (!seen) {
      log::warn("task {}: {}", quote(task.spec.name), seen.error().message);
    } else if (std::optional<tasks::Ending>& ending = *seen) {
      const std::string trouble = output ? output->finish() : output.error().message;
      if (ending->message.empty()) ending->message = trouble;
      co_return *ending;
    }
    co_await sleep_for(loop_, pause);
  }
}

Task<Result<>> ContainerRuntime::remove(const tasks::Record& task) {
  CO_TRY_ASSIGN(const JsonArray found, co_await list(kTaskIdLabel, task.id));
  for (const JsonView container : found) {
    CO_TRY(co_await stop(container["id"].string()));
    CO_TRY(co_await cri_.call("RuntimeService.RemoveContainer", named_by(container["id"].text())));
  }
  co_return Result<>();
}

}  // namespace sandbar::executor
