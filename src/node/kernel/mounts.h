#pragma once

#include <sys/mount.h>

#include <cstdint>
#include <string>

#include "base/file.h"

namespace sandbar::node {

// Mounts a new file system on `target`, which is made if it is missing.
Result<> mount_new(const char* type, const Path& target, uint64_t flags,
                   const std::string& options = {}, const char* source = nullptr);

// A copy of the mounts at `path`, attached nowhere, with these MOUNT_ATTR_ flags added. Nothing
// that is later mounted on it shows at the original. An empty path means `dir` itself.
Result<Fd> copy_mount(const Path& path, uint64_t attributes, int dir = AT_FDCWD);

// Without the mounts that are on it.
Result<Fd> copy_one_mount(int mount);

// Makes a copy show each owner as that id of the user namespace. Without root it does so already.
Result<> map_owners(int mount, int users);
Result<> set_read_only(int mount);

// Attaches a copy, or moves an attached mount. An empty path means `dir` itself.
Result<> attach_mount(int mount, const Path& target, int dir = AT_FDCWD);
// That `target` does not exist is success.
Result<> cover_read_only(const Path& target, const Path& source);

Result<> enter_mounts(int space);
// Moves the caller into a copy of its mount namespace that shares nothing with it, and gives that.
Result<Fd> enter_private_mounts();

// Makes that mount the root, and drops every mount that is not below it.
Result<> enter_root(int mount);
// The same, in a copy of a namespace whose root enter_root() gave. It does without pivot_root,
// which visits every thread of the machine.
Result<> replace_root(int mount);

}  // namespace sandbar::node
