#pragma once

#include "base/file.h"
#include "base/task.h"
#include "net/loop.h"
#include "node/launcher/requests.h"
#include "node/launcher/wire.h"

namespace sandbar::node {

// The bytes of its executable. Only a program that links `sandbar_launcher` has them.
std::string_view launcher_program();

// Waits until the launchers of earlier servers start nothing more, and keeps it so.
Result<Fd> lock_out_launchers(const Path& node_dir);
// Waits until all launchers have exited, which they do after their last container.
Result<> wait_for_launchers(const Path& node_dir);

// The server's end of its launcher, which is started when first needed, and again if it is full
// or has died.
class LauncherClient {
 public:
  LauncherClient(net::Loop& loop, Path node_dir, Fd work_lock, Fd router, Fd agent);

  Task<Result<Fd>> make_home(HomeRequest request);
  // Ends when the container's program has been executed. A timeout does not stop the start.
  Task<Result<Outcome>> run(RunRequest request, int home);
  // Cancelling it kills the command.
  Task<Result<Outcome>> exec(ExecRequest request, int container);
  // It goes on to its end even if the server does not.
  Task<Result<>> dump(DumpRequest request, int container);

  // For the time before the loop runs.
  Result<wire::Reply> ask_and_block(wire::Verb verb, std::string_view body, int subject);

 private:
  Result<> spawn();
  static Task<> see_out(net::Loop& loop, pid_t pid, Fd control);
  // Gives the socket that the reply will come to.
  Result<Fd> submit(wire::Verb verb, std::string_view body, int subject);
  Task<Result<wire::Reply>> ask(wire::Verb verb, std::string body, int subject);

  net::Loop& loop_;
  Path node_dir_;
  Fd work_lock_;
  Fd router_;
  Fd agent_;
  Fd control_;
  pid_t pid_ = 0;
  std::unique_ptr<TaskGroup> retired_ = std::make_unique<TaskGroup>();
};

}  // namespace sandbar::node
