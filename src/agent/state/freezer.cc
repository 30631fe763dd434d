#include "agent/state/freezer.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace sandbar::agent {
namespace {

// A name that is bound while the pod is frozen. It needs no file, and goes when the agent does.
constexpr sockaddr_un kFrozenSign{AF_UNIX, "\0sandbar-frozen"};

// Binds or connects.
Fd use_frozen_sign(int (*use)(int, const sockaddr*, socklen_t)) {
  Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const auto* address = reinterpret_cast<const sockaddr*>(&kFrozenSign);
  return use(socket.get(), address, sizeof kFrozenSign) == 0 ? std::move(socket) : Fd();
}

}  // namespace

Task<Result<Subscription>> Freezer::hold() {
  ++holders_;
  Subscription held([this] {
    --holders_;
    changed_.notify();
  });
  if (!std::exchange(active_, true)) tasks_.spawn(run());
  while (!frozen_) co_await changed_.wait();
  CO_TRY(*frozen_);
  co_return std::move(held);
}

Task<Result<>> Freezer::until_running() {
  while (active_) co_await changed_.wait();
  co_return Result<>();
}

Task<> Freezer::until_settled() {
  while (active_ && holders_ == 0) co_await changed_.wait();
}

Task<> Freezer::run() {
  clock_.hold();
  const Fd sign = use_frozen_sign(::bind);
  while (holders_ > 0) {
    frozen_ = co_await standstill_.begin();
    changed_.notify();
    while (holders_ > 0) co_await changed_.wait();
    frozen_.reset();
    co_await standstill_.end();
  }
  clock_.release();
  active_ = false;
  changed_.notify();
}

bool pod_is_frozen() { return static_cast<bool>(use_frozen_sign(::connect)); }

}  // namespace sandbar::agent
