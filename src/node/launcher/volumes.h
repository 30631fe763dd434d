#pragma once

#include "base/file.h"
#include "node/launcher/requests.h"

// The steps of mounting a volume, which are taken in three mount namespaces.
namespace sandbar::node {

// In the pod's home: makes an emptyDir, if this is its first use.
Result<> make_shared_volume(const RunRequest& request, const MountSpec& mount);

// In the host's: gives new emptyDirs, and /dev/shm, what a checkpoint has of them.
Result<> seed_volumes(const RunRequest& request, int home_top);

// In the host's: a copy of the mount of a claim or a hostPath; none for other kinds. Its owners are
// mapped into `users`, so what the host stores is the same under any id range.
Result<Fd> copy_host_volume(const MountSpec& mount, const Fd& users);

// In the container's: the mount to attach. `stage` is a free path outside the container's root.
// A volume of files is left writable, for the caller to seal.
Result<Fd> open_volume(const RunRequest& request, const MountSpec& mount, Fd host_copy,
                       const Path& stage);

// Attaches `mount` at `target` below `root`, on a folder or a file that is made if need be.
Result<> attach_below(int root, const Path& target, int mount);

}  // namespace sandbar::node
