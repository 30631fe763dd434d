#include "agent/process_stat.h"

#include <unistd.h>

#include <array>
#include <ctime>

#include "base/file.h"
#include "base/text.h"

namespace sandbar::agent {

std::optional<ProcessStat> read_process_stat(const std::string& folder) {
  const auto text = read_file(folder + "/stat");
  if (!text) return std::nullopt;
  // "pid (name) state parent group session ...", where the name may hold anything.
  const size_t name_start = text->find('(') + 1;
  const size_t name_end = text->rfind(')');
  const auto fields = split(std::string_view(*text).substr(name_end + 1), ' ');
  if (fields.size() < 21 || fields[1].empty()) return std::nullopt;
  const int64_t ticks = parse_number<int64_t>(fields[20]).value_or(0);
  return ProcessStat{.name = text->substr(name_start, name_end - name_start),
                     .state = fields[1].front(),
                     .parent = parse_number<pid_t>(fields[2]).value_or(0),
                     .group = parse_number<pid_t>(fields[3]).value_or(0),
                     .session = parse_number<pid_t>(fields[4]).value_or(0),
                     .threads = parse_number<int>(fields[18]).value_or(1),
                     .started = Duration(1s) * ticks / ::sysconf(_SC_CLK_TCK)};
}

bool proc_is_ours() {
  std::array<char, 16> self{};
  return ::readlink("/proc/self", self.data(), self.size() - 1) > 0 &&
         parse_number<pid_t>(self.data()) == ::getpid();
}

Duration time_since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec / 1000);
}

}  // namespace sandbar::agent
