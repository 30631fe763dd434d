#include "base/log.h"

#include <unistd.h>

#include <array>
#include <atomic>

#include "base/file.h"
#include "base/text.h"
#include "base/times.h"

namespace sandbar::log {
namespace {

constexpr size_t kLongestMessage = 4096;
std::atomic<Level> least_level = Level::kInfo;

}  // namespace

void set_level(Level least) { least_level = least; }

void write(Level level, fmt::string_view format, fmt::format_args args) {
  constexpr std::array kNames{"debug", "info", "warn", "error"};
  if (level < least_level) return;
  const Time now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  const std::string line = fmt::format("time={} level={} msg={}\n", format_time(now, 3),
                                       kNames.at(static_cast<size_t>(level)),
                                       quote(fmt::vformat(format, args), kLongestMessage));
  std::ignore = write_all(STDERR_FILENO, line);  // There is nowhere left to report it.
}

}  // namespace sandbar::log
