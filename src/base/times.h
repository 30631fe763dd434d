#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/error.h"

namespace sandbar {

using Duration = std::chrono::microseconds;
using Time = std::chrono::sys_time<Duration>;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// RFC 3339 in UTC, with `digits` (0 to 6) of the second's fraction.
std::string format_time(Time time, int digits = 0);
Result<Time> parse_time(std::string_view text);

// Go's form, as Kubernetes objects hold it: "90s", "1h30m", "-1.5s".
Result<Duration> parse_duration(std::string_view text);

}  // namespace sandbar
