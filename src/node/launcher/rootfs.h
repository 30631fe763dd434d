#pragma once

#include "base/file.h"
#include "node/launcher/requests.h"

namespace sandbar::node {

// What an unprivileged container does not see of /proc.
inline constexpr std::string_view kHiddenProcFiles =
    "cmdline diskstats kcore key-users keys latency_stats partitions sched_debug sysrq-trigger "
    "timer_list";
inline constexpr std::string_view kHiddenProcFolders = "acpi asound bus fs irq scsi";

// Moves the calling process, still the host's root, into the container's own root and into all its
// namespaces but one. Gives that one: the pod's user namespace, if it has any.
Result<Fd> enter_container(const RunRequest& request, int home);

// The same root, attached below the top of the mount namespace that the caller is left in.
Result<Fd> assemble_container(const RunRequest& request, int home);

// The same root for an OCI runtime, which mounts /proc itself.
struct StagedRoot {
  Fd root;   // Mounts that are attached nowhere.
  Fd users;  // None if the pod has no user namespace.
};

// The calling process ends up in the pod's network, IPC and UTS namespaces, and the host's others.
Result<StagedRoot> stage_container(const RunRequest& request, int home);

}  // namespace sandbar::node
