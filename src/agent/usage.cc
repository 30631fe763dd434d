#include "agent/usage.h"

#include <sched.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <optional>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "base/text.h"

namespace sandbar::agent {
namespace {

constexpr size_t kMostKernelFileBytes = 64 * kKibibyte;
constexpr size_t kMostMeasuredProcesses = 4096;

// Empty if it cannot be read.
std::string kernel_file(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) return "";
  Result<std::string> text = read_all(file.get(), kMostKernelFileBytes);
  return text ? std::move(*text) : "";
}

std::optional<int64_t> number_in(const std::string& path) {
  return parse_number<int64_t>(trim(kernel_file(path)));
}

// From lines of a name, spaces and a number.
std::optional<int64_t> figure_in(std::string_view text, std::string_view name) {
  for (const std::string_view line : split(text, '\n')) {
    const auto [first, rest] = cut(line, ' ');
    if (first == name) return parse_number<int64_t>(cut(trim(rest), ' ').first);
  }
  return std::nullopt;
}

// A process that has ended counts with the parent that reaped it.
Duration cpu_time_of(const std::string& root, const std::vector<int>& pids) {
  constexpr size_t kUserTime = 11;  // Then system time, and both of its children's.
  int64_t ticks = 0;
  for (const int pid : std::span(pids).first(std::min(pids.size(), kMostMeasuredProcesses))) {
    const std::string line = kernel_file(fmt::format("{}/proc/{}/stat", root, pid));
    const auto fields = split(trim(std::string_view(line).substr(line.rfind(')') + 1)), ' ');
    for (size_t at = kUserTime; at < std::min(kUserTime + 4, fields.size()); ++at) {
      ticks += parse_number<uint32_t>(fields[at]).value_or(0);
    }
  }
  return Duration(1s) / ::sysconf(_SC_CLK_TCK) * ticks;
}

void measure_memory(Usage& usage, const std::string& root) {
  const std::string machine = kernel_file(root + "/proc/meminfo");
  const auto of_machine = [&machine](std::string_view name) {
    return figure_in(machine, name).value_or(0) * 1024;
  };
  usage.memory_total = of_machine("MemTotal:");
  const std::string group = root + "/sys/fs/cgroup/";
  std::optional<int64_t> charged = number_in(group + "memory.current");
  std::optional<int64_t> limit;
  // Shared memory is in the cache, but cannot be given back.
  if (charged) {
    const std::string figures = kernel_file(group + "memory.stat");
    usage.memory_cached =
        figure_in(figures, "file").value_or(0) - figure_in(figures, "shmem").value_or(0);
    limit = number_in(group + "memory.max");
  } else if (charged = number_in(group + "memory/memory.usage_in_bytes"); charged) {
    const std::string figures = kernel_file(group + "memory/memory.stat");
    usage.memory_cached = figure_in(figures, "total_cache").value_or(0) -
                          figure_in(figures, "total_shmem").value_or(0);
    limit = number_in(group + "memory/memory.limit_in_bytes");
  } else {
    charged = usage.memory_total - of_machine("MemFree:");
    usage.memory_cached = of_machine("Cached:") - of_machine("Shmem:");
  }
  usage.memory_used = std::max<int64_t>(*charged - usage.memory_cached, 0);
  if (limit && *limit < usage.memory_total) usage.memory_total = *limit;
}

std::optional<Duration> cgroup_cpu_time(const std::string& group) {
  if (const auto micros = figure_in(kernel_file(group + "cpu.stat"), "usage_usec")) {
    return Duration(*micros);
  }
  for (const char* folder : {"cpuacct", "cpu,cpuacct"}) {
    if (const auto nanos = number_in(group + folder + "/cpuacct.usage")) {
      return Duration(*nanos / 1000);
    }
  }
  return std::nullopt;
}

}  // namespace

Usage measure_usage(const std::string& root) {
  Usage usage;
  const std::vector<int> pids = numbers_in(root + "/proc");
  usage.agent_alone = pids.size() == 1;
  const std::optional<Duration> counted = cgroup_cpu_time(root + "/sys/fs/cgroup/");
  usage.cpu_time = counted ? *counted : cpu_time_of(root, pids);
  measure_memory(usage, root);
  if (cpu_set_t cores; ::sched_getaffinity(0, sizeof cores, &cores) == 0) {
    usage.cores = CPU_COUNT(&cores);
  }
  if (struct statvfs disk{}; ::statvfs((root + "/").c_str(), &disk) == 0) {
    usage.disk_total = static_cast<int64_t>(disk.f_blocks * disk.f_frsize);
    usage.disk_used = static_cast<int64_t>((disk.f_blocks - disk.f_bfree) * disk.f_frsize);
  }
  return usage;
}

}  // namespace sandbar::agent
