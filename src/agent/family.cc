#include "agent/family.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "agent/process_stat.h"
#include "agent/waits.h"

namespace sandbar::agent {
namespace {

struct Sighting {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  bool zombie = false;
  bool marked = false;
};

bool has_mark(pid_t pid, rlim_t mark) {
  // Unlike prlimit(), this needs no capability for another user's process.
  const auto limits = read_file(fmt::format("/proc/{}/limits", pid));
  return limits && limits->find(fmt::format(" {} ", mark)) != std::string::npos;
}

std::optional<Sighting> sight(pid_t pid, const Family& family) {
  const auto stat = read_process_stat(fmt::format("/proc/{}", pid));
  if (!stat) return std::nullopt;
  return Sighting{.pid = pid,
                  .parent = stat->parent,
                  .group = stat->group,
                  .session = stat->session,
                  .zombie = stat->state == 'Z' || stat->state == 'X',
                  .marked = family.mark && has_mark(pid, *family.mark)};
}

Task<std::vector<Sighting>> sight_all(Executor& executor, Family family) {
  std::vector<Sighting> all;
  if (!proc_is_ours()) co_return all;
  Pacer pacer(executor);
  for (const pid_t pid : numbers_in("/proc")) {
    if (const auto seen = sight(pid, family)) all.push_back(*seen);
    co_await pacer.breathe();
  }
  co_return all;
}

// Kills the members among `others`, and tells how many were alive. Adds their sessions to
// `sessions`: a process can only be in the session of its command or in one made by the family.
size_t kill_members(std::vector<Sighting> others, std::set<pid_t>& sessions) {
  std::set<pid_t> members;
  size_t alive = 0;
  const auto kill_if_member = [&](const Sighting& one) {
    if (!one.marked && !sessions.contains(one.session) && !members.contains(one.parent)) {
      return false;
    }
    members.insert(one.pid);
    if (one.session != 0) sessions.insert(one.session);
    ::kill(one.pid, SIGKILL);  // What looks like a zombie may still have threads.
    alive += one.zombie ? 0 : 1;
    return true;
  };
  while (std::erase_if(others, kill_if_member) > 0) {
  }
  return alive;
}

}  // namespace

std::optional<rlim_t> new_mark(Executor& executor) {
  rlimit own{};
  if (::getrlimit(RLIMIT_LOCKS, &own) != 0 || own.rlim_max < (rlim_t{1} << 40U))
    return std::nullopt;
  const rlim_t half = std::min(own.rlim_max, rlim_t{1} << 62U) / 2;
  rlim_t random = 0;
  std::memcpy(&random, executor.random_bytes(sizeof random).data(), sizeof random);
  return half + random % half;
}

std::set<pid_t> groups_of_children() {
  std::set<pid_t> groups;
  if (!proc_is_ours()) return groups;
  for (const pid_t pid : numbers_in("/proc")) {
    const auto seen = sight(pid, {});
    if (seen && seen->parent == ::getpid() && seen->group > 1) groups.insert(seen->group);
  }
  return groups;
}

Task<Result<>> kill_family(Executor& executor, Family family) {
  const Time deadline = executor.now() + kKillTime;
  const bool led = family.leader != 0;
  std::set<pid_t> sessions;
  if (led) sessions.insert(family.leader);
  // Stopped, not killed: the dead lose their children, and with that one of the signs.
  if (led) ::kill(-family.leader, SIGSTOP);
  for (Duration pause = 200us;; pause = std::min<Duration>(pause * 2, 50ms)) {
    std::vector<Sighting> all = co_await sight_all(executor, family);
    if (led) ::kill(-family.leader, SIGKILL);
    const size_t alive = kill_members(std::move(all), sessions);
    if (alive == 0) co_return {};
    if (executor.now() > deadline) {
      co_return fail(Code::kInternal, "{} processes of command {} still live {} s after SIGKILL",
                     alive, family.leader, kKillTime / 1s);
    }
    co_await sleep_for(executor, pause);
  }
}

}  // namespace sandbar::agent
