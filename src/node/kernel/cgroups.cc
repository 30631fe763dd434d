#include "node/kernel/cgroups.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/text.h"
#include "node/kernel/freezer.h"
#include "node/kernel/process.h"
#include "node/kernel/rootless.h"
#include "node/kernel/tree.h"

namespace sandbar::node {
namespace {

// On v2 a cgroup that hands controllers down may hold no process, so its processes move here.
constexpr std::string_view kHostLeaf = "sandbar.host";
constexpr std::string_view kParentPrefix = "sandbar-";

Result<> write_control(const Path& file, std::string_view value) {
  TRY_ASSIGN(const Fd control, open_file(file, O_WRONLY));
  auto written = write_all(control.get(), value);
  if (!written) return written.error().within(fmt::format("{} to {}", value, file.native()));
  return {};
}

std::vector<pid_t> members_of(const Path& cgroup) {
  std::vector<pid_t> members;
  if (const auto text = read_file(cgroup / "cgroup.procs")) {
    for (const std::string_view line : split(*text, '\n')) {
      // One of another pid namespace shows as 0.
      if (const pid_t pid = parse_number<pid_t>(line).value_or(0)) members.push_back(pid);
    }
  }
  return members;
}

void move_members(const Path& from, const Path& to) {
  for (const pid_t pid : members_of(from)) {
    (void)write_control(to / "cgroup.procs", std::to_string(pid));  // It may have ended.
  }
}

Result<> hand_down(const Path& cgroup, const std::vector<std::string>& controllers) {
  const std::string wanted = "+" + join(controllers, " +");
  auto enabled = write_control(cgroup / "cgroup.subtree_control", wanted);
  for (int tries = 0; tries < 10 && !enabled && enabled.error().os_error == EBUSY; ++tries) {
    TRY(make_dirs(cgroup / kHostLeaf, 0755));
    move_members(cgroup, cgroup / kHostLeaf);
    enabled = write_control(cgroup / "cgroup.subtree_control", wanted);
  }
  if (enabled) return {};
  return enabled.error().within(
      "the cpu, memory and pids controllers are needed, which `systemd-run --scope -p "
      "Delegate=yes sandbar serve` provides");
}

// Undoes hand_down(), unless another cgroup may depend on it.
void take_back(const Path& cgroup) {
  struct stat facts{};
  const bool one_child = ::stat(cgroup.c_str(), &facts) == 0 && facts.st_nlink == 3;
  if (!one_child || ::access((cgroup / kHostLeaf).c_str(), F_OK) != 0) return;
  if (!write_control(cgroup / "cgroup.subtree_control", "-cpu -memory -pids")) return;
  move_members(cgroup / kHostLeaf, cgroup);
  ::rmdir((cgroup / kHostLeaf).c_str());
}

bool is_unified(const std::string& cgroup) {
  struct statfs facts{};
  return ::statfs(cgroup.c_str(), &facts) == 0 && facts.f_type == CGROUP2_SUPER_MAGIC;
}

// With those that a privileged container has made below it, the deepest first.
std::vector<Path> subtree_of(const Path& cgroup) {
  std::vector<Path> found{cgroup};
  for (size_t i = 0; i < found.size(); ++i) {
    const Path parent = found[i];
    struct stat facts{};
    if (::stat(parent.c_str(), &facts) != 0 || facts.st_nlink <= 2) continue;
    for (const std::string& name : list_folder(parent)) {
      std::error_code ignored;
      if (is_directory(parent / name, ignored)) found.push_back(parent / name);
    }
  }
  std::ranges::reverse(found);
  return found;
}

// A pid that is still listed after it was opened is that of the process that was opened.
void kill_members(const Path& cgroup) {
  constexpr size_t kOpenAtOnce = 256;
  for (std::vector<pid_t> left = members_of(cgroup); !left.empty();) {
    std::map<pid_t, Fd> opened;
    for (; !left.empty() && opened.size() < kOpenAtOnce; left.pop_back()) {
      if (auto process = open_process(left.back())) opened[left.back()] = std::move(*process);
    }
    for (const pid_t pid : members_of(cgroup)) {
      if (opened.contains(pid)) send_signal(opened[pid].get(), SIGKILL);
    }
  }
}

void kill_subtree(const Path& cgroup) {
  const std::vector<Path> subtree = subtree_of(cgroup);
  for (const Path& one : subtree) kill_members(one);
  if (is_unified(cgroup)) return;
  // On v1 a frozen process does not even die.
  for (const Path& one : subtree) (void)set_frozen({one}, false);
}

Result<> note_parents(const Path& ledger, const std::vector<Hierarchy>& parents) {
  TRY_ASSIGN(const std::vector<Path> known, parent_cgroups(ledger));
  std::set<std::string> folders;
  for (const Hierarchy& parent : parents) folders.insert(parent.folder);
  // Nothing is written that need not be, so that a server can start again on a full disk.
  const auto is_known = [&](const Path& folder) { return std::ranges::count(known, folder) != 0; };
  if (std::ranges::all_of(folders, is_known)) return {};
  for (const Path& folder : known) {
    if (::access(folder.c_str(), F_OK) == 0) folders.insert(folder);
  }
  std::string lines;
  for (const std::string& folder : folders) lines += folder + "\n";
  return replace_file(ledger, lines);
}

Result<> write_limits(const Cgroup& cgroup) {
  const auto apply = [&](const CgroupWrite& write) {
    const Path file = Path(cgroup.folder) / write.file;
    Result<> written = write_control(file, write.value);
    if (written || written.error().os_error != write.harmless_error) return written;
    return write.instead.empty() ? Result<>() : write_control(file, write.instead);
  };
  // v1 keeps the limit of memory at or below that of memory and swap, so to raise both takes the
  // other order.
  std::vector<CgroupWrite> later;
  for (const CgroupWrite& write : cgroup.writes) {
    auto written = apply(write);
    if (!written && written.error().os_error != EINVAL) return written;
    if (!written) later.push_back(write);
  }
  for (const CgroupWrite& write : later) TRY(apply(write));
  return {};
}

int64_t read_count(const Path& file) {
  const auto text = read_file(file);
  return text ? parse_number<int64_t>(cut(*text, '\n').first).value_or(0) : 0;
}

// Succeeds for a cgroup that does not count memory.
Result<> fit_memory(const Path& cgroup, int64_t limit) {
  const bool unified = is_unified(cgroup);
  const Path usage = cgroup / (unified ? "memory.current" : "memory.usage_in_bytes");
  const int64_t excess = read_count(usage) - limit;
  if (excess <= 0) return {};
  // v1 reclaims, or else refuses. v2 would kill.
  if (!unified && write_control(cgroup / "memory.limit_in_bytes", std::to_string(limit))) return {};
  if (unified) (void)write_control(cgroup / "memory.reclaim", std::to_string(excess));
  if (read_count(usage) <= limit) return {};
  return fail(Code::kConflict, "it uses more memory than the new limit of {} MiB", limit >> 20U);
}

}  // namespace

Result<std::vector<Path>> parent_cgroups(const Path& ledger) {
  std::vector<Path> parents;
  const auto text = read_file(ledger);
  if (text.failed_with(Code::kNotFound)) return parents;
  TRY(text);
  for (const Path line : split(*text, '\n')) {
    if (line.filename().native().starts_with(kParentPrefix)) parents.push_back(line);
  }
  return parents;
}

Result<std::vector<Hierarchy>> usable_cgroups() {
  TRY_ASSIGN(const std::string mountinfo, read_file("/proc/self/mountinfo"));
  TRY_ASSIGN(const std::string cgroup, read_file("/proc/self/cgroup"));
  auto found = own_cgroups(mountinfo, cgroup);
  if (!found) return is_rootless() ? std::vector<Hierarchy>() : std::move(found);
  for (Hierarchy& own : *found) {
    if (own.folder.filename() == kHostLeaf) own.folder = own.folder.parent_path();
    if (!is_rootless() || !own.unified) continue;
    const auto given = read_file(own.folder / "cgroup.controllers");
    const auto names = split(given ? trim(*given) : "", ' ');
    std::erase_if(own.controllers,
                  [&](const std::string& name) { return std::ranges::count(names, name) == 0; });
  }
  std::erase_if(*found, [](const Hierarchy& own) {
    return is_rootless() && ::access(own.folder.c_str(), W_OK) != 0;
  });
  return found;
}

Result<std::vector<Hierarchy>> make_parent_cgroups(const Path& ledger) {
  TRY_ASSIGN(auto parents, usable_cgroups());
  const std::string name =
      std::string(kParentPrefix) + to_hex(sha256(ledger.native())).substr(0, 12);
  for (Hierarchy& parent : parents) parent.folder /= name;
  TRY(note_parents(ledger, parents));
  for (const Hierarchy& parent : parents) {
    TRY(make_dirs(parent.folder, 0755));
    if (!parent.unified || parent.controllers.empty()) continue;
    TRY(hand_down(parent.folder.parent_path(), parent.controllers));
    TRY(hand_down(parent.folder, parent.controllers));
  }
  return parents;
}

void remove_parent_cgroups(const Path& ledger) {
  const auto parents = parent_cgroups(ledger);
  if (!parents) return;
  for (const Path& parent : *parents) {
    if (::rmdir(parent.c_str()) == 0) take_back(parent.parent_path());
  }
}

Result<> make_cgroup(const Cgroup& cgroup) {
  if (::mkdir(cgroup.folder.c_str(), 0755) != 0 && errno != EEXIST) {
    return os_fail("create cgroup {}", cgroup.folder);
  }
  return write_limits(cgroup);
}

Result<> resize_cgroups(const std::vector<Cgroup>& cgroups, int64_t memory_bytes) {
  for (const Cgroup& cgroup : cgroups) TRY(fit_memory(cgroup.folder, memory_bytes));
  for (const Cgroup& cgroup : cgroups) TRY(write_limits(cgroup));
  return {};
}

Fd open_unified(const std::vector<std::string>& cgroups) {
  const auto unified = std::ranges::find_if(cgroups, is_unified);
  return unified == cgroups.end() ? Fd() : Fd(::open(unified->c_str(), O_PATH | O_CLOEXEC));
}

Result<> join_v1(const std::vector<std::string>& cgroups) {
  for (const std::string& cgroup : cgroups) {
    // Unlike cgroup.procs, this takes no machine-wide lock, which can cost 10 ms.
    if (!is_unified(cgroup)) TRY(write_control(cgroup + "/tasks", "0"));
  }
  return {};
}

uint64_t unsaved_memory(const std::vector<std::string>& cgroups) {
  uint64_t bytes = 0;
  for (const std::string& cgroup : cgroups) {
    const auto text = read_file(cgroup + "/memory.stat");
    for (const std::string_view line : split(text ? *text : std::string_view(), '\n')) {
      const auto [name, count] = cut(line, ' ');
      if (name == "anon" || name == "rss" || name == "shmem") {
        bytes += parse_number<uint64_t>(count).value_or(0);
      }
    }
  }
  return bytes;
}

int64_t count_oom_kills(const std::vector<std::string>& cgroups) {
  int64_t kills = 0;
  for (const std::string& cgroup : cgroups) {
    const auto events =
        read_file(cgroup + (is_unified(cgroup) ? "/memory.events" : "/memory.oom_control"));
    if (events) kills += oom_kills_in(*events);
  }
  return kills;
}

// Not by cgroup.kill, since the cgroups serve the next run: after that, many kernels kill each
// process that clone3() makes in them.
void kill_all(const std::vector<std::string>& cgroups) {
  if (const Path freezer = freezer_of(cgroups); !freezer.empty()) kill_subtree(freezer);
}

Result<> remove_cgroups(const std::vector<std::string>& cgroups) {
  std::vector<std::string> left = cgroups;
  const auto remove = [](const std::string& cgroup) {
    if (::rmdir(cgroup.c_str()) == 0 || errno == ENOENT) return true;
    if (!write_control(Path(cgroup) / "cgroup.kill", "1")) kill_subtree(cgroup);
    for (const Path& one : subtree_of(cgroup)) ::rmdir(one.c_str());
    return false;
  };
  const auto all_gone = [&] {
    std::erase_if(left, remove);
    return left.empty();
  };
  if (wait_until(60s, all_gone)) return {};
  return fail(Code::kTimeout, "the processes of cgroup {} do not end", left.front());
}

Result<std::vector<std::string>> find_cgroups(const Path& ledger,
                                              const std::function<bool(std::string_view)>& wanted) {
  std::vector<std::string> found;
  TRY_ASSIGN(const std::vector<Path> parents, parent_cgroups(ledger));
  for (const Path& parent : parents) {
    TRY_ASSIGN(const auto names, read_folder(parent));
    for (const std::string& name : names) {
      std::error_code ignored;
      if (wanted(name) && is_directory(parent / name, ignored)) found.push_back(parent / name);
    }
  }
  return found;
}

}  // namespace sandbar::node
