#pragma once

#include <string>

#include "agent/tasks/runtime.h"
#include "executor/container_plan.h"
#include "executor/cri.h"

namespace sandbar::executor {

// Runs a task's `podTemplateSpec` as one more container of the executor's own pod.
class ContainerRuntime final : public tasks::Runtime {
 public:
  struct Options {
    OwnPaths own;
    std::string pod_uid;
    std::string main_container;
  };

  ContainerRuntime(net::Loop& loop, Options options);

  [[nodiscard]] Result<> check(const tasks::Spec& spec) const override;
  [[nodiscard]] std::string container_of(const tasks::Record& task) const override;
  Task<Result<>> start(const tasks::Record& task) override;
  Task<tasks::Ending> follow(const tasks::Record& task) override;
  Task<Result<>> remove(const tasks::Record& task) override;

 private:
  Task<Result<JsonArray>> list(std::string label, std::string value);
  Task<Result<Json>> config_of(std::string method, std::string id);
  Task<Result<PodFacts>> read_pod();
  Task<Result<Json>> plan(const tasks::Record& task);
  Task<Result<std::string>> provide_image(JsonView container);
  // Nothing while it runs.
  Task<Result<std::optional<tasks::Ending>>> look_at(const tasks::Record& task);
  Task<Result<Json>> stop(std::string_view id);

  net::Loop& loop_;
  Options options_;
  Cri cri_;
};

}  // namespace sandbar::executor
