#include "node/kernel/cgroup_layout.h"

#include <algorithm>
#include <optional>

#include "base/text.h"

namespace sandbar::node {
namespace {

bool lists(std::string_view list, std::string_view word) {
  return std::ranges::count(split(list, ','), word) != 0;
}

// mountinfo writes a space or a backslash in octal, and systemd's names hold many of the latter.
Path path_in_mountinfo(std::string_view field) {
  std::string path;
  while (!field.empty()) {
    const bool escaped = field.size() >= 4 && field[0] == '\\';
    const auto digit = [&](size_t at) { return field[at] - '0'; };
    path += escaped ? static_cast<char>((digit(1) * 64) + (digit(2) * 8) + digit(3)) : field[0];
    field.remove_prefix(escaped ? 4 : 1);
  }
  return path;
}

// Of the v1 hierarchy with this controller, or of the unified one for none.
std::optional<Path> own_folder(std::string_view mountinfo, std::string_view cgroup,
                               std::string_view controller) {
  Path own;
  for (const std::string_view line : split(cgroup, '\n')) {
    const auto [controllers, path] = cut(cut(line, ':').second, ':');
    const bool wanted = controller.empty() ? controllers.empty() : lists(controllers, controller);
    if (wanted && !path.empty()) own = path;
  }
  if (own.empty()) return std::nullopt;

  for (const std::string_view line : split(mountinfo, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool wanted = controller.empty() ? type == "cgroup2"
                                           : type == "cgroup" && lists(fields.back(), controller);
    // In a container, the mount may show only a part of the hierarchy.
    const Path below = own.lexically_relative(path_in_mountinfo(fields[3]));
    if (!wanted || below.empty() || *below.begin() == "..") continue;
    const Path top = path_in_mountinfo(fields[4]);
    return below == "." ? top : top / below;
  }
  return std::nullopt;
}

std::vector<CgroupWrite> limit_writes(std::string_view controller, bool unified,
                                      const Limits& limits) {
  if (controller == "freezer") return {};
  if (controller == "pids") return {{"pids.max", std::to_string(limits.processes)}};
  if (controller == "memory") {
    // The swap files are missing where the kernel does not count swap.
    const std::string bytes = std::to_string(limits.memory_bytes);
    if (unified) return {{"memory.max", bytes}, {"memory.swap.max", "0", ENOENT}};
    return {{"memory.limit_in_bytes", bytes},
            {"memory.memsw.limit_in_bytes", bytes, ENOENT},
            {"memory.swappiness", "0"}};
  }
  const int64_t quota = std::max<int64_t>(1000, limits.cpu_millis * 100);  // Of each 100,000 µs.
  if (unified) {
    const int64_t weight = std::clamp<int64_t>(limits.cpu_request_millis / 10, 1, 10000);
    return {{"cpu.max", fmt::format("{} 100000", quota)}, {"cpu.weight", std::to_string(weight)}};
  }
  const int64_t shares = std::clamp<int64_t>(limits.cpu_request_millis * 1024 / 1000, 2, 262144);
  // v1 refuses a quota above that of a parent, which then is the tighter limit.
  return {{"cpu.cfs_quota_us", std::to_string(quota), EINVAL, "-1"},
          {"cpu.shares", std::to_string(shares)}};
}

}  // namespace

Result<std::vector<Hierarchy>> own_cgroups(std::string_view mountinfo, std::string_view cgroup) {
  std::vector<Hierarchy> found;
  if (auto unified = own_folder(mountinfo, cgroup, "")) found.push_back({*unified, true});
  for (const char* controller : {"cpu", "memory", "pids"}) {
    const auto folder = own_folder(mountinfo, cgroup, controller);
    auto home = folder ? std::ranges::find(found, *folder, &Hierarchy::folder)
                       : std::ranges::find(found, true, &Hierarchy::unified);
    if (home == found.end()) {
      if (!folder) {
        return fail(Code::kUnsupported, "the {} cgroup controller is not mounted", controller);
      }
      home = found.insert(home, {*folder});
    }
    home->controllers.emplace_back(controller);
  }
  // Every cgroup of v2 can be frozen.
  const auto freezer = own_folder(mountinfo, cgroup, "freezer");
  if (freezer && !found.front().unified) {
    auto home = std::ranges::find(found, *freezer, &Hierarchy::folder);
    if (home == found.end()) home = found.insert(home, {*freezer});
    home->controllers.emplace_back("freezer");
  }
  return found;
}

std::vector<std::string> missing_controllers(const std::vector<Hierarchy>& hierarchies) {
  std::vector<std::string> missing{"cpu", "memory", "pids"};
  for (const Hierarchy& one : hierarchies) {
    for (const std::string& controller : one.controllers) std::erase(missing, controller);
  }
  return missing;
}

bool can_freeze(const std::vector<Hierarchy>& hierarchies) {
  return std::ranges::any_of(hierarchies, [](const Hierarchy& one) {
    return one.unified || std::ranges::count(one.controllers, "freezer") != 0;
  });
}

std::vector<Cgroup> plan_cgroups(const std::vector<Hierarchy>& parents, std::string_view name,
                                 const Limits& limits) {
  std::vector<Cgroup> cgroups;
  for (const Hierarchy& parent : parents) {
    Cgroup& cgroup = cgroups.emplace_back(Cgroup{parent.folder / name});
    if (!parent.unified) cgroup.shown_as = join(parent.controllers, ",");
    if (parent.unified && parents.size() > 1) cgroup.shown_as = "unified";
    for (const std::string& controller : parent.controllers) {
      std::ranges::move(limit_writes(controller, parent.unified, limits),
                        std::back_inserter(cgroup.writes));
    }
  }
  return cgroups;
}

int64_t oom_kills_in(std::string_view events) {
  for (const std::string_view line : split(events, '\n')) {
    const auto [name, count] = cut(line, ' ');
    if (name == "oom_kill") return parse_number<int64_t>(count).value_or(0);
  }
  return 0;
}

}  // namespace sandbar::node
