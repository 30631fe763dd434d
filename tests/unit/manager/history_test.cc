#include "manager/history.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/history_protocol.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar::manager {
namespace {

constexpr int64_t kClaimedAt = 1'893'456'000;  // 2030-01-01
constexpr Time kAnHourLater{std::chrono::seconds(kClaimedAt + 3600)};

Object measured_sandbox() {
  return with(
      kruise_object("Sandbox", "box",
                    "template: {spec: {containers: [{name: main, image: img, "
                    "resources: {limits: {cpu: 2, memory: 1Mi}}}]}}"),
      "metadata: {annotations: {agents.kruise.io/claim-timestamp: '2030-01-01T00:00:00Z'}}");
}

TEST(History, TotalsAreTheSandboxsOwnLimits) {
  const Json report = JsonArray{Json(JsonArray{kClaimedAt + 5, 500, 64, 10, 20, 1 << 30, 3, 4})};
  const JsonArray metrics = metrics_of(measured_sandbox(), report, kAnHourLater);
  EXPECT_EQ(metrics.at(0), json(R"({"timestamp": "2030-01-01T00:00:05Z",
      "timestampUnix": 1893456005, "cpuCount": 2, "cpuUsedPct": 25.0, "memUsed": 10, "memCache": 20,
      "memTotal": 1048576, "diskUsed": 3, "diskTotal": 4})"));
}

RC_GTEST_PROP(History, AnyFiguresComeOutInOrderAndInRange,
              (const std::vector<std::pair<int16_t, std::vector<int64_t>>>& rows, bool limited)) {
  JsonArray report;
  for (const auto& [offset, figures] : rows) {
    JsonArray row(figures.begin(), figures.end());
    row.insert(row.begin(), kClaimedAt + offset);
    report.emplace_back(std::move(row));
  }
  Object sandbox = measured_sandbox();
  if (!limited) erase(sandbox.json(), {"spec"});
  int64_t last = kClaimedAt - 61;
  for (const JsonArray metrics = metrics_of(sandbox, Json(report), kAnHourLater);
       const JsonView metric : metrics) {
    const int64_t time = metric["timestampUnix"].integer();
    RC_ASSERT(time > std::exchange(last, time) && time <= kClaimedAt + 3660);
    const double cpu = metric["cpuUsedPct"].json().as_double();
    RC_ASSERT(cpu >= 0 && cpu <= 100);
    for (const auto& [used, total] :
         {std::pair{"memUsed", "memTotal"}, std::pair{"diskUsed", "diskTotal"}}) {
      RC_ASSERT(metric[used].integer() >= 0 && metric[used].integer() <= metric[total].integer());
    }
  }
}

TEST(History, AnAgentsEntriesAreBoundedAndCannotPassForOurs) {
  JsonArray report(2000, JsonObject{{"time", (kClaimedAt + 1) * 1'000'000},
                                    {"level", "fatal"},
                                    {"logger", "sandbox"},
                                    {"message", "\x1b[2J\xC2\x9B" + std::string(9000, 'a')},
                                    {"fields", JsonObject{{"level", "x"}, {"logger", "sandbox"}}}});
  report.emplace_back(JsonObject{{"time", INT64_MAX}});
  report.emplace_back("nonsense");
  const std::vector<LogEntry> entries = logs_of(measured_sandbox(), Json(report), kAnHourLater);
  ASSERT_EQ(entries.size(), 1 + history_protocol::kMostEntries - 2);
  EXPECT_EQ(entries.front().message, "Sandbox created");
  const Json line = json(entries.back().as_line().at("line").as_string());
  EXPECT_EQ(JsonView(line)["level"].text(), "info");
  EXPECT_EQ(JsonView(line)["logger"].text(), "process");
  EXPECT_EQ(JsonView(line)["message"].text(), " [2J " + std::string(250, 'a'));
}

}  // namespace
}  // namespace sandbar::manager
