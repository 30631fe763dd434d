#pragma once

#include "net/http_server.h"
#include "simulation/stage.h"

namespace sandbar::simulation {

inline constexpr std::string_view kAdminKey = "key";

// The real controllers and managers, each with its own caches and its own line to the store. One
// that crashes starts again.
class Processes {
 public:
  // Each of the stage's leaders runs all three dialects, and believes that it is the only one.
  explicit Processes(Stage& stage);
  ~Processes();

  void keep_one_leader();
  // Asks any manager. The status is 0 if that was down, or crashed. `body` is YAML.
  Task<net::Response> call(net::RequestHead head, std::string body);

 private:
  struct Process;
  struct Seat {
    std::unique_ptr<Process> process;
    Subscription restart;
  };
  static constexpr int kManagers = 2;

  void start(size_t seat);

  Stage& stage_;
  std::vector<Seat> seats_;  // The managers come first.
};

}  // namespace sandbar::simulation
