#pragma once

#include <list>
#include <memory>
#include <vector>

#include "agent/journal.h"
#include "agent/process.h"
#include "agent/rpc.h"
#include "agent/settings.h"

namespace sandbar::agent {

// The calls under /process.Process/.
class ProcessService {
 public:
  // Commands time out by the timers of `running_time`.
  ProcessService(net::Loop& loop, Executor& running_time, Reaper& reaper, const Settings& settings,
                 Journal& journal)
      : loop_(loop),
        running_time_(running_time),
        reaper_(reaper),
        settings_(settings),
        journal_(journal) {}

  std::vector<Method> methods();

 private:
  struct Command {
    std::shared_ptr<Process> process;
    std::string tag;
    Json config;
    bool on_terminal = false;
  };
  struct Exit {
    pid_t pid = 0;
    std::string tag;
    int wait_status = 0;
    Time time;
  };

  Task<Result<>> start(const Call& call, Outbox& outbox);
  Task<Result<>> connect(const Call& call, Outbox& outbox);
  Task<Answer> list(const Call& call);
  Task<Answer> update(const Call& call);
  Task<Answer> send_input(const Call& call);
  Task<Result<>> stream_input(MessageReader& reader);
  Task<Answer> close_stdin(const Call& call);
  Task<Answer> send_signal(const Call& call);

  Result<std::shared_ptr<Process>> run(const Call& call);
  [[nodiscard]] Result<> check_room(bool on_terminal) const;
  Task<> keep(Command command);
  void forget_old_exits();
  // The newest match that has not ended. The copy keeps its process, and has no config.
  [[nodiscard]] Result<Command> find(JsonView selector) const;
  static Task<Result<>> write_input(const Command& command, JsonView input);

  net::Loop& loop_;
  Executor& running_time_;
  Reaper& reaper_;
  const Settings& settings_;
  Journal& journal_;
  std::list<Command> commands_;  // Both oldest first.
  std::vector<Exit> exits_;      // In one block: scattered nodes would pin the pages of a burst.
  TaskGroup tasks_;
};

}  // namespace sandbar::agent
