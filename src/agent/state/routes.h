#pragma once

#include <optional>
#include <string>

#include "agent/state/freezer.h"
#include "agent/state/root_view.h"
#include "net/http_server.h"

namespace sandbar::agent {

// The routes of base/state_protocol.h. Each answers the request, or fails and leaves that to its
// caller.
class StateRoutes {
 public:
  explicit StateRoutes(Executor& executor)
      : executor_(executor), freezer_(executor), restore_ended_(executor) {}

  // Only an agent whose files may be saved through it needs this.
  void index_folders() { tasks_.spawn(index_.fill(executor_)); }

  static bool claims(std::string_view path);
  // For the host alone.
  Task<Result<>> serve(net::Exchange& exchange);
  // For anybody.
  Task<Result<>> serve_probe(net::Exchange& exchange);

  // Every client's request passes here, and waits while the sandbox is frozen.
  Task<Result<>> admit_client();
  // For the timeouts of commands.
  Executor& running_time() { return freezer_.clock(); }

 private:
  [[nodiscard]] std::string status() const;
  Task<Result<>> save(net::Exchange& exchange);
  Task<Result<>> restore(net::Exchange& exchange);

  Executor& executor_;
  Freezer freezer_;
  std::optional<Subscription> pause_;  // The hold that lasts until the host thaws.
  FolderIndex index_;
  std::string begun_;  // The checkpoint that this container has been given any of.
  bool restoring_ = false;
  bool restored_ = false;
  Signal restore_ended_;
  TaskGroup tasks_;
};

}  // namespace sandbar::agent
