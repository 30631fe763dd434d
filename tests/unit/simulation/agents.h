#pragma once

#include "simulation/stage.h"

namespace sandbar::simulation {

// What goes on inside the pods. An agent takes any init, and a hook's command is "backup" or
// "restore".
class Agents {
 public:
  struct Inside {
    std::string token;
    bool backed_up = false;
    bool restored = false;
  };

  explicit Agents(Stage& stage);

  Inside& of(std::string_view pod_uid) { return pods_[std::string(pod_uid)]; }

 private:
  Task<std::string> answer(std::string pod_uid, std::string request);
  Task<std::string> run_hook(std::string pod_uid, bool is_backup);

  Stage& stage_;
  std::map<std::string, Inside> pods_;
};

}  // namespace sandbar::simulation
