#include "agent/state/standstill.h"

#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "agent/process_stat.h"
#include "agent/waits.h"

namespace sandbar::agent {

struct Standstill::Seen {
  pid_t pid = 0;
  ProcessStat stat;
  bool resting = false;  // No thread of it can run.
  bool blocked = false;  // None runs, but one waits in the kernel, where no signal reaches it.
};

namespace {

constexpr ino_t kMachinePidNamespace = 0xEFFFFFFC;
// About a second. A round stops one generation of processes.
constexpr int kPatientRounds = 64;
// What the runtime started within this time is taken for a probe, which must get to answer.
constexpr Duration kProbeAge = 2s;

Result<> check_own_processes() {
  struct stat space{};
  if (!proc_is_ours() ||
      (::stat("/proc/self/ns/pid", &space) == 0 && space.st_ino == kMachinePidNamespace)) {
    return fail(Code::kUnsupported, "freezing needs a pid namespace and a /proc of the pod's own");
  }
  return {};
}

std::string thread_states(pid_t pid, const ProcessStat& process) {
  if (process.threads <= 1) return {process.state};
  std::string states;
  for (const pid_t thread : numbers_in(fmt::format("/proc/{}/task", pid))) {
    const auto stat = read_process_stat(fmt::format("/proc/{}/task/{}", pid, thread));
    states += stat ? stat->state : 'R';  // It may have started another as it ended.
  }
  return states;
}

bool let_thread_go(pid_t thread) {
  // It may have stopped on its way to a signal, which it must still get.
  siginfo_t why{};
  const bool signalled = ::ptrace(PTRACE_GETSIGINFO, thread, nullptr, &why) == 0 &&
                         (why.si_code < 0 || why.si_code / 256 != PTRACE_EVENT_STOP);
  const long signal = signalled ? why.si_signo : 0;
  return ::ptrace(PTRACE_DETACH, thread, nullptr, signal) == 0 ||
         ::access(fmt::format("/proc/1/task/{}", thread).c_str(), F_OK) != 0;
}

}  // namespace

Task<Standstill::Scan> Standstill::scan() {
  Scan all;
  Pacer pacer(executor_);
  for (const pid_t pid : numbers_in("/proc")) {
    if (pid == ::getpid()) continue;
    Seen& seen = all[pid];  // One that has gone is not at rest: it may have left a child.
    seen.pid = pid;
    if (const auto stat = read_process_stat(fmt::format("/proc/{}", pid))) {
      const std::string states = thread_states(pid, *stat);
      seen.stat = *stat;
      seen.resting = states.find_first_not_of("TtZX") == std::string::npos;
      seen.blocked = states.find_first_not_of("TtZXD") == std::string::npos;
    }
    co_await pacer.breathe();
  }
  co_return all;
}

// No signal from inside stops the first process of a namespace, but a tracer may.
bool Standstill::trace_first_process() {
  for (const pid_t thread : numbers_in("/proc/1/task")) {
    if (!traced_.contains(thread) && ::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) == 0) {
      traced_.insert(thread);
    }
    ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  }
  return !traced_.empty();
}

void Standstill::stop(const Seen& process) {
  const bool reached = process.pid == 1 ? trace_first_process()
                                        : ::kill(process.pid, SIGSTOP) == 0 || errno == ESRCH;
  if (!reached) {
    beyond_reach_[process.pid] = process.stat.name;
  } else if (signalled_.insert(process.pid).second && process.pid != 1) {
    stopped_.push_back(process.pid);
  }
}

bool Standstill::press(const Scan& all, bool patient) {
  const Duration agent_start = read_process_stat("/proc/self").value_or(ProcessStat()).started;
  const Duration probes_since = std::max(agent_start, time_since_boot() - kProbeAge);
  const auto is_probe = [&](const Seen* process) {
    for (size_t steps = 0; process->stat.parent != 0 && steps < all.size(); ++steps) {
      const auto parent = all.find(process->stat.parent);
      if (parent == all.end()) return false;
      process = &parent->second;
    }
    return process->stat.started > probes_since;
  };
  const auto is_done = [&](const Seen& process) {
    return process.resting || beyond_reach_.contains(process.pid) ||
           (patient ? is_probe(&process) : process.blocked && signalled_.contains(process.pid));
  };
  bool done = true;
  for (const auto& [pid, process] : all) {
    if (!signalled_.contains(pid) && process.resting) {
      if (patient && process.stat.state == 'T') found_stopped_.insert(pid);
      if (!patient && !found_stopped_.contains(pid)) stop(process);  // To be woken with the rest.
    }
    if (is_done(process)) continue;
    done = false;
    // A shell that saw its job stop would take the terminal from it.
    const auto parent = all.find(process.stat.parent);
    if (!patient || parent == all.end() || is_done(parent->second)) stop(process);
  }
  return done;
}

Task<Result<>> Standstill::begin() {
  CO_TRY(check_own_processes());
  const Time deadline = executor_.now() + kFreezeTime;
  Scan settled;
  Duration pause = 100us;
  for (int round = 0;; ++round) {
    const bool patient = round < kPatientRounds;
    // What forks and exits faster than a scan cannot outrun this, which reaches all at once.
    if (!patient) ::kill(-1, SIGSTOP);
    Scan all = co_await scan();
    const bool done = press(all, patient);
    // A process may have forked after the list was made and before it was seen at rest.
    const auto was_settled = [&settled](const auto& one) { return settled.contains(one.first); };
    if (done && std::ranges::all_of(all, was_settled)) co_return Result<>();
    if (executor_.now() > deadline) {
      co_return fail(Code::kTimeout, "the sandbox's processes did not all stop within {} s",
                     kFreezeTime / 1s);
    }
    settled = done ? std::move(all) : Scan();
    if (done) continue;
    co_await sleep_for(executor_, pause);
    pause = std::min<Duration>(pause * 3 / 2, 20ms);
  }
}

Task<> Standstill::end() {
  // Children first, so that no parent finds one stopped.
  for (; !stopped_.empty(); stopped_.pop_back()) ::kill(stopped_.back(), SIGCONT);
  signalled_.clear();
  found_stopped_.clear();
  beyond_reach_.clear();
  // A thread can be let go only once it has stopped.
  for (const Time deadline = executor_.now() + kFreezeTime; executor_.now() < deadline;) {
    std::erase_if(traced_, let_thread_go);
    if (traced_.empty()) break;
    co_await sleep_for(executor_, 10ms);
  }
}

}  // namespace sandbar::agent
