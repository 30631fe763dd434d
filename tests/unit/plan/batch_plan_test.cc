#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "plan/pool_choice.h"
#include "plan/slots.h"
#include "plan/stock.h"
#include "support/helpers.h"
#include "support/manifests.h"

namespace sandbar::plan {
namespace {

TEST(BufferPlan, LeavesABufferWithinItsBoundsAlone) {
  const Bounds bounds{2, 10, 5, 20};
  const std::pair<Load, int64_t> cases[] = {{{}, 6},
                                            {{.in_use = 3, .idle = 3}, 3},
                                            {{.in_use = 5, .idle = 1}, 6},
                                            {{.in_use = 5, .idle = 11}, 6},
                                            {{.idle = 2}, 5},
                                            {{.idle = 2, .owed = 4}, 6},
                                            {{.in_use = 6, .idle = 7, .demand = 4}, 7},
                                            {{.in_use = 6, .demand = 40}, 14},
                                            {{.in_use = 25, .idle = 1}, 0}};
  for (size_t row = 0; const auto& [load, wanted] : cases) {
    EXPECT_EQ(wanted_idle(bounds, load), wanted) << "row " << row++;
  }
}

RC_GTEST_PROP(BufferPlan, NeverChangesItsMindWhileItGetsThere, ()) {
  const auto some = [] { return *rc::gen::inRange<int64_t>(0, 20); };
  Bounds bounds{.buffer_min = some(), .pool_min = some()};
  bounds.buffer_max = bounds.buffer_min + some();
  bounds.pool_max = bounds.pool_min + some();
  Load load{some(), some(), 0, some()};
  const int64_t wanted = wanted_idle(bounds, load);
  for (load.idle = std::min(load.idle, wanted); load.idle <= wanted; ++load.idle) {
    load.owed = wanted - load.idle;
    RC_ASSERT(wanted_idle(bounds, load) == wanted);
  }
}

TEST(Stock, KeepsPlacesAndCountsByRevision) {
  Stock stock;
  for (const char* name : {"a", "b", "c"}) stock.put(name, "new", Grade::kReady);
  stock.put("a", "new", Grade::kReady);
  stock.put("b", "old", Grade::kStarting);
  stock.put("d", "new", Grade::kDead);
  EXPECT_EQ(stock.count("new", Age::kCurrent), (Tally{2, 0}));
  EXPECT_EQ(stock.count("new", Age::kOutdated), (Tally{0, 1}));
  EXPECT_EQ(stock.take("new", Age::kCurrent, Grade::kReady, End::kNewest), "c");
  EXPECT_EQ(stock.take("new", Age::kCurrent, Grade::kReady), "a");
  EXPECT_EQ(stock.take("new", Age::kCurrent, Grade::kReady), std::nullopt);
  stock.remove("b");
  stock.remove("d");
  EXPECT_TRUE(stock.empty());
}

RC_GTEST_PROP(Ledger, SurvivesItsTextAndHoldsEachPodOnce, ()) {
  const auto below = [](int limit) { return *rc::gen::inRange(0, limit); };
  Ledger ledger;
  for (int change = below(20); change > 0; --change) {
    ledger = ledger.next("epoch");
    const std::string holder = fmt::format("uid{}", below(3));
    const std::string pod = fmt::format("{}-{}", below(2) == 0 ? "pool" : "poolside", below(6));
    const bool free = ledger.holder_of(pod).empty();
    RC_ASSERT(ledger.add(holder, "batch", {pod, ledger.serial()}) == free);
    if (below(4) == 0) {
      ledger.revoke(holder, std::vector(ledger.holding(holder).grants));
      RC_ASSERT(ledger.holder_of(pod) != holder);
    }
  }
  const Ledger read = Ledger::parse(ledger.text("pool"), "pool").value();
  RC_ASSERT(read.holdings() == ledger.holdings());
  RC_ASSERT(read.serial() == ledger.serial() && read.size() == ledger.size());
}

TEST(Ledger, RefusesMalformedText) {
  for (const char* text :
       {"e", "e x", "e 1\n", "e 1\nh b 1", "e 1\nh b 1  p", "e 1\nh b 1 p\ni c 1 p"}) {
    EXPECT_TRUE(fails(Ledger::parse(text, "pool"), Code::kInvalid, "line")) << text;
  }
}

TEST(Ledger, KeepsALaterTenureWhenAnEarlierIsRevoked) {
  Ledger ledger;
  ledger.add("holder", "batch", {"pod", 2});
  ledger.revoke("holder", {{"pod", 1}});
  EXPECT_EQ(ledger.holder_of("pod"), "holder");
}

TEST(Slots, KeepEachPodAtItsIndex) {
  using opensandbox::Allocation;
  const struct {
    const char* name;
    Allocation before;
    SlotChanges changes;
    Allocation after;
  } cases[] = {
      {"fills, and leaves out a surplus", {{"a"}}, {2, {"b", "c"}}, {{"a", "b"}}},
      {"replaces a loss", {{"a", "b", "c"}}, {3, {"d"}, {1}}, {{"a", "d", "c"}}},
      {"shrinks around what is busy",
       {{"a", "b", "c", "d"}},
       {.wanted = 1, .busy = {2}},
       {{"a", "", "c"}}},
      {"releases", {{"a", "", "c"}}, {.wanted = 3, .finished = {0, 1}}, {{"a", "-", "c"}, {"a"}}},
      {"takes a recycled pod again", {{"a"}, {"a"}, {"a"}}, {2, {"a"}}, {{"-", "a"}}},
      {"but not one on its way back", {{"a"}, {"a"}}, {2, {"a"}}, {{"a"}, {"a"}}},
  };
  for (const auto& row : cases) EXPECT_EQ(rebind(row.before, row.changes), row.after) << row.name;
}

ObjectPtr specimen_pool(std::string_view name, std::string_view change) {
  const Object pool(yaml(fmt::format(
      "{{metadata: {{name: {}, labels: {{zone: '3'}}}}, status: {{total: 4, allocated: 2}}, spec: "
      "{{capacitySpec: {{poolMax: 4}}, template: {{spec: {{nodeSelector: {{disk: fast}}, "
      "containers: "
      "[{{image: a, resources: {{requests: {{cpu: 500m}}}}}}, "
      "{{image: b, resources: {{requests: {{cpu: 1}}}}}}]}}}}}}}}",
      name)));
  return std::make_shared<Object>(with(pool, change));
}

TEST(PoolChoice, AppliesEachFilter) {
  const std::vector pools{specimen_pool("p", "{}")};
  const auto needs = [](std::string_view test) {
    return fmt::format(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: "
        "{{nodeSelectorTerms: [{{matchExpressions: [{{{}}}]}}]}}}}}}",
        test);
  };
  const std::pair<std::string, std::string_view> cases[] = {
      {"containers: [{image: c}, {image: b}]", ""},
      {"containers: [{image: c}]", "image"},
      {"containers: [{resources: {requests: {cpu: 1500m}}}]", ""},
      {"containers: [{resources: {requests: {cpu: 2}}}]", "resource"},
      {"containers: [{resources: {requests: {memory: 1}}}]", "resource"},
      {"nodeSelector: {disk: fast, zone: '3'}", ""},
      {"nodeSelector: {disk: slow}", "nodeselector"},
      {needs("key: zone, operator: Gt, values: ['2']"), ""},
      {needs("key: zone, operator: Lt, values: ['2']"), "nodeselector"},
      {needs("key: gpu, operator: DoesNotExist"), ""},
      {needs("key: disk, operator: NotIn, values: [fast]"), "nodeselector"}};
  for (const auto& [spec, failed] : cases) {
    const Object batch(yaml(fmt::format("spec: {{template: {{spec: {{{}}}}}}}", spec)));
    const auto chosen = choose_pool(batch, pools, {});
    EXPECT_TRUE(failed.empty() ? succeeds(chosen) : fails(chosen, Code::kNotFound, failed)) << spec;
  }
  EXPECT_TRUE(fails(choose_pool(Object(yaml("spec: {replicas: 5}")), pools, {}), Code::kNotFound,
                    "poolMax"));
}

TEST(PoolChoice, FollowsItsProfile) {
  const std::vector pools{
      specimen_pool("full", "status: {allocated: 4}"), specimen_pool("half-b", "{}"),
      specimen_pool("half-a", "{}"),
      specimen_pool("team", "{metadata: {labels: {team: x}}, status: {allocated: 3}}")};
  const Object batch(yaml("metadata: {labels: {team: x}}"));
  const auto choice = [&](std::string_view profile) {
    const std::string text = to_json(yaml(fmt::format("[{{name: default, {}}}]", profile)));
    const auto parsed = PoolProfile::parse(profile.empty() ? "" : text);
    return parsed ? choose_pool(batch, pools, *parsed).value() : parsed.error().message;
  };
  EXPECT_EQ(choice(""), "half-a");
  EXPECT_EQ(choice("plugins: {score: [{name: resbalance, weight: 5}]}, "
                   "pluginConf: [{name: resbalance, args: {strategy: MostAllocated}}]"),
            "full");
  EXPECT_EQ(choice("plugins: {predicate: [labelselector]}, "
                   "pluginConf: [{name: labelselector, args: {keys: [team]}}]"),
            "team");
  EXPECT_EQ(choice("plugins: {predicate: [colour]}"), "there is no predicate \"colour\"");
}

}  // namespace
}  // namespace sandbar::plan
