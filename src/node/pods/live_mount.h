#pragma once

#include "base/file.h"
#include "node/launcher/run_record.h"
#include "objects/volume_mounts.h"

// Mounts a folder into a running container: one of the embedded node, or of a cluster's.
namespace sandbar::node {

struct LiveMount {
  RunRecord container;
  bool own_users = false;  // Its pod has a user namespace.
  VolumeMount mount;
  Path marker;  // A file in which the mount is noted, in a folder that exists.

  Path folder;             // The volume.
  Path folder_namespace;   // The mount namespace that has it, if not ours.
  mode_t create_with = 0;  // If not 0, a missing folder is made.
  bool must_be_mounted = false;
};

// Sets the request's folder to that of a hostPath or local PersistentVolume.
void use_local_folder(LiveMount& request, JsonView volume_spec);

// Whether this run of the container has been given the mount.
bool is_mounted(const LiveMount& request);

// Blocks. However often and by whomever it is called, one run gets the mount once, and keeps it
// until it ends. The container cannot lift `read_only`, and no link or race leads the mount out of
// the folder, or its mount point out of the container.
Result<> mount_live(const LiveMount& request);

}  // namespace sandbar::node
