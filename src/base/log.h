#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

// One line an event on standard error, as time=... level=... msg="...". Thread-safe.
namespace sandbar::log {

enum class Level : std::uint8_t { kDebug, kInfo, kWarn, kError };

void set_level(Level least);
void write(Level level, fmt::string_view format, fmt::format_args args);

template <class... Args>
void debug(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kDebug, format, fmt::make_format_args(args...));
}
template <class... Args>
void info(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kInfo, format, fmt::make_format_args(args...));
}
template <class... Args>
void warn(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kWarn, format, fmt::make_format_args(args...));
}
template <class... Args>
void error(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kError, format, fmt::make_format_args(args...));
}

}  // namespace sandbar::log
