#include "base/times.h"

#include <array>
#include <charconv>
#include <cmath>
#include <ctime>

#include "base/text.h"

namespace sandbar {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Whether `text` has the shape of `pattern`, in which 0 stands for any digit.
bool has_shape(std::string_view text, std::string_view pattern) {
  return std::ranges::equal(text, pattern, [](char actual, char wanted) {
    return wanted == '0' ? actual >= '0' && actual <= '9' : actual == wanted;
  });
}

std::string_view take_while(std::string_view& text, size_t end) {
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

std::string format_time(Time time, int digits) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = whole.time_since_epoch().count();
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  const std::string fraction =
      digits > 0 ? fmt::format(".{:06}", (time - whole).count()).substr(0, 1 + digits) : "";
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z", parts.tm_year + 1900,
                     parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                     fraction);
}

Result<Time> parse_time(std::string_view text) {
  namespace chrono = std::chrono;
  const auto invalid = [text] {
    return fail(Code::kInvalid, "{} is not an RFC 3339 time, such as 2030-01-31T12:00:00Z",
                quote(text));
  };
  const auto number = [](std::string_view from, size_t at, size_t length) {
    return parse_number<int>(from.substr(at, length)).value_or(0);
  };
  if (!has_shape(text.substr(0, 19), "0000-00-00T00:00:00")) return invalid();
  const auto date = chrono::year(number(text, 0, 4)) / number(text, 5, 2) / number(text, 8, 2);
  const chrono::hours hours(number(text, 11, 2));
  const chrono::minutes minutes(number(text, 14, 2));
  const chrono::seconds seconds(number(text, 17, 2));
  if (!date.ok() || hours > 23h || minutes > 59min || seconds > 60s) return invalid();
  Time time = chrono::sys_days(date) + hours + minutes + seconds;

  std::string_view rest = text.substr(19);
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    const std::string fraction(take_while(rest, rest.find_first_not_of(kDigits)));
    if (fraction.empty()) return invalid();
    time += Duration(number(fraction + "00000", 0, 6));
  }
  if (rest == "Z") return time;
  if (!has_shape(rest, "+00:00") && !has_shape(rest, "-00:00")) return invalid();
  const auto offset = chrono::hours(number(rest, 1, 2)) + chrono::minutes(number(rest, 4, 2));
  return rest.front() == '+' ? time - offset : time + offset;
}

Result<Duration> parse_duration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 7> kMicroseconds{
      {{"ns", 1e-3}, {"us", 1}, {"µs", 1}, {"ms", 1e3}, {"s", 1e6}, {"m", 6e7}, {"h", 36e8}}};
  constexpr double kLongest = 9.2e15;  // Go's own limit, about 290 years.
  const auto invalid = [text] {
    return fail(Code::kInvalid, "{} is not a duration, such as 30s or 1h15m", quote(text));
  };
  std::string_view rest = text;
  const bool negative = rest.starts_with('-');
  if (negative || rest.starts_with('+')) rest.remove_prefix(1);
  if (rest == "0") return Duration::zero();
  if (rest.empty()) return invalid();
  double total = 0;
  while (!rest.empty()) {
    const auto amount =
        parse_number<double>(take_while(rest, rest.find_first_not_of("0123456789.")));
    const std::string_view name = take_while(rest, rest.find_first_of("0123456789."));
    const auto* unit =
        std::ranges::find(kMicroseconds, name, &std::pair<std::string_view, double>::first);
    if (!amount || unit == kMicroseconds.end()) return invalid();
    total += *amount * unit->second;
  }
  if (total > kLongest) return invalid();
  return Duration(std::llround(negative ? -total : total));
}

}  // namespace sandbar
