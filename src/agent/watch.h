#pragma once

#include <string>

#include "agent/accounts.h"
#include "agent/inotify.h"
#include "agent/outbox.h"

namespace sandbar::agent {

struct WatchRequest {
  std::string root;
  bool recursive = false;
  bool include_entry = false;
  bool allow_network_mounts = false;
  // Makes what goes in the outbox of an event's JSON text.
  std::string (*wrap)(std::string_view event) = nullptr;
};

// Reports changes below a folder. Where it would miss some, it closes the outbox with the reason.
class Watch final : private Inotify::Listener {
 public:
  Watch(Executor& executor, Inotify& inotify, WatchRequest request, Accounts accounts,
        Outbox& outbox);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() override;

  // Once every folder is watched, pushes `greeting`; events follow it.
  Task<Result<>> arm(std::string greeting);

 private:
  void changed(uint32_t mask, const std::string& folder, std::string_view name) override;
  void report(std::string_view type, const std::string& name, bool exists);
  Task<Result<>> add_tree(std::string folder, bool report_contents);
  Task<> add_new_tree(std::string folder, bool report_contents);
  void give_up(const Error& error);

  Executor& executor_;
  Inotify& inotify_;
  WatchRequest request_;
  Accounts accounts_;
  Outbox& outbox_;
  bool armed_ = false;
  TaskGroup tasks_;
};

}  // namespace sandbar::agent
