#include "manager/census.h"

#include <array>

#include "objects/kruise.h"

namespace sandbar::manager {
namespace {

// In the order of kruise::State.
constexpr std::array<std::string_view, 5> kSandboxStateNames{"starting", "warm", "running",
                                                             "paused", "ended"};

}  // namespace

std::string_view state_name_of(const Object& sandbox) {
  return kSandboxStateNames.at(static_cast<size_t>(kruise::state_of(sandbox, Time::min())));
}

Census::Census(const Context& context) {
  for (const std::string_view state : kSandboxStateNames) {
    const StringMap labels{{"state", std::string(state)}};
    sandboxes_.try_emplace(std::string(state), "sandbar_sandboxes", "Sandboxes", labels);
  }
  following_sandboxes_ = context.caches.of(kinds::sandbox())
                             .listen([this](const ObjectPtr& before, const ObjectPtr& after) {
                               count_sandbox(before, -1);
                               count_sandbox(after, 1);
                             });
  following_pools_ = context.caches.of(kinds::sandbox_set())
                         .listen([this](const ObjectPtr& before, const ObjectPtr& after) {
                           count_pool(before, -1);
                           count_pool(after, 1);
                         });
}

void Census::count_sandbox(const ObjectPtr& sandbox, double sign) {
  if (sandbox) sandboxes_.find(state_name_of(*sandbox))->second.add(sign);
}

void Census::count_pool(const ObjectPtr& set, double sign) {
  const int64_t wanted = set ? set->spec()["replicas"].integer() : 0;
  if (wanted == 0) return;
  wanted_.add(sign * static_cast<double>(wanted));
  if (set->status()["availableReplicas"].integer() == 0) empty_.add(sign);
}

}  // namespace sandbar::manager
