#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/async.h"
#include "base/json.h"
#include "net/loop.h"
#include "net/stream.h"
#include "node/launcher/requests.h"

namespace sandbar::node {

// Connects to a port of a pod from inside its network namespace, given by the pidfd of one of its
// processes: on its loopback, and failing that on `ip`. `process` is asked before each try, and
// gives -1 once the pod has ended.
Task<Result<net::StreamPtr>> dial_inside(net::Loop& loop, std::function<int()> process,
                                         std::string ip, uint16_t port);

// A running container, as its probes and hooks see it.
class Subject {
 public:
  virtual ~Subject() = default;
  [[nodiscard]] virtual JsonView spec() const = 0;
  virtual Task<Result<Outcome>> exec(std::vector<std::string> command) = 0;
  virtual Task<Result<net::StreamPtr>> dial(uint16_t port) = 0;
  // Ends when it is not frozen.
  virtual Task<> thawed() { co_return; }
  // How often it has been frozen.
  [[nodiscard]] virtual int64_t freezes() const { return 0; }
};

// Does what a probe or a hook says, once.
Task<Result<>> perform(Executor& executor, Subject& subject, JsonView action);

// Probes until the verdict is another than `now`, and gives it. No verdict yet is nothing: the
// initial delay then applies, and the first success is looked for more often than the period.
Task<Result<>> next_verdict(Executor& executor, Subject& subject, JsonView probe,
                            std::optional<bool> now);

}  // namespace sandbar::node
