#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/async.h"
#include "net/loop.h"

namespace sandbar::agent {

// One inotify instance for all watches. A machine has few, so it exists only while it is needed.
class Inotify {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // `folder` is the label given to add(). `name` is empty for the folder itself.
    virtual void changed(uint32_t mask, const std::string& folder, std::string_view name) = 0;
  };

  explicit Inotify(net::Loop& loop) : loop_(loop), lost_interest_(loop) {}

  // Follows a link only for the empty label, which is a watch's root.
  Result<> add(Listener& listener, const std::string& path, const std::string& label);
  // Drops the folder with that label and those below it; all of them for the empty label.
  void remove(Listener& listener, std::string_view label);
  // Passes on what the kernel has queued.
  void drain();

 private:
  struct Interest {
    Listener* listener = nullptr;
    std::string label;
    bool operator==(const Interest&) const = default;
  };

  Result<> open();
  Task<> run();
  bool read_batch();
  void dispatch(int watch, uint32_t mask, std::string_view name);

  net::Loop& loop_;
  std::optional<net::AsyncFd> fd_;
  std::multimap<int, Interest> interests_;  // By watch descriptor.
  Signal lost_interest_;
  TaskGroup tasks_;
};

}  // namespace sandbar::agent
