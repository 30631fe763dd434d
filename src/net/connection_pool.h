#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "base/executor.h"
#include "base/task.h"
#include "net/stream.h"

namespace sandbar::net {

struct PoolLimits {
  size_t idle_per_busy_peer = 64;  // A peer with no request under way keeps one.
  size_t idle_in_all = 1024;
  Duration idle_time = 5s;
};

// Idle connections by peer and port. One that closes, speaks out of turn or expires is dropped.
class ConnectionPool {
  struct Idle {
    uint16_t port = 0;
    Time since;
    StreamPtr stream;
    Subscription removal;
    TaskGroup watcher;  // Empty once the connection has stirred.
  };
  struct Peer {
    size_t visits = 0;
    std::list<Idle> idle;  // Newest first.
  };
  using Peers = std::map<std::string, Peer, std::less<>>;

 public:
  // Marks a peer as busy for as long as it lasts. It must not outlive the pool.
  class Visit {
   public:
    Visit(ConnectionPool& pool, std::string peer, uint16_t port);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

    // The newest idle connection, or null. Those idle for more than `max_age` are closed, since a
    // server that takes one client at a time would be waiting on them.
    StreamPtr take(Duration max_age);
    // For a request that can be sent again: it may have closed a moment ago.
    StreamPtr take_any();
    void keep(StreamPtr stream);

   private:
    StreamPtr take_if(const std::function<bool(Idle&)>& is_fit);

    ConnectionPool& pool_;
    Peers::iterator peer_;
    uint16_t port_;
  };

  explicit ConnectionPool(Executor& executor, PoolLimits limits = {})
      : executor_(executor), limits_(limits) {}

  [[nodiscard]] size_t idle_count() const { return idle_count_; }

 private:
  void remove_after(Duration delay, Peers::iterator peer, Idle& idle);
  Task<> watch(Peers::iterator peer, Idle& idle);
  // Brings a peer within its limit, and forgets it if nothing is left.
  void trim(Peers::iterator entry);

  Executor& executor_;
  PoolLimits limits_;
  size_t idle_count_ = 0;
  Peers peers_;
};

}  // namespace sandbar::net
