#pragma once

#include <array>

#include "base/file.h"
#include "node/launcher/requests.h"

namespace sandbar::node {

// What is where in a home.
namespace home {
inline constexpr const char* kDisk = "/disk";
inline constexpr const char* kDiskVolumes = "/disk/pod/volumes";
inline constexpr const char* kMemoryVolumes = "/memory";
inline constexpr const char* kShm = "/shm";
inline constexpr const char* kSys = "/sys";
inline constexpr const char* kEmptyFile = "/empty-file";
inline constexpr const char* kEmptyFolder = "/empty-folder";
inline constexpr const char* kUsers = "/user";
inline constexpr const char* kNetwork = "/net";
inline constexpr const char* kIpc = "/ipc";
// Without root, no device can be made, and a /proc only where a whole one is in sight.
inline constexpr const char* kHostDevices = "/host-dev";
inline constexpr const char* kHostProc = "/host-proc";
// Holds a container's `upper` and `work`.
inline Path root_folder(const std::string& container) { return "/disk/pod/root-" + container; }
}  // namespace home

struct Device {
  const char* name;
  unsigned major;
  unsigned minor;
};
// All that a container's /dev has, beside terminals.
inline constexpr std::array<Device, 6> kDevices{{{"null", 1, 3},
                                                 {"zero", 1, 5},
                                                 {"full", 1, 7},
                                                 {"random", 1, 8},
                                                 {"urandom", 1, 9},
                                                 {"tty", 5, 0}}};

// The name of a pod's disk in its folder.
inline constexpr const char* kDiskImage = "disk.img";
// Without root there are no loop devices, and it is a plain folder.
inline constexpr const char* kDiskFolder = "disk";

// Leaves the calling process inside the home. A disk that is in the folder already is kept.
Result<Fd> build_home(const HomeRequest& request, int router, int sys_view);

// Gives a home in which nothing runs the user, network and IPC namespaces of the process `pid`.
// Leaves the calling process inside the home, and in that network.
Result<> refit_home(int home, pid_t pid);

}  // namespace sandbar::node
