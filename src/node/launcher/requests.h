#pragma once

#include <csignal>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "node/kernel/cgroup_layout.h"

// What a server asks of its launcher. They are always the same program, so this has no versions.
namespace sandbar::node {

// A pod's ids are this many, from its id_base. An id_base of 0 means no user namespace,
// but for a node without root, whose pods all have one with the ids from 0.
inline constexpr uint32_t kIdsPerPod = 65536;
inline constexpr int64_t kMostShmBytes = int64_t{512} << 20U;
// Where the agent finds its listening socket.
inline constexpr int kAgentListenFd = 3;

// Makes a pod's home: a mount namespace with no process in it, that holds the pod's disk and the
// namespaces that its containers share. All of it lasts as long as the reply's descriptor.
struct HomeRequest {
  std::string folder;
  uint32_t id_base = 0;
  std::string ip;  // Empty for the host's network.
  uint64_t disk_bytes = 0;
  std::string blank_disk;       // See make_disk().
  std::vector<Cgroup> cgroups;  // Those of its first container, made ahead.
  bool urgent = false;
  bool linked = true;  // Else its network has no link to the router yet.
  auto fields() {
    return std::tie(folder, id_base, ip, disk_bytes, blank_disk, cgroups, urgent, linked);
  }
};

struct FileSpec {
  std::string path;
  std::string bytes;
  uint32_t mode = 0644;
  auto fields() { return std::tie(path, bytes, mode); }
};

struct MountSpec {
  enum class Kind : std::uint8_t { kDisk, kMemory, kFiles, kClaim, kHost };
  Kind kind = Kind::kDisk;
  std::string source;  // The volume's name; for kClaim and kHost, a path of the host.
  std::string target;
  std::string sub_path;
  bool read_only = false;
  int64_t memory_bytes = 0;
  std::string host_type;  // As hostPath.type.
  std::vector<FileSpec> files;
  std::string seed;  // A folder of the host that a new emptyDir starts as a copy of.
  auto fields() {
    return std::tie(kind, source, target, sub_path, read_only, memory_bytes, host_type, files,
                    seed);
  }
};

struct ProcessSpec {
  std::vector<std::string> command;
  std::vector<std::string> env;  // NAME=value
  std::string workdir;
  std::string user;  // USER[:GROUP], by name or number. Empty for root.
  std::vector<uint32_t> groups;
  uint64_t capabilities = 0;
  bool privileged = false;
  bool no_new_privileges = false;
  bool refuse_root = false;
  auto fields() {
    return std::tie(command, env, workdir, user, groups, capabilities, privileged,
                    no_new_privileges, refuse_root);
  }
};

// The OCI runtime that runs a container. Its name is empty for the launcher's own way.
struct RuntimeSpec {
  std::string name;
  std::string program;
  std::vector<std::string> flags;
  std::string agent;  // The agent's program, as a file.
  auto fields() { return std::tie(name, program, flags, agent); }
};

struct CriuSpec {
  std::string program;
  std::string kernel_facts;  // What it found when it was tried.
  std::string ip;            // The pod's.
  auto fields() { return std::tie(program, kernel_facts, ip); }
};

// Writes the processes of the frozen container whose pidfd comes with the request into `folder`.
struct DumpRequest {
  CriuSpec criu;
  int32_t pid = 0;
  uint64_t log_inode = 0;
  std::string freezer;
  std::string folder;
  std::vector<std::string> volumes;  // Where the container's spec mounts them.
  auto fields() { return std::tie(criu, pid, log_inode, freezer, folder, volumes); }
};

// Starts a container in the home that comes with the request, and writes its RunRecord. With no
// command and no agent it is only a trial, which ends once all is set up.
struct RunRequest {
  std::string folder;
  std::string name;
  int32_t restarts = 0;
  std::string image;  // As the pod names it.
  std::string image_id;
  std::vector<std::string> layers;  // Lowest first.
  uint32_t id_base = 0;
  std::string hostname;
  std::vector<FileSpec> files;  // Written into the root.
  std::vector<MountSpec> mounts;
  int64_t volume_group = -1;
  bool regroup_always = true;  // Even a claim whose top folder has that group already.
  int64_t shm_bytes = kMostShmBytes;
  std::vector<Cgroup> cgroups;
  ProcessSpec process;
  int32_t stop_signal = SIGTERM;
  bool agent = false;
  bool read_only_root = false;
  bool host_pid = false;
  bool host_ipc = false;
  bool pause = false;            // It runs nothing, and only holds its pid namespace.
  std::string pid_namespace_of;  // Another container of the pod. Empty for a new one.
  RuntimeSpec runtime;
  bool keep_root = false;     // What its last run wrote stays.
  bool top_is_saved = false;  // The highest layer has the owner and mode of "/".
  std::string memory_image;   // A MemoryTool's folder, whose processes go on in place of `process`.
  std::string shm_seed;       // As MountSpec::seed, for /dev/shm.
  CriuSpec criu;
  auto fields() {
    return std::tie(folder, name, restarts, image, image_id, layers, id_base, hostname, files,
                    mounts, volume_group, regroup_always, shm_bytes, cgroups, process, stop_signal,
                    agent, read_only_root, host_pid, host_ipc, pause, pid_namespace_of, runtime,
                    keep_root, top_is_saved, memory_image, shm_seed, criu);
  }
};

// Runs a command in the container whose pidfd comes with the request, until the asker hangs up.
struct ExecRequest {
  bool own_users = true;
  std::vector<std::string> cgroups;
  ProcessSpec process;
  auto fields() { return std::tie(own_users, cgroups, process); }
};

// How a command ended. For a RunRequest, a status other than 0 says that it could not be executed.
struct Outcome {
  int32_t status = 0;
  std::string output;
  auto fields() { return std::tie(status, output); }
};

inline constexpr int32_t kCannotExecute = 128;

}  // namespace sandbar::node
