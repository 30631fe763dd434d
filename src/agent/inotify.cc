#include "agent/inotify.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "agent/bounds.h"
#include "agent/waits.h"
#include "base/text.h"

namespace sandbar::agent {

Result<> Inotify::open() {
  Fd instance(::inotify_init1(IN_CLOEXEC));
  if (!instance) return os_fail("open an inotify instance");
  TRY_ASSIGN(fd_, net::AsyncFd::adopt(loop_, std::move(instance)));
  tasks_.spawn(run());
  return {};
}

Task<> Inotify::run() {
  do {
    co_await next_turn(loop_);
    if (!read_batch() && !interests_.empty()) {
      co_await either(loop_, fd_->readable(), notified(lost_interest_));
    }
  } while (!interests_.empty());
  fd_.reset();
}

Result<> Inotify::add(Listener& listener, const std::string& path, const std::string& label) {
  constexpr uint32_t kMask = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE |
                             IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK;
  if (interests_.size() >= kMaxWatchedFolders) {
    return fail(Code::kExhausted, "the sandbox already watches {} directories", kMaxWatchedFolders);
  }
  if (!fd_) TRY(open());
  const int watch =
      ::inotify_add_watch(fd_->get(), path.c_str(), kMask | (label.empty() ? 0 : IN_DONT_FOLLOW));
  if (watch < 0 && errno == ENOSPC) return fail(Code::kExhausted, "no inotify watch is free");
  if (watch < 0) return os_fail("watch {}", quote(path));
  const Interest interest{&listener, label};
  const auto [first, last] = interests_.equal_range(watch);
  if (std::none_of(first, last, [&](const auto& known) { return known.second == interest; })) {
    interests_.emplace(watch, interest);
  }
  return {};
}

void Inotify::remove(Listener& listener, std::string_view label) {
  const std::string below = std::string(label) + "/";
  for (auto at = interests_.begin(); at != interests_.end();) {
    const int watch = at->first;
    const Interest& interest = at->second;
    const bool covered =
        interest.listener == &listener &&
        (label.empty() || interest.label == label || interest.label.starts_with(below));
    at = covered ? interests_.erase(at) : std::next(at);
    if (covered && !interests_.contains(watch)) ::inotify_rm_watch(fd_->get(), watch);
  }
  lost_interest_.notify();
}

void Inotify::drain() {
  // Bounded, since a busy sandbox never lets the queue run dry.
  for (int batch = 0; batch < 64 && fd_ && read_batch(); ++batch) {
  }
}

bool Inotify::read_batch() {
  alignas(inotify_event) std::array<char, 8192> buffer;
  const ssize_t size = ::read(fd_->get(), buffer.data(), buffer.size());
  for (ssize_t at = 0; at < size;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(buffer.data() + at);
    at += static_cast<ssize_t>(sizeof event + event.len);
    dispatch(event.wd, event.mask, event.len > 0 ? event.name : "");
  }
  return size > 0;
}

void Inotify::dispatch(int watch, uint32_t mask, std::string_view name) {
  if ((mask & IN_IGNORED) != 0) {
    interests_.erase(watch);
    return;
  }
  const auto [first, last] = (mask & IN_Q_OVERFLOW) != 0
                                 ? std::pair(interests_.begin(), interests_.end())
                                 : interests_.equal_range(watch);
  // A copy, since listeners add and remove folders.
  for (const auto& [unused, interest] : std::vector<std::pair<int, Interest>>(first, last)) {
    interest.listener->changed(mask, interest.label, name);
  }
}

}  // namespace sandbar::agent
