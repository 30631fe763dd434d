#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "base/json.h"
#include "node/launcher/requests.h"
#include "node/spec/users.h"

// Pure: from a request to the config.json of the OCI runtime specification.
namespace sandbar::node::oci {

// What is where in a bundle. Each shim has its own at this one path, in a mount namespace of its
// own, which keeps sockets' paths short and a clone's config like its source's.
namespace bundle {
inline constexpr const char* kTop = "/run/sandbar-pods";
inline constexpr const char* kRoot = "/run/sandbar-pods/root";
inline constexpr const char* kUsers = "/run/sandbar-pods/users";
inline constexpr const char* kAgent = "/run/sandbar-pods/agent";
inline constexpr const char* kState = "/run/sandbar-pods/state";
inline constexpr const char* kLog = "/run/sandbar-pods/log";
inline constexpr const char* kPid = "/run/sandbar-pods/pid";
inline constexpr const char* kContainer = "container";
}  // namespace bundle

// Where a container sees the agent. Nothing in /dev is ever saved with its files.
inline constexpr const char* kAgentInside = "/dev/.sandbar-agent";

// A part of the root that gVisor must know as a mount of its own.
struct Submount {
  Path source;  // In the bundle.
  std::string target;
  bool read_only = false;
};

std::vector<Submount> submounts_of(const RunRequest& request);

// The `process` of a config, or of an exec. `account` is that of process.user.
JsonObject process_config(const ProcessSpec& process, const Account& account);

// `account` is root's for the agent's container.
JsonObject container_config(const RunRequest& request, const Account& account);

// The errors in a runtime's JSON log, as one line.
std::string errors_in(std::string_view log);

}  // namespace sandbar::node::oci
