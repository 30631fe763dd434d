#pragma once

#include <string>

#include "controllers/context.h"

// The pods of pools and batches: how they are made, and what is read from them.
namespace sandbar::opensandbox {

// On a pod: why it cannot be given its checkpoint's files.
inline constexpr std::string_view kRestoreFailureAnnotation = "sandbar.dev/restore-failure";

// `needs_executor` gives a template that has no executor the agent, in its first container.
Object make_member_pod(const Context& context, const Object& owner, std::string name,
                       JsonView source, bool needs_executor);

PodAddress address_of(const Object& pod, const Vault& vault);

struct Trouble {
  std::string reason;
  std::string message;

  bool operator==(const Trouble&) const = default;
};

// All that the controllers act on. A change to a pod that leaves it the same needs no look.
struct PodFacts {
  explicit PodFacts(const Object& pod);

  std::string ip;
  bool placed = false;  // It has a node or an address.
  bool ready = false;
  bool finished = false;
  bool lost = false;  // Being deleted, or thrown off its node.
  bool takes_tasks = false;
  int64_t executor_restarts = 0;
  Trouble trouble;  // Why it fails, if it does.

  bool operator==(const PodFacts&) const = default;
};

}  // namespace sandbar::opensandbox
