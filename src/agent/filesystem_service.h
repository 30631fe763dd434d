#pragma once

#include <map>
#include <memory>
#include <vector>

#include "agent/rpc.h"
#include "agent/settings.h"
#include "agent/watch.h"

namespace sandbar::agent {

// The calls under /filesystem.Filesystem/. They have the agent's own rights: the user only decides
// where home is and who owns what is made.
class FilesystemService {
 public:
  FilesystemService(net::Loop& loop, const Settings& settings)
      : loop_(loop), settings_(settings), inotify_(loop) {}

  std::vector<Method> methods();

 private:
  struct PolledWatch {
    explicit PolledWatch(Executor& executor) : events(executor) {}
    Outbox events;
    std::shared_ptr<Watch> watch;
  };

  Task<Answer> stat(const Call& call);
  Task<Answer> make_dir(const Call& call);
  Task<Answer> move(const Call& call);
  Task<Answer> remove(const Call& call);
  Task<Answer> list_dir(const Call& call);
  Task<Result<>> watch_dir(const Call& call, Outbox& outbox);
  Task<Answer> create_watcher(const Call& call);
  Task<Answer> get_watcher_events(const Call& call);
  Task<Answer> remove_watcher(const Call& call);

  Result<std::shared_ptr<Watch>> new_watch(const Call& call, Outbox& outbox,
                                           std::string (*wrap)(std::string_view));

  net::Loop& loop_;
  const Settings& settings_;
  Inotify inotify_;
  std::vector<std::weak_ptr<Watch>> watches_;  // Streamed and polled, to count them.
  std::map<std::string, std::unique_ptr<PolledWatch>, std::less<>> polled_;
};

}  // namespace sandbar::agent
