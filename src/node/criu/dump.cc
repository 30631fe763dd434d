#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "node/criu/images.h"
#include "node/criu/service.h"
#include "node/criu/workers.h"
#include "node/kernel/process.h"
#include "node/kernel/tree.h"

namespace sandbar::node::criu {
namespace {

constexpr const char* kSurroundingsFile = "surroundings";
// Of a file that is deleted and still open.
constexpr uint64_t kMostGhostBytes = uint64_t{1} << 30U;

// mountinfo writes white space and backslashes in octal.
std::string unescape(std::string_view path) {
  std::string plain;
  for (size_t i = 0; i < path.size(); ++i) {
    const bool escaped = path[i] == '\\' && i + 3 < path.size();
    const auto digit = [&](size_t at) { return path[i + at] - '0'; };
    plain += escaped ? static_cast<char>((digit(1) * 64) + (digit(2) * 8) + digit(3)) : path[i];
    if (escaped) i += 3;
  }
  return plain;
}

bool is_system_mount(std::string_view point) {
  return point == "/dev" || point == "/dev/pts" || point == "/dev/shm" || point == "/sys" ||
         point.starts_with("/sys/") || point.starts_with("/proc/");
}

Result<std::set<uint64_t>> volume_mount_ids(const DumpRequest& request) {
  TRY_ASSIGN(const Fd root, open_file(fmt::format("/proc/{}/root", request.pid), O_PATH));
  std::set<uint64_t> ids;
  for (const std::string& path : request.volumes) {
    const auto volume = find_mount_below(root.get(), path);
    struct statx facts{};
    if (!volume || ::statx(volume->get(), "", AT_EMPTY_PATH, STATX_MNT_ID, &facts) != 0) {
      return fail(Code::kUnsupported, "the volume at {} has been moved", quote(path));
    }
    ids.insert(facts.stx_mnt_id);
  }
  return ids;
}

// CRIU makes only /proc itself. Volumes that were mounted while the container ran are left out,
// since whoever mounted them does so again.
Result<std::vector<std::string>> name_mounts(const DumpRequest& request, Message& options) {
  TRY_ASSIGN(const auto volumes, volume_mount_ids(request));
  TRY_ASSIGN(const std::string table, read_file(fmt::format("/proc/{}/mountinfo", request.pid)));
  std::vector<std::string> given;
  for (const std::string_view line : split(table, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string point = unescape(fields[4]);
    if (point == "/" || fields[fields.size() - 3] == "proc") continue;
    if (!is_system_mount(point) &&
        !volumes.contains(parse_number<uint64_t>(fields[0]).value_or(0))) {
      options.text(option::kSkipMount, point);
    } else if (std::ranges::count(given, point) == 0) {
      options.text(option::kExternal, fmt::format("mnt[{}]:m{}", point, given.size()));
      given.push_back(point);
    }
  }
  return given;
}

bool runs_from_memory(std::string_view pid) {
  const auto program = read_link(AT_FDCWD, fmt::format("/proc/{}/exe", pid));
  return program && program->starts_with("/memfd:");
}

// CRIU would save such a process, and fail only to restore it.
Result<> check_programs(const DumpRequest& request) {
  TRY_ASSIGN(const std::string members, read_file(Path(request.freezer) / "cgroup.procs"));
  for (const std::string_view pid : split(members, '\n')) {
    if (pid == std::to_string(request.pid) || !runs_from_memory(pid)) continue;
    return fail(Code::kUnsupported, "CRIU cannot restore a program that was run from a memfd");
  }
  return {};
}

Result<uid_t> owner_of_users(pid_t pid) {
  TRY_ASSIGN(const Fd users, open_file(fmt::format("/proc/{}/ns/user", pid), O_RDONLY));
  uid_t owner = 0;
  if (::ioctl(users.get(), NS_GET_OWNER_UID, &owner) != 0) return os_fail("read the pod's owner");
  return owner;
}

// An overlay cannot open a file by its handle, so what inotify watches is searched for.
void name_places_to_search(pid_t pid, Message& options) {
  std::vector<std::string> names{"home", "tmp", "root"};  // The likely ones first.
  for (std::string& name : list_folder(fmt::format("/proc/{}/root", pid))) {
    if (name != "proc" && name != "sys") names.push_back(std::move(name));
  }
  names.emplace_back(".");
  for (const std::string& name : names) options.text(option::kInodeScanPath, "/" + name);
}

// A restore reads them as the new pod's root. The folders above keep all others out.
Result<> open_to_readers(int folder) {
  TRY_ASSIGN(const auto names, read_folder(folder));
  const auto opened = [&](const std::string& name) {
    return ::fchownat(folder, name.c_str(), 0, 0, 0) == 0 &&
           ::fchmodat(folder, name.c_str(), 0444, 0) == 0;
  };
  if (std::ranges::all_of(names, opened) && ::fchmod(folder, 0755) == 0) return {};
  return os_fail("set the modes of CRIU's files");
}

}  // namespace

Result<> dump(const DumpRequest& request, int container) {
  TRY(check_programs(request));
  TRY_ASSIGN(const uid_t owner, owner_of_users(request.pid));
  TRY_ASSIGN(const Fd images, open_file(request.folder, kFolderFlags));
  Message options = common_options(images.get());
  options.number(option::kPid, request.pid)
      .number(option::kLeaveRunning, 1)
      .text(option::kFreezeCgroup, request.freezer)
      .number(option::kSkipInFlight, 1)
      .number(option::kGhostLimit, kMostGhostBytes);
  name_places_to_search(request.pid, options);
  TRY_ASSIGN(auto mounts, name_mounts(request, options));
  TRY(write_surroundings(
      images.get(),
      {request.criu.ip, fmt::format("pipe:[{}]", request.log_inode), std::move(mounts)}));
  TRY(enter_scratch(request.criu));
  // What CRIU shares with the container it does not save, so a restored one has its own hostname.
  if (::setns(container, CLONE_NEWUTS) != 0) return os_fail("enter the container");
  TRY(run(
      request.criu,
      {.verb = Verb::kDump, .options = std::move(options), .limit = kDumpLimit, .user = owner}));
  const Path folder = fmt::format("/proc/self/fd/{}", images.get());
  if (runs_from_memory(std::to_string(request.pid))) TRY(use_stand_in_program(folder));
  TRY(lock_network_if_needed(folder));
  return open_to_readers(images.get());
}

// Paths may hold any byte but NUL, which therefore parts the fields.
Result<> write_surroundings(int folder, const Surroundings& surroundings) {
  std::vector fields{surroundings.ip, surroundings.log_pipe};
  fields.insert(fields.end(), surroundings.mounts.begin(), surroundings.mounts.end());
  TRY(put_file(folder, kSurroundingsFile, join(fields, {"\0", 1}), 0444));
  return {};
}

Result<Surroundings> read_surroundings(int folder) {
  TRY_ASSIGN(const Fd file, open_file(kSurroundingsFile, O_RDONLY, 0, folder));
  TRY_ASSIGN(const std::string text, read_all(file.get(), size_t{1} << 20U));
  const auto fields = split(text, '\0');
  if (fields.size() < 2) return fail(Code::kInvalid, "the checkpoint's memory is incomplete");
  return Surroundings{
      std::string(fields[0]), std::string(fields[1]), {fields.begin() + 2, fields.end()}};
}

}  // namespace sandbar::node::criu
