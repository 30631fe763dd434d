#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

// An ordinary user's node works inside one user namespace, in which it has every capability. Ids 0
// to 65,535 there are the user's subordinate ids: layers are stored with them, and every pod gets
// them. The user is the id after those, and so is in no pod.
namespace sandbar::node {

// Whether this program was started by an ordinary user.
bool is_rootless();

// Where the user's subordinate ids begin on the host.
struct SubIds {
  uint32_t users = 0;
  uint32_t groups = 0;
};

// The first range that is large enough for a pod, in the text of /etc/subuid or /etc/subgid.
std::optional<uint32_t> find_sub_range(std::string_view table, std::string_view name, uint32_t uid);
// A failure of the next two that can be mended ends in this, and how.
inline constexpr std::string_view kBeforeRemedy = "; to mend that, ";
Result<SubIds> own_sub_ids();
// Moves this process, which must have one thread, into that namespace and into mounts of its own.
// `users` is the namespace of an earlier server, or -1 for a new one.
Result<> enter_own_users(const SubIds& ids, int users);

// The user namespace just below ours that holds the process. None if it is in ours.
Result<Fd> outermost_users_of(pid_t pid);

// Gives up every capability, for this program and those that it runs.
bool drop_capabilities();

}  // namespace sandbar::node
