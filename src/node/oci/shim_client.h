#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "net/loop.h"
#include "net/stream.h"
#include "node/launcher/requests.h"
#include "node/launcher/run_record.h"

// The server's side of shim_protocol.h. `shim` is a pidfd, which is used before the first wait.
namespace sandbar::node::oci {

// Under runc: a pidfd of the container's first process, and a record that names it in the shim's
// place. Both fail with kNotFound once it has ended.
Result<Fd> first_process(int shim);
Result<RunRecord> record_of_first_process(RunRecord shim);

// Under gVisor. Cancelling it kills the command.
Task<Result<Outcome>> exec_in_gvisor(net::Loop& loop, int shim, std::vector<std::string> command);
// The sandbox stands still for as long as the result is kept. A failure leaves it running.
Task<Result<net::AsyncFd>> checkpoint_gvisor(net::Loop& loop, int shim, Path folder);

// The way to the ports of one run of a gVisor container. It connects when first used.
class MuxPorts {
 public:
  Task<Result<net::StreamPtr>> dial(net::Loop& loop, int shim, uint16_t port);

 private:
  struct Link;
  static Task<Result<net::StreamPtr>> dial_over(std::shared_ptr<Link> link, uint16_t port);

  std::shared_ptr<Link> link_;
};

}  // namespace sandbar::node::oci
