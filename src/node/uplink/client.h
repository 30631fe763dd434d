#pragma once

#include <optional>
#include <string>

#include "base/async.h"
#include "base/json.h"
#include "net/loop.h"

namespace sandbar::node::uplink {

// Keeps an uplink running behind the router, and gives it orders (orders.h). Destruction leaves it
// running, for the next server to take up.
class Client {
 public:
  // `brief` is called for each uplink that is started or taken up, to tell it all that holds.
  Client(net::Loop& loop, Path node_dir, Fd router, Callback brief);

  // Blocks while it starts the first. On a full disk it succeeds, and goes on trying.
  Result<> start();
  void send(const Json& order);
  // Ends when no uplink could act against the orders so far: it has them, or it has been ended.
  Task<> settled();

 private:
  Result<> connect();
  Result<> spawn(const std::string& identity);
  Task<> keep();
  Task<bool> write_orders();
  Task<bool> read_receipts();

  net::Loop& loop_;
  Path node_dir_;
  Fd router_;
  Callback brief_;
  std::optional<net::AsyncFd> process_;  // A pidfd.
  std::optional<net::AsyncFd> socket_;
  std::string unsent_;
  uint64_t ordered_ = 0;
  uint64_t settled_ = 0;
  Signal has_unsent_;
  Signal progress_;
  TaskGroup tasks_;
};

// Ends the folder's uplink, if it has one. Blocks.
Result<> end_uplink(const Path& node_dir);

}  // namespace sandbar::node::uplink
