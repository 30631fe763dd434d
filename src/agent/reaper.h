#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "base/task.h"
#include "net/loop.h"

namespace sandbar::agent {

// Takes all of this process's signals, and reaps its children and the orphans that fall to it.
// Signals are blocked and none is ignored or handled, so a child has only its mask to clear.
class Reaper {
 public:
  // `sender` is 0 for the kernel, and for a process outside this pid namespace.
  using SignalHandler = std::function<void(int signal, pid_t sender)>;
  using ExitHandler = std::function<void(int wait_status)>;

  static Result<std::unique_ptr<Reaper>> start(net::Loop& loop, SignalHandler on_signal);
  Reaper(net::Loop& loop, net::AsyncFd signals, SignalHandler on_signal);

  // Call it in the turn of the loop that started the child.
  void on_exit(pid_t child, ExitHandler handler);

 private:
  Task<> run(net::Loop& loop);
  void reap();

  net::AsyncFd signals_;
  SignalHandler on_signal_;
  std::unordered_map<pid_t, ExitHandler> children_;
  TaskGroup tasks_;
};

}  // namespace sandbar::agent
