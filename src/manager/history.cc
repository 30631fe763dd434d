#include "manager/history.h"

#include <algorithm>
#include <array>

#include "base/history_protocol.h"
#include "base/printable.h"
#include "manager/sandbox_view.h"
#include "objects/kruise.h"

namespace sandbar::manager {
namespace {

// How far a node's clock may be from ours.
constexpr Duration kClockSlack = 1min;
constexpr int64_t kMostReportedBytes = int64_t{1} << 52U;  // JavaScript holds it exactly.
constexpr int64_t kMostReportedCores = 4096;
constexpr size_t kMostLogFields = 8;
constexpr std::array<std::string_view, 4> kLogLevels{"debug", "info", "warn", "error"};

// Nothing for a time at which the sandbox was not its owner's.
std::optional<Time> reported_time(JsonView count, Duration unit, Time started, Time now) {
  const int64_t number = count.integer(-1);
  if (number < (started - kClockSlack).time_since_epoch() / unit ||
      number > (now + kClockSlack).time_since_epoch() / unit) {
    return std::nullopt;
  }
  return Time(number * unit);
}

std::span<const Json> newest_of(JsonView report, size_t most) {
  const JsonArray& items = report.items();
  return std::span(items.data(), items.size()).last(std::min(items.size(), most));
}

std::string harmless_text(std::string_view text) {
  return printable(text.substr(0, history_protocol::kLongestText));
}

// Conditions' messages are left out: they may quote a hook's output.
std::vector<LogEntry> lifecycle_of(const Object& sandbox, Time started) {
  std::vector<LogEntry> entries{
      {.time = started,
       .message = "Sandbox created",
       .fields = {{"logger", "sandbox"},
                  {"template", std::string(kruise::template_id_of(sandbox))}}}};
  for (const JsonView condition : sandbox.status()["conditions"].items()) {
    const std::optional<Time> time = time_of(condition["lastTransitionTime"]);
    const std::string_view type = condition["type"].text();
    if (!time || *time < started || type.starts_with(kruise::kOwnPrefix)) continue;
    const std::string_view reason = condition["reason"].text();
    entries.push_back({*time,
                       reason.ends_with("Failed") ? 2 : 1,
                       fmt::format("{} is now {}", type, to_lower(condition["status"].text())),
                       {{"logger", "sandbox"}, {"reason", std::string(reason)}}});
  }
  return entries;
}

}  // namespace

JsonArray metrics_of(const Object& sandbox, JsonView report, Time now) {
  const Json size = size_of(sandbox.spec());
  const JsonView limits =
      sandbox.spec()["template"]["spec"]["containers"].at(0)["resources"]["limits"];
  const auto limit_or = [&](std::string_view resource, std::string_view field, int64_t unit,
                            JsonView reported, int64_t most) {
    const int64_t own = limits[resource].present() ? JsonView(size)[field].integer() : 0;
    return own > 0 ? std::min(own, most / unit) * unit
                   : std::clamp<int64_t>(reported.integer(), 1, most);
  };
  const auto up_to = [](JsonView reported, int64_t most) {
    return std::clamp<int64_t>(reported.integer(), 0, most);
  };
  const Time started = position_of(sandbox).started;
  JsonArray metrics;
  Time last = Time::min();
  for (const JsonView row : newest_of(report, history_protocol::kMostSamples)) {
    const std::optional<Time> time = reported_time(row.at(0), 1s, started, now);
    if (!time || *time <= last) continue;
    last = *time;
    const int64_t cores = limit_or("cpu", "cpuCount", 1, row.at(2), kMostReportedCores);
    const int64_t memory = limit_or("memory", "memoryMB", 1 << 20, row.at(5), kMostReportedBytes);
    const int64_t disk = up_to(row.at(7), kMostReportedBytes);
    const int64_t hundredths = up_to(row.at(1), cores * 1000) * 10 / cores;
    metrics.emplace_back(JsonObject{{"timestamp", format_time(*time)},
                                    {"timestampUnix", row.at(0).integer()},
                                    {"cpuCount", cores},
                                    {"cpuUsedPct", static_cast<double>(hundredths) / 100},
                                    {"memUsed", up_to(row.at(3), memory)},
                                    {"memCache", up_to(row.at(4), memory)},
                                    {"memTotal", memory},
                                    {"diskUsed", up_to(row.at(6), disk)},
                                    {"diskTotal", disk}});
  }
  return metrics;
}

JsonObject LogEntry::structured() const {
  return {{"timestamp", format_time(time, 6)},
          {"level", kLogLevels.at(level)},
          {"message", message},
          {"fields", json_of(fields)}};
}

JsonObject LogEntry::as_line() const {
  JsonObject line = json_of(fields);
  line["level"] = kLogLevels.at(level);
  line["message"] = message;
  return {{"timestamp", format_time(time, 6)}, {"line", to_json(line)}};
}

std::optional<int> log_level_named(std::string_view name) {
  const auto* found = std::ranges::find(kLogLevels, name);
  if (found == kLogLevels.end()) return std::nullopt;
  return static_cast<int>(found - kLogLevels.begin());
}

std::vector<LogEntry> logs_of(const Object& sandbox, JsonView report, Time now) {
  const Time started = position_of(sandbox).started;
  std::vector<LogEntry> entries = lifecycle_of(sandbox, started);
  for (const JsonView reported : newest_of(report, history_protocol::kMostEntries)) {
    const std::optional<Time> time = reported_time(reported["time"], 1us, started, now);
    if (!time) continue;
    LogEntry& entry =
        entries.emplace_back(LogEntry{*time, log_level_named(reported["level"].text()).value_or(1),
                                      harmless_text(reported["message"].text())});
    for (const auto& [name, text] : reported["fields"].string_map()) {
      if (entry.fields.size() == kMostLogFields) break;
      entry.fields[harmless_text(name)] = harmless_text(text);
    }
    // So that it cannot pass for one of ours.
    entry.fields["logger"] = reported["logger"].text() == "files" ? "files" : "process";
  }
  // Those of one instant keep their order.
  std::multimap<Time, LogEntry> by_time;
  for (const LogEntry& entry : entries) by_time.emplace(entry.time, entry);
  entries.clear();
  for (auto& [time, entry] : by_time) entries.push_back(std::move(entry));
  return entries;
}

}  // namespace sandbar::manager
