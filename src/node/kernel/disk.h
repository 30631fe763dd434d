#pragma once

#include <cstdint>
#include <vector>

#include "base/file.h"

// A pod's disk is an ext4 file system in a sparse file, whose size is the pod's limit. All of these
// block.
namespace sandbar::node {

// The image appears whole, or not at all. Where `blank` is given it is a copy of that image, which
// is much quicker than formatting; `blank` is formatted if it is missing.
Result<> make_disk(const Path& image, uint64_t bytes, const Path& blank);

// Mends what a crash of the machine left half written.
Result<> repair_disk(const Path& image);

// Mounts it through a loop device, which the kernel frees with the last mount.
Result<> mount_disk(const Path& image, const Path& target);

// Makes those of these images that are mounted refuse new data with ENOSPC, and write out what they
// have taken; or lets them take data again. The kernel keeps this for as long as the mount.
Result<> hold_disks(const std::vector<Path>& images, bool held);

// Waits until no loop device has the image.
Result<> wait_disk_free(const Path& image);

}  // namespace sandbar::node
