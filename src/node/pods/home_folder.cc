#include "node/pods/home_folder.h"

#include <future>
#include <span>

#include "base/json.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/disk.h"
#include "node/kernel/process.h"
#include "node/kernel/rootless.h"
#include "node/kernel/tree.h"
#include "node/launcher/home.h"
#include "node/launcher/run_record.h"
#include "node/pods/id_ranges.h"

namespace sandbar::node {
namespace {

constexpr const char* kOwnerFile = "pod.json";
constexpr size_t kHomesPerThread = 1000;

void read_owner(Home& home) {
  const auto text = read_file(home.folder / kOwnerFile);
  const auto owner = parse_json(text ? *text : "");
  if (!owner) return;
  home.pod_uid = JsonView(*owner)["uid"].text();
  home.number = static_cast<unsigned>(JsonView(*owner)["number"].integer());
  keep_pod_number(home.folder, home.number);
}

// A search reads the names of every pod's.
Result<std::vector<std::string>> cgroups_of(const NodeDir& dir, const Home& home) {
  if (!home.cgroup_count) {
    const std::string prefix = home.name() + "-";
    return find_cgroups(dir.cgroup_ledger(),
                        [&](std::string_view name) { return name.starts_with(prefix); });
  }
  TRY_ASSIGN(const std::vector<Path> parents, parent_cgroups(dir.cgroup_ledger()));
  std::vector<std::string> cgroups;
  for (const Path& parent : parents) {
    for (size_t i = 0; i < *home.cgroup_count; ++i) cgroups.push_back(parent / home.cgroup_name(i));
  }
  return cgroups;
}

}  // namespace

std::string Home::cgroup_name(size_t container) const {
  return fmt::format("{}-{}", name(), container);
}

Result<> write_owner(const Home& home, uint32_t id_base) {
  // The disk's files have owners from idBase up.
  const JsonObject owner{{"uid", home.pod_uid}, {"number", home.number}, {"idBase", id_base}};
  return write_file(home.folder / kOwnerFile, to_json(owner));
}

FoundHomes find_homes(const NodeDir& dir) {
  FoundHomes found;
  for (const std::string& name : list_folder(dir.pods())) {
    found.homes.push_back({dir.pods() / name, kPodNumbers});
  }
  // Each home takes a few reads, which may have to wait for the disk.
  const auto look_into = [](std::span<Home> homes) {
    Fd router;
    for (Home& home : homes) {
      read_owner(home);
      for (const RunRecord& record : run_records_in(home.folder)) {
        if (!home.mounts) home.mounts = borrow_from_launcher(record, record.home_fd);
        if (!router) router = borrow_from_launcher(record, record.router_fd);
      }
    }
    return router;
  };
  std::vector<std::future<Fd>> searches;
  for (std::span<Home> left = found.homes; !left.empty();) {
    const size_t count = std::min(left.size(), kHomesPerThread);
    // Where no thread can be had, get() does the work.
    searches.push_back(
        std::async(std::launch::async | std::launch::deferred, look_into, left.first(count)));
    left = left.subspan(count);
  }
  for (std::future<Fd>& search : searches) {
    if (Fd router = search.get(); !found.router) found.router = std::move(router);
  }
  return found;
}

Result<> end_containers(const Path& folder) {
  if (!is_rootless()) return {};
  for (const RunRecord& record : run_records_in(folder)) {
    TRY_ASSIGN(const Fd first, find_process(record));
    if (!first) continue;
    send_signal(first.get(), SIGKILL);
    if (!wait_until(60s, [&] { return has_exited(first.get()); })) {
      return fail(Code::kTimeout, "process {} does not end", record.pid);
    }
  }
  return {};
}

Result<> vacate_home(const NodeDir& dir, Home& home) {
  // First, since the rest may be waiting for a descriptor. A container has mounts of its own.
  home.mounts = {};
  TRY_ASSIGN(const auto cgroups, cgroups_of(dir, home));
  TRY(remove_cgroups(cgroups));
  TRY(end_containers(home.folder));
  if (is_rootless()) return remove_tree(home.folder / kDiskFolder);
  TRY(wait_disk_free(home.folder / kDiskImage));
  return remove_tree(home.folder / kDiskImage);
}

Result<> remove_home(const NodeDir& dir, Home& home) {
  TRY(vacate_home(dir, home));
  TRY(remove_tree(home.folder));
  // The number of a spare that an earlier server left is not written down.
  if (home.number == kPodNumbers) free_unused_pod_numbers(dir.pods());
  free_pod_number(home.folder, home.number);
  return {};
}

void remove_unused(const NodeDir& dir) {
  remove_parent_cgroups(dir.cgroup_ledger());
  free_unused_pod_numbers(dir.pods());
}

}  // namespace sandbar::node
