#pragma once

#include <string>

#include "agent/spawn.h"
#include "agent/tasks/runtime.h"
#include "net/loop.h"

namespace sandbar::tasks {

// Runs a task's `process`, under a keeper. The program must have an agent::Reaper.
class ProcessRuntime final : public Runtime {
 public:
  struct Options {
    StringMap environment;  // The program's own.
    std::string user;       // Empty for the program's own.
    std::string workdir;
    std::string main_container;  // In sidecar mode; that container's three then count instead.
  };

  ProcessRuntime(net::Loop& loop, Options options);

  [[nodiscard]] Result<> check(const Spec& spec) const override;
  [[nodiscard]] std::string container_of(const Record& task) const override;
  Task<Result<>> start(const Record& task) override;
  Task<Ending> follow(const Record& task) override;
  Task<Result<>> remove(const Record& task) override;

 private:
  [[nodiscard]] Result<> start_here(const Record& task) const;
  Task<Result<>> kill_strays(const Record& task);

  net::Loop& loop_;
  Options options_;
};

}  // namespace sandbar::tasks
