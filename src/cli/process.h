#pragma once

#include <string_view>

#include "base/async.h"
#include "base/file.h"
#include "net/loop.h"

// What a server takes from the system as it starts.
namespace sandbar::cli {

// Takes "HOST:PORT", or ":PORT" for every address of both families. Errors name `flag`.
Result<Fd> listen_on(std::string_view address, std::string_view flag);

// From here on SIGINT, SIGTERM and `others` are read from the descriptor, and SIGPIPE is ignored.
// Call it before any thread starts.
Result<Fd> catch_stop_signals(std::initializer_list<int> others = {});
// Its number.
Task<int> next_signal(net::AsyncFd& signals);
// Fails at the next signal but SIGWINCH.
Task<Error> interruption(net::AsyncFd& signals);

template <class T>
Task<Result<T>> fail_when_interrupted(net::AsyncFd& signals) {
  co_return co_await interruption(signals);
}

template <class T>
Task<Result<T>> unless_interrupted(Executor& executor, net::AsyncFd& signals,
                                   Task<Result<T>> task) {
  return first_of(executor, std::move(task), fail_when_interrupted<T>(signals));
}

// Each sandbox and each connection costs a descriptor.
void raise_descriptor_limit();

}  // namespace sandbar::cli
