#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/times.h"
#include "node/criu/protobuf.h"
#include "node/launcher/requests.h"

// Runs `criu swrk`, which takes one request. For a child of the launcher: all of it blocks, and the
// caller is left in a mount namespace of its own.
namespace sandbar::node::criu {

// As criu_req_type and criu_opts of CRIU's rpc.proto number them.
enum class Verb : std::uint8_t { kDump = 1, kRestore = 2, kNotify = 6, kVersion = 10 };
namespace option {
inline constexpr unsigned kImagesFd = 1;
inline constexpr unsigned kPid = 2;
inline constexpr unsigned kLeaveRunning = 3;
inline constexpr unsigned kTcpEstablished = 5;
inline constexpr unsigned kFileLocks = 8;
inline constexpr unsigned kLogLevel = 9;
inline constexpr unsigned kLogFile = 10;
inline constexpr unsigned kNotify = 12;
inline constexpr unsigned kRoot = 13;
inline constexpr unsigned kWorkFd = 17;
inline constexpr unsigned kAsSibling = 26;
inline constexpr unsigned kInheritFd = 27;
inline constexpr unsigned kSkipMount = 31;
inline constexpr unsigned kCgroupMode = 34;
inline constexpr unsigned kGhostLimit = 35;
inline constexpr unsigned kInodeScanPath = 36;
inline constexpr unsigned kExternal = 37;
inline constexpr unsigned kEmptyNamespaces = 38;
inline constexpr unsigned kFreezeCgroup = 44;
inline constexpr unsigned kSkipInFlight = 46;
inline constexpr unsigned kNetworkLock = 64;
inline constexpr unsigned kUnprivileged = 67;
}  // namespace option

// In memory, and seen only by the caller and CRIU.
inline constexpr const char* kScratch = "/run";
// Where CRIU keeps what it has found out about the kernel, which saves it most of a run's time.
inline constexpr const char* kKernelFacts = "/run/criu.kdat";

Result<> enter_scratch(const CriuSpec& criu);

// What all requests share. CRIU leaves cgroups and the network's links to us.
Message common_options(int images);

struct Call {
  Verb verb = Verb::kVersion;
  Message options;
  Duration limit = 10s;
  int passed_fd = -1;  // CRIU gets it under the same number.
  // Told of each stage by name. `pid` is that of the first process, at some stages.
  std::function<Result<>(std::string_view stage, pid_t pid)> notify;
  // CRIU keeps root's capabilities. As the owner of a user namespace it also has, in there, any
  // that the host's root lacks: without CAP_SYS_RESOURCE it could not read processes' limits.
  uid_t user = 0;
};

// Gives the answer once CRIU has ended. CRIU is the caller's sibling, and so is what it restores.
Result<Fields> run(const CriuSpec& criu, Call call);

// What a failure's log says went wrong.
std::string complaints_in(std::string_view log);

}  // namespace sandbar::node::criu
