#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "base/times.h"
#include "node/launcher/requests.h"

// What a child of the launcher does with CRIU. It is fit for nothing else afterwards.
namespace sandbar::node::criu {

inline constexpr Duration kDumpLimit = 10min;

// Fails if CRIU is too old, or the kernel lacks what it needs. Gives CriuSpec::kernel_facts.
Result<Fd> check(const CriuSpec& criu);

// The container is frozen, and is left so.
Result<> dump(const DumpRequest& request, int container);

// Gives the pid of the container's first process, which is a child of the launcher. The home gets
// the namespaces that CRIU makes in the place of its own.
Result<pid_t> restore(const RunRequest& request, int home, int log, int router);

// What a restore must know beside CRIU's own files, among which it is kept.
struct Surroundings {
  std::string ip;
  std::string log_pipe;             // As /proc shows it.
  std::vector<std::string> mounts;  // Those that CRIU is given. Each one's key is its index.
};
Result<> write_surroundings(int folder, const Surroundings& surroundings);
Result<Surroundings> read_surroundings(int folder);

}  // namespace sandbar::node::criu
