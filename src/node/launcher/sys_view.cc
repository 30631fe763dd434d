#include "node/launcher/sys_view.h"

#include <unistd.h>

#include "node/kernel/mounts.h"
#include "node/kernel/network.h"

namespace sandbar::node {
namespace {

constexpr const char* kLinksFolder = "devices/virtual/net";

Result<> describe_links(const Path& sys) {
  for (const LinkFacts& link : pod_links()) {
    const Path folder = sys / kLinksFolder / link.name;
    TRY(make_dirs(folder, 0755));
    for (const auto& [file, text] : link.facts) TRY(write_file(folder / file, text + "\n", 0444));
    const Path target = Path("../..") / kLinksFolder / link.name;
    if (::symlink(target.c_str(), (sys / "class/net" / link.name).c_str()) != 0) {
      return os_fail("list link {}", link.name);
    }
  }
  return {};
}

// Not every kernel has each part.
Result<> show_of_host(const Path& sys, const char* part) {
  const auto copy = copy_mount(Path("/sys") / part, MOUNT_ATTR_RDONLY);
  if (copy.failed_with(Code::kNotFound)) return {};
  TRY(copy);
  TRY(make_dirs(sys / part, 0755));
  return attach_mount(copy->get(), sys / part);
}

}  // namespace

Result<Fd> make_sys_view(const Path& scratch, const std::vector<Cgroup>& cgroups) {
  TRY_ASSIGN(Fd space, enter_private_mounts());
  TRY(mount_new("tmpfs", scratch, MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755,size=1m"));
  for (const char* folder : {"block", "class/net", "fs/cgroup"})
    TRY(make_dirs(scratch / folder, 0755));
  for (const Cgroup& cgroup : cgroups)
    TRY(make_dirs(scratch / "fs/cgroup" / cgroup.shown_as, 0755));
  TRY(describe_links(scratch));
  for (const char* part : {"devices/system", "kernel/mm", "module"})
    TRY(show_of_host(scratch, part));
  TRY_ASSIGN(const Fd root, open_file(scratch, O_PATH));
  TRY(enter_root(root.get()));
  return space;
}

Result<> mount_sys_view(int view, const Path& target, bool own_network) {
  TRY_ASSIGN(const Fd own, open_file("/proc/self/ns/mnt", O_RDONLY));
  TRY(enter_mounts(view));
  const Result<Fd> copy = copy_mount("/", MOUNT_ATTR_RDONLY);
  TRY(enter_mounts(own.get()));
  TRY(copy);
  TRY(make_dirs(target, 0755));
  TRY(attach_mount(copy->get(), target));
  if (own_network) return {};
  for (const char* part : {"class/net", kLinksFolder}) TRY(show_of_host(target, part));
  return {};
}

}  // namespace sandbar::node
