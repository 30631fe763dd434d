#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "cli/base_template.h"
#include "cli/console.h"
#include "cli/doctor.h"
#include "cli/own_files.h"
#include "node/checkpoints/capture.h"
#include "node/images/image_store.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/process.h"
#include "node/kernel/rootless.h"
#include "node/kernel/tree.h"
#include "node/node.h"
#include "node/rights.h"
#include "node/shortfalls.h"
#include "node/spec/resources.h"
#include "store/embedded/embedded_store.h"
#include "store/pod_states.h"

namespace sandbar::cli {
namespace {

Finding check_kernel() {
  utsname system{};
  ::uname(&system);
  const auto [major, rest] = cut(system.release, '.');
  const std::pair version{parse_number<int>(major).value_or(0),
                          parse_number<int>(cut(rest, '.').first).value_or(0)};
  std::string found = fmt::format("Linux {} on {}", system.release, system.machine);
  if (version >= std::pair{5, 19}) return Finding::ok("kernel", std::move(found));
  return Finding::failure("kernel", std::move(found), "boot Linux 5.19 or later");
}

Finding check_device(std::string check, const char* path, std::string_view module) {
  const auto opened = open_file(path, O_RDWR);
  if (opened) return Finding::ok(std::move(check), path);
  return Finding::failure(
      std::move(check), opened.error().message,
      opened.failed_with(Code::kForbidden) && node::is_rootless()
          ? fmt::format("run `sudo chmod 666 {}`, which is the usual mode", path)
          : fmt::format("run `sudo modprobe {}`; in a container, pass the device in", module));
}

Finding check_programs(const std::string& package, const std::vector<std::string>& programs) {
  for (const std::string& program : programs) {
    if (const auto found = node::find_tool(program); !found) {
      return Finding::failure(package, found.error().message,
                              fmt::format("run `sudo apt-get install {}`", package));
    }
  }
  return Finding::ok(package, join(programs, ", "));
}

// The node's errors end in their remedy.
Finding failure_of(std::string check, const Error& error, std::string other_remedy) {
  const size_t at = error.message.rfind(node::kBeforeRemedy);
  if (at == std::string::npos) {
    return Finding::failure(std::move(check), error.message, std::move(other_remedy));
  }
  return Finding::failure(std::move(check), error.message.substr(0, at),
                          error.message.substr(at + node::kBeforeRemedy.size()));
}

void check_rights(Findings& findings) {
  if (!node::is_rootless()) {
    findings.push_back(Finding::ok("user", "root"));
    findings.push_back(check_device("loop devices", "/dev/loop-control", "loop"));
    findings.push_back(check_programs("e2fsprogs", {"mke2fs", "e2fsck"}));
    return;
  }
  const auto ids = node::own_sub_ids();
  findings.push_back(
      ids ? Finding::ok("user", fmt::format("not root, with subordinate ids from {}", ids->users))
          : failure_of("user", ids.error(), "make /etc/subuid and /etc/subgid readable"));
  findings.push_back(check_programs("uidmap", {"newuidmap", "newgidmap"}));
}

void check_cgroups(Findings& findings) {
  const auto cgroups = node::usable_cgroups();
  if (!cgroups) {
    findings.push_back(Finding::failure("cgroups", cgroups.error().message, node::cgroup_remedy()));
    return;
  }
  if (node::missing_controllers(*cgroups).empty()) {
    const bool v2 = cgroups->size() == 1 && cgroups->front().unified;
    findings.push_back(
        Finding::ok("cgroups", fmt::format("cpu, memory and pids, on {}", v2 ? "v2" : "v1")));
  }
  for (node::Shortfall& one : node::shortfalls(*cgroups)) {
    findings.push_back(
        Finding::warning(std::move(one.topic), std::move(one.what), std::move(one.remedy)));
  }
}

// `nearest` is the folder, or the closest one above it that exists.
Finding check_data_dir(const Path& data_dir, const Path& nearest) {
  const auto refuse = [](std::string found) {
    return Finding::failure("data folder", std::move(found),
                            "give --data-dir a folder of yours with room, on ext4, XFS or Btrfs");
  };
  if (::access(nearest.c_str(), R_OK | W_OK | X_OK) != 0) {
    return refuse(os_fail("write to {}", nearest.native()).message);
  }
  if (nearest == data_dir) {
    const auto empty = DataDir::is_empty(data_dir);
    if (!empty) return refuse(empty.error().message);
    if (const auto opened = DataDir::open(data_dir); !*empty && !opened) {
      return refuse(opened.error().message);
    }
    if (const auto own = node::check_maker_of(data_dir); own.failed_with(Code::kConflict)) {
      return refuse(own.error().message);
    }
  }
  struct statfs disk{};
  if (::statfs(nearest.c_str(), &disk) != 0) return refuse(os_fail("measure its disk").message);
  const auto room = node::check_room(nearest, node::kLeastDiskBytes, node::Options().disk_reserve);
  if (!room) return refuse(room.error().message);
  const std::string found = fmt::format("{}, with {} GiB free", data_dir.native(),
                                        (disk.f_bavail * disk.f_frsize) >> 30U);
  const auto type = static_cast<uint32_t>(disk.f_type);
  if (type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC) {
    return Finding::ok("data folder", found);
  }
  return Finding::warning("data folder", found + ", is not on ext4, XFS or Btrfs",
                          "give --data-dir a folder on one of those");
}

Finding check_agent() {
  const Path agent = program_folder() / "sandbar-agent";
  if (::access(agent.c_str(), R_OK) == 0) return Finding::ok("agent", agent);
  return Finding::failure("agent", os_fail("read {}", agent.native()).message,
                          "install Sandbar again: the agent belongs beside `sandbar`");
}

Finding check_base_image(const Path& data_dir) {
  const std::string check = "base image";
  const Path archive = shared_file(kBaseArchive);
  if (::access(archive.c_str(), R_OK) == 0) return Finding::ok(check, archive);
  if (node::ImageStore(data_dir / "images").find(kBaseImage)) {
    return Finding::ok(check, "in the data folder");
  }
  if (::access(shared_file(kBaseRecipe).c_str(), X_OK) != 0) {
    return Finding::failure(check, archive.native() + " is missing", "run `make build`");
  }
  if (node::find_tool("mmdebstrap")) return Finding::ok(check, "the first start will build it");
  return Finding::failure(check, "the first start must build it, and mmdebstrap is not installed",
                          "run `sudo apt-get install mmdebstrap debian-archive-keyring`");
}

void check_runtimes(Findings& findings) {
  const node::oci::Programs programs = node::oci::find_programs(program_folder());
  const auto check = [&](std::string_view name, const Path& program, std::string remedy) {
    const auto usable = node::oci::Runtimes::of(programs, name);
    findings.push_back(
        usable ? Finding::ok(std::string(name), program)
               : Finding::warning(std::string(name), usable.error().message, std::move(remedy)));
  };
  check(node::oci::kRunc, programs.runc, "only if pods name it: run `sudo apt-get install runc`");
  check(node::oci::kGvisor, programs.runsc,
        "for hostile tenants: put the runsc of a current gVisor release on PATH");
}

Finding check_criu(const PodStates& states, const Path& criu) {
  const Result<> able = states.can_keep(Object(), StateLevel::kMemory);
  if (able) return Finding::ok("criu", criu);
  const Path setup = shared_file("tools/setup-criu");
  return Finding::warning("criu", able.error().message,
                          ::access(setup.c_str(), X_OK) == 0
                              ? fmt::format("run `sudo {} /usr/local`", setup.native())
                              : "run `make build`, or put CRIU 4.2 on PATH");
}

// A node starts a container of its own before it takes any pod.
Result<> start_trial_node(const Path& folder, Findings& findings) {
  TRY(node::take_rights_for(folder));
  net::Loop loop;
  TRY_ASSIGN(const auto store, open_embedded_store(loop, folder / "store.db"));
  Caches caches(loop, *store);
  const node::Options options{.data_dir = folder,
                              .agent = program_folder() / "sandbar-agent",
                              .criu = node::oci::find_program(program_folder(), "criu")};
  TRY_ASSIGN(const auto node, node::Node::start(loop, caches, options));
  findings.push_back(Finding::ok("trial", "a container started, with its network and its filter"));
  if (!node::is_rootless()) findings.push_back(check_criu(*node->states(), options.criu));
  return {};
}

Result<> run_trial(const Path& parent, Findings& findings) {
  std::string folder = parent / ".sandbar-doctor-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) return os_fail("create {}", folder);
  const Result<> started = start_trial_node(folder, findings);
  Result<> removed = node::reset(folder);
  if (removed) removed = node::remove_tree(folder);
  return started ? removed : started;
}

}  // namespace

Findings examine_machine(const Path& data_dir) {
  std::error_code ignored;
  const Path folder = std::filesystem::absolute(data_dir, ignored);
  Path nearest = folder;
  while (!std::filesystem::exists(nearest, ignored) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  Findings findings{check_kernel()};
  check_rights(findings);
  findings.push_back(check_device("tunnel", "/dev/net/tun", "tun"));
  check_cgroups(findings);
  findings.push_back(check_data_dir(folder, nearest));
  findings.push_back(check_agent());
  // The trial would only meet the same failure.
  const bool may_start =
      std::ranges::count(findings, Finding::Status::kFail, &Finding::status) == 0;
  findings.push_back(check_base_image(folder));
  if (!node::is_rootless()) check_runtimes(findings);
  if (!may_start) return findings;
  if (const Result<> tried = run_trial(nearest, findings); !tried) {
    findings.push_back(failure_of("trial", tried.error(),
                                  "give the kernel what that names; a container around Sandbar "
                                  "must be privileged. node.md lists all that is needed"));
  }
  return findings;
}

}  // namespace sandbar::cli
