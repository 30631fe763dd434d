#include "base/log.h"

#include <unistd.h>

#include <array>
#include <atomic>

#include "base/file.h"
#include "base/json.h"
#include "base/log_file.h"
#include "base/text.h"
#include "base/times.h"

namespace sandbar::log {
namespace {

constexpr size_t kLongestMessage = 4096;
std::atomic<Level> least_level = Level::kInfo;
bool as_json = false;
std::function<void(std::string_view)> copy_line;

}  // namespace

void set_level(Level least) { least_level = least; }

void use_json() { as_json = true; }

void set_copier(std::function<void(std::string_view)> copier) { copy_line = std::move(copier); }

void write(Level level, fmt::string_view format, fmt::format_args args) {
  constexpr std::array kNames{"debug", "info", "warn", "error"};
  if (level < least_level) return;
  const Time now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  const std::string time = format_time(now, 3);
  const char* name = kNames.at(static_cast<size_t>(level));
  const std::string message = fmt::vformat(format, args);
  std::string line =
      as_json ? to_json(JsonObject{
                    {"time", time}, {"level", name}, {"msg", message.substr(0, kLongestMessage)}})
              : fmt::format("time={} level={} msg={}", time, name, quote(message, kLongestMessage));
  line += '\n';
  if (copy_line) copy_line(line);
  std::ignore = write_all(STDERR_FILENO, line);  // There is nowhere left to report it.
}

}  // namespace sandbar::log
