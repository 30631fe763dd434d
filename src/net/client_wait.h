#pragma once

#include <list>
#include <optional>
#include <string_view>

#include "base/async.h"
#include "net/http_server.h"

namespace sandbar::net {

class ClientWait;

// Those of a server's connections that wait for their clients: to begin a request, to send the rest
// of it, or to read. When connections or memory run short, the longest wait is ended. So stalled
// clients cost each other their places, and nobody else.
class WaitingRoom {
 public:
  // One for each connection.
  struct Guest {
    WaitingRoom& room;
    bool dismissed = false;  // Its place is another's, so it waits for nothing more.
  };

  WaitingRoom(Executor& executor, const ServerLimits& limits)
      : executor_(executor), limits_(limits) {}

  // Makes one connection end, if any has waited for long enough.
  bool dismiss_one();

 private:
  friend class ClientWait;

  Executor& executor_;
  const ServerLimits& limits_;
  std::list<ClientWait*> waits_;    // The longest first.
  std::list<ClientWait*> holders_;  // Those of them that hold memory.
  size_t held_bytes_ = 0;
};

// One wait for a client. What ends without having to wait never enters the room.
class ClientWait {
 public:
  explicit ClientWait(WaitingRoom::Guest& guest) : guest_(guest), outcome_(guest.room.executor_) {}
  ClientWait(const ClientWait&) = delete;
  ClientWait& operator=(const ClientWait&) = delete;
  ~ClientWait() { leave(); }

  // Runs `task`, once. It is cancelled with kTimeout after `limit`, and with kExhausted if the
  // server needs what it holds.
  Task<Result<>> run(std::string_view attempt, std::optional<Duration> limit, Task<Result<>> task);
  // Says how much memory is kept for this client, before or during run().
  void hold(size_t bytes);
  // Ends run() with `outcome`, unless it has one.
  void end(Result<> outcome);

 private:
  friend class WaitingRoom;
  using Place = std::optional<std::list<ClientWait*>::iterator>;

  Task<Result<>> wait_in_room(std::string_view attempt, std::optional<Duration> limit,
                              Task<Result<>> begun);
  Task<Result<>> leave_after(Task<Result<>> begun);
  void dismiss();
  void leave();

  WaitingRoom::Guest& guest_;
  Slot<Result<>> outcome_;
  Time since_;
  size_t bytes_ = 0;
  Place among_waits_;
  Place among_holders_;
};

}  // namespace sandbar::net
