#pragma once

#include "simulation/stage.h"

namespace sandbar::simulation {

class Agents;
class Processes;
class Tenancies;

// The users of one API: what they do, and what they count on. They judge by the store's history
// and by what happens in pods, and know nothing of how the controllers decide.
class Users {
 public:
  virtual ~Users() = default;
  // One step, chosen by the dice.
  virtual void act() = 0;
  // Well after the last fault and the last step, each must have what they asked for.
  virtual void check_settled() = 0;
  // Removes all that they know of.
  virtual void leave() = 0;
};

std::unique_ptr<Users> e2b_users(Stage& stage, Processes& processes, Tenancies& tenancies);
std::unique_ptr<Users> kruise_users(Stage& stage, Tenancies& tenancies);
std::unique_ptr<Users> upgrade_users(Stage& stage, Agents& agents);
std::unique_ptr<Users> opensandbox_users(Stage& stage);
std::unique_ptr<Users> agentsandbox_users(Stage& stage);

// The rules that more than one API has.
inline constexpr std::string_view kTwoOwners = "a sandbox has two owners";
inline constexpr std::string_view kUnwiped = "a used sandbox is handed on unwiped";
inline constexpr std::string_view kTakenAway = "a sandbox is taken from its owner";
inline constexpr std::string_view kTooMany = "a claim has more than it asked for";
inline constexpr std::string_view kUnserved = "a request is never served";
inline constexpr std::string_view kUnsettledPool = "a pool does not settle";

// The inside of a pod template.
inline std::string pod_running(std::string_view image, int version) {
  return fmt::format("spec: {{containers: [{{name: main, image: '{}:{}'}}]}}", image, version);
}

inline std::string_view image_in(JsonView pod_spec) {
  return pod_spec["containers"].at(0)["image"].text();
}

// Its pods are never lost, so only a rollout makes its members unready.
inline constexpr std::string_view kSteadySet = "steady";

}  // namespace sandbar::simulation
