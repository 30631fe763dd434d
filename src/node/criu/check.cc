// A real dump, since CRIU's own check passes on kernels whose sockets it cannot save.
#include <netinet/in.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "node/criu/network.h"
#include "node/criu/service.h"
#include "node/criu/workers.h"
#include "node/kernel/process.h"
#include "node/launcher/container.h"
#include "node/launcher/wire.h"

namespace sandbar::node::criu {
namespace {

constexpr uint64_t kOldestMajor = 4;
constexpr unsigned kVersionField = 10;

// CRIU's trials of the kernel use sockets and firewall tables.
Result<> enter_empty_network() {
  if (::unshare(CLONE_NEWNET) != 0) return os_fail("create a network namespace");
  return set_link_up("lo", true);
}

// It listens in a network of its own, as an agent does, and ends with the caller.
Result<pid_t> start_subject() {
  TRY_ASSIGN(auto ready, wire::socket_pair());
  TRY_ASSIGN(const pid_t pid, fork_into(0, -1));
  if (pid == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::setsid();
    const auto listener = enter_empty_network() ? make_agent_listener() : Fd();
    // All that this program has open is of another mount namespace than CRIU's.
    ::close_range(STDIN_FILENO, STDERR_FILENO, 0);
    std::vector<std::string> command{"/bin/sleep", "60"};
    std::array<char*, 1> no_variables{};
    ::execve(command[0].c_str(), c_strings(command).data(), no_variables.data());
    ::_exit(kCannotExecute);
  }
  ready.second = {};
  char nothing = 0;
  (void)::recv(ready.first.get(), &nothing, 1, 0);
  return pid;
}

}  // namespace

Result<Fd> check(const CriuSpec& criu) {
  TRY(enter_scratch(criu));
  TRY(enter_empty_network());
  TRY_ASSIGN(Fields answer, run(criu, {.verb = Verb::kVersion}));
  TRY_ASSIGN(Fields version, read_fields(answer.texts[kVersionField]));
  const std::string which =
      fmt::format("{} is CRIU {}.{}", criu.program, version.numbers[1], version.numbers[2]);
  if (version.numbers[1] < kOldestMajor) return fail(Code::kUnsupported, "{}", which);

  TRY_ASSIGN(const Fd scratch, open_file(kScratch, O_RDONLY | O_DIRECTORY));
  TRY_ASSIGN(const pid_t subject, start_subject());
  Message options = common_options(scratch.get());
  options.number(option::kPid, subject).number(option::kLeaveRunning, 1);
  const auto dumped = run(criu, {.verb = Verb::kDump, .options = std::move(options), .limit = 30s});
  ::kill(subject, SIGKILL);
  ::waitpid(subject, nullptr, 0);
  if (!dumped) return dumped.error().within(which + ", and fails on this kernel");
  const auto facts = read_file(kKernelFacts);
  return sealed_file("kernel-facts", facts ? *facts : "");
}

}  // namespace sandbar::node::criu
