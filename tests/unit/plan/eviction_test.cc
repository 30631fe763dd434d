#include "plan/eviction.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

namespace sandbar::plan {
namespace {

// Three images on one base, used in the order of their names, and an imported one.
ImageStock sample_stock(std::set<std::string> in_use = {}) {
  return {.images = {{"c", {"base", "c1"}, Time(3s)},
                     {"a", {"base", "a1"}, Time(1s)},
                     {"b", {"base", "b1"}, Time(2s)},
                     {"own", {"o1"}, Time(), true}},
          .layer_bytes = {{"base", 100}, {"a1", 10}, {"b1", 10}, {"c1", 10}, {"o1", 900}},
          .in_use = std::move(in_use)};
}

TEST(EvictionPlan, TakesTheLeastRecentlyUsedThatIsFree) {
  const struct {
    const char* name;
    std::set<std::string> in_use;
    uint64_t budget;
    Eviction expected;
  } cases[] = {
      {"rests within the budget", {}, 130, {.bytes_left = 130}},
      {"takes the oldest", {}, 129, {{"a"}, {"a1"}, 120}},
      {"takes a shared layer last", {}, 109, {{"a", "b", "c"}, {"a1", "b1", "base", "c1"}, 0}},
      {"passes a pinned one", {"base", "a1"}, 129, {{"b"}, {"b1"}, 120}},
      {"passes a leased name", {"a"}, 129, {{"b"}, {"b1"}, 120}},
      {"stops at what is in use", {"base", "b1"}, 0, {{"a", "c"}, {"a1", "c1"}, 110}},
  };
  for (const auto& row : cases) {
    EXPECT_EQ(plan_eviction(sample_stock(row.in_use), row.budget), row.expected) << row.name;
  }
}

RC_GTEST_PROP(EvictionPlan, BreaksNothingThatStays, (uint8_t budget)) {
  ImageStock stock;
  for (int count = *rc::gen::inRange(0, 12); count > 0; --count) {
    CachedImage image{std::to_string(count),
                      {},
                      Time(1s * *rc::gen::inRange(0, 9)),
                      *rc::gen::inRange(0, 5) == 0};
    std::string layer = "l";
    for (int depth = *rc::gen::inRange(1, 4); depth > 0; --depth) {
      layer += *rc::gen::element('x', 'y', 'z');
      image.layers.push_back(layer);
      stock.layer_bytes.emplace(layer, *rc::gen::inRange(0, 50));
    }
    if (*rc::gen::inRange(0, 4) == 0) stock.in_use.insert(image.layers.begin(), image.layers.end());
    if (*rc::gen::inRange(0, 6) > 0) stock.images.push_back(image);
  }
  const Eviction eviction = plan_eviction(stock, budget);
  for (const std::string& name : eviction.names) {
    RC_ASSERT(std::erase_if(stock.images, [&](const CachedImage& image) {
                return image.name == name && !image.permanent;
              }) == 1U);
  }
  for (const std::string& layer : eviction.layers) {
    RC_ASSERT(stock.layer_bytes.erase(layer) == 1U && !stock.in_use.contains(layer));
  }
  for (const CachedImage& image : stock.images) {
    for (const std::string& layer : image.layers) RC_ASSERT(stock.layer_bytes.contains(layer));
  }
  RC_ASSERT(counted_bytes(stock) == eviction.bytes_left);
  RC_ASSERT(plan_eviction(stock, budget) == Eviction{.bytes_left = eviction.bytes_left});
}

}  // namespace
}  // namespace sandbar::plan
