#include "node/kernel/rootless.h"

#include <gtest/gtest.h>

#include "node/kernel/cgroup_layout.h"

namespace sandbar::node {
namespace {

TEST(SubIds, TakesTheUsersFirstRangeThatHoldsAPod) {
  const struct {
    const char* table;
    std::optional<uint32_t> expected;
  } cases[] = {
      {"ada:100000:65536\n", 100000},
      {"bob:100000:65536\n1000:165536:70000", 165536},
      {"ada:100000:1000\nada:200000:65536\n", 200000},
      {"adam:100000:65536\n", std::nullopt},
      {"ada:100000\nada:x:65536\nada:4294967296:65536\nada:1:-1\n", std::nullopt},
      {"", std::nullopt},
  };
  for (const auto& row : cases) {
    EXPECT_EQ(find_sub_range(row.table, "ada", 1000), row.expected) << row.table;
  }
}

TEST(DelegatedCgroups, SayWhatTheyLack) {
  using Names = std::vector<std::string>;
  const std::vector<Hierarchy> v2{{"/a", true, {"memory", "pids"}}};
  const std::vector<Hierarchy> v1{{"/a", false, {"cpu"}}, {"/b", false, {"pids"}}};
  EXPECT_EQ(missing_controllers({}), (Names{"cpu", "memory", "pids"}));
  EXPECT_EQ(missing_controllers(v2), Names{"cpu"});
  EXPECT_EQ(missing_controllers(v1), Names{"memory"});
  EXPECT_TRUE(can_freeze(v2));
  EXPECT_FALSE(can_freeze(v1));
}

}  // namespace
}  // namespace sandbar::node
