#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/times.h"

// What a task executor and its callers must agree on. The routes and bodies are OpenSandbox's;
// docs/tasks.md has them, with what ours adds.
namespace sandbar::task_protocol {

inline constexpr uint16_t kPort = 5758;
inline constexpr std::string_view kDataFolder = "/var/lib/sandbox/tasks";

// Every answer of our executor has this header, and none of upstream's. Its value is opaque, safe
// in a URL, and changes with any task and at each restart. `GET /getTasks?after=<revision>` is
// answered once the revision is another, or after `wait=<seconds>`, which is at most kLongestWait.
// Upstream's executor ignores the query and answers at once.
inline constexpr std::string_view kRevisionHeader = "X-Sandbar-Revision";
inline constexpr Duration kLongestWait = 60s;

// An executor that starts with the hex SHA-256 of a key in kKeyDigestVariable answers 401 to a
// caller without the key, unless it is on loopback (which neither the agent nor an executor with a
// CRI socket trusts). A PodHost may dial a pod's loopback, so what relays strangers' requests must
// send kRelayedHeader, which makes them count as off loopback.
inline constexpr std::string_view kKeyHeader = "X-Sandbar-Task-Key";
inline constexpr std::string_view kKeyDigestVariable = "SANDBAR_TASK_KEY_DIGEST";
inline constexpr std::string_view kRelayedHeader = "X-Sandbar-Relayed";

// If "true", the agent is an executor too, and runs tasks in its own container.
inline constexpr std::string_view kAgentVariable = "SANDBAR_TASKS";

// The name of the container that the variable is set in. A task's `container` is that of the one
// that it ran in.
inline constexpr std::string_view kContainerVariable = "SANDBAR_CONTAINER_NAME";

// A task is known by its name. Its caller may add an `owner`, such as a batch's uid: to /setTasks
// a task of the same name and another owner is another task, which replaces the first. One that
// is being stopped has a `deletionTimestamp`, and is listed until nothing of it is left. One task
// runs at a time; /setTasks leaves the next `waiting` until its turn. One that cannot start is
// `terminated` with the reason StartError.
inline constexpr size_t kMostNameBytes = 253;
inline constexpr size_t kMostBodyBytes = size_t{1} << 20U;
inline constexpr size_t kMostTasks = 64;

}  // namespace sandbar::task_protocol
