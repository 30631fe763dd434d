#include "agent/input.h"

#include <unistd.h>

#include "agent/waits.h"

namespace sandbar::agent {

Task<Result<>> Input::write(std::string_view bytes) {
  while (writing_) co_await changed_.wait();
  writing_ = true;
  const Subscription turn([this] {
    writing_ = false;
    changed_.notify();
  });
  for (const auto fd = fd_; fd_;) {
    if (bytes.empty()) co_return {};
    const ssize_t count = ::write(fd->get(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      co_await either(executor_, fd->writable(), notified(changed_));
    } else {
      co_return Error{Code::kInternal, os_fail("write to the command").message};
    }
  }
  co_return fail(Code::kInternal, "the command's stdin is not enabled, or is closed");
}

Task<> Input::finish() {
  while (writing_) co_await changed_.wait();
  close();
}

void Input::close() {
  fd_.reset();
  changed_.notify();
}

}  // namespace sandbar::agent
