#include "plan/recycling.h"

#include <algorithm>

#include "objects/patch.h"

namespace sandbar::plan {
namespace {

// The status of each container that is to be restarted, by its name.
std::map<std::string, JsonView> containers_to_restart(const Object& pod,
                                                      const std::vector<std::string>& spared) {
  std::map<std::string, JsonView> statuses;
  for (const JsonView container : pod.spec()["containers"].items()) {
    const std::string name = container["name"].string();
    statuses[name] = find_named(pod.status()["containerStatuses"], name);
  }
  for (const JsonView container : pod.spec()["initContainers"].items()) {
    if (container["restartPolicy"].text() != "Always") continue;
    const std::string name = container["name"].string();
    statuses[name] = find_named(pod.status()["initContainerStatuses"], name);
  }
  for (const std::string& name : spared) statuses.erase(name);
  return statuses;
}

RecycleStep plan_restart(const opensandbox::RestartConfig& config, const Object& pod,
                         std::string_view tenure, Time now) {
  auto parsed = parse_json(pod.annotation(opensandbox::kRestartRecordAnnotation));
  const bool begun = parsed && JsonView(*parsed)["id"].text() == tenure;
  Json record =
      begun ? std::move(*parsed) : JsonObject{{"id", tenure}, {"startTime", format_time(now)}};
  RecycleStep step{RecycleAction::kRestart};
  bool all_fresh = true;
  for (const auto& [name, status] : containers_to_restart(pod, config.spared)) {
    const std::string_view id = status["containerID"].text();
    if (!begun) place(record, {"containers", name}) = id;
    const bool used = JsonView(record)["containers"][name].text(id) == id;
    const bool running = status["state"]["running"].present();
    all_fresh &= running && !used;
    if (running && used) step.containers.push_back(name);
  }
  if (all_fresh) return {};

  const int64_t retries = begun ? JsonView(record)["retryCount"].integer() + 1 : 0;
  const Time due =
      time_of(JsonView(record)["lastRetryTime"]).value_or(Time()) + config.retry_interval;
  if (begun && now < due) return {.action = RecycleAction::kWait, .until = due};
  if (retries > config.most_retries) {
    return {RecycleAction::kDelete,
            fmt::format("its containers were not restarted by {} attempts", retries)};
  }
  place(record, {"lastRetryTime"}) = format_time(now);
  place(record, {"retryCount"}) = retries;
  step.record = to_json(record);
  return step;
}

}  // namespace

RecycleStep plan_recycling(const Recycling& recycling, const Object* pod, std::string_view tenure,
                           Time now) {
  if (pod == nullptr || pod->deleting()) return {};
  const std::string_view phase = pod->status()["phase"].text();
  if (!recycling.reuse || phase == "Succeeded" || phase == "Failed")
    return {RecycleAction::kDelete};
  if (!recycling.restart) return {};
  if (pod->spec()["restartPolicy"].text() == "Never") {
    return {RecycleAction::kDelete, "with restartPolicy Never, no container is started again"};
  }
  return plan_restart(*recycling.restart, *pod, tenure, now);
}

}  // namespace sandbar::plan
