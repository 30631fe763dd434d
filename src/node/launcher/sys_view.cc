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

Result<> mount_sys_view(const Path& sys, bool own_network, const std::vector<Cgroup>& cgroups) {
  for (const char* folder : {"block", "class/net", "fs/cgroup"}) TRY(make_dirs(sys / folder, 0755));
  for (const Cgroup& cgroup : cgroups) TRY(make_dirs(sys / "fs/cgroup" / cgroup.shown_as, 0755));
  if (own_network) TRY(describe_links(sys));
  TRY_ASSIGN(const Fd own, copy_mount(sys, MOUNT_ATTR_NOEXEC));
  TRY(attach_mount(own.get(), sys));
  for (const char* part : {"devices/system", "kernel/mm", "module"}) TRY(show_of_host(sys, part));
  if (!own_network) {
    for (const char* part : {"class/net", kLinksFolder}) TRY(show_of_host(sys, part));
  }
  return set_read_only(own.get());
}

}  // namespace sandbar::node
