#include "node/kernel/cgroup_layout.h"

#include "base/text.h"
#include "support/helpers.h"

namespace sandbar::node {
namespace {

constexpr std::string_view kUnifiedMounts =
    "24 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
    "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
constexpr std::string_view kHybridMounts =
    "31 30 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    "32 30 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 30 0:29 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "34 30 0:30 /box /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    "35 30 0:31 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n";
constexpr std::string_view kHybridCgroups =
    "4:pids:/\n3:memory:/box/in\n2:cpu,cpuacct:/a:b\n1:cpuset:/other\n0::/u\n";

StringMap writes_of(const std::vector<Cgroup>& cgroups) {
  StringMap writes;
  for (const Cgroup& cgroup : cgroups) {
    for (const CgroupWrite& write : cgroup.writes) writes[write.file] = write.value;
  }
  return writes;
}

constexpr Limits kSomeLimits{
    .memory_bytes = 1000, .cpu_millis = 1500, .cpu_request_millis = 500, .processes = 7};

TEST(CgroupLayout, OnV2OneCgroupHasEveryLimit) {
  const auto own = own_cgroups(kUnifiedMounts, "0::/user.slice/session-1.scope\n").value();
  const auto cgroups = plan_cgroups(own, "c", kSomeLimits);
  ASSERT_EQ(cgroups.size(), 1);
  EXPECT_EQ(cgroups[0].folder, "/sys/fs/cgroup/user.slice/session-1.scope/c");
  EXPECT_EQ(cgroups[0].shown_as, "");
  const StringMap expected{{"cpu.max", "150000 100000"},
                           {"cpu.weight", "50"},
                           {"memory.max", "1000"},
                           {"memory.swap.max", "0"},
                           {"pids.max", "7"}};
  EXPECT_EQ(writes_of(cgroups), expected);
}

TEST(CgroupLayout, OnV1EachControllerHasItsOwn) {
  const auto own = own_cgroups(kHybridMounts, kHybridCgroups).value();
  const std::vector<Hierarchy> hierarchies{{"/sys/fs/cgroup/unified/u", true},
                                           {"/sys/fs/cgroup/cpu,cpuacct/a:b", false, {"cpu"}},
                                           {"/sys/fs/cgroup/memory/in", false, {"memory"}},
                                           {"/sys/fs/cgroup/pids", false, {"pids"}}};
  EXPECT_EQ(own, hierarchies);
  const StringMap expected{{"cpu.cfs_quota_us", "150000"},
                           {"cpu.shares", "512"},
                           {"memory.limit_in_bytes", "1000"},
                           {"memory.swappiness", "0"},
                           {"pids.max", "7"},
                           {"memory.memsw.limit_in_bytes", "1000"}};
  EXPECT_EQ(writes_of(plan_cgroups(own, "c", kSomeLimits)), expected);
}

TEST(CgroupLayout, ReadsEscapedPaths) {
  const auto own =
      own_cgroups(R"(30 24 0:26 /a\134x2db /c\040g rw - cgroup2 cgroup2 rw)", R"(0::/a\x2db/in)");
  EXPECT_EQ(own.value().at(0).folder, "/c g/in");
}

TEST(CgroupLayout, TheLeastCpuIsWhatTheKernelTakes) {
  const auto own = own_cgroups(kUnifiedMounts, "0::/\n").value();
  auto writes = writes_of(plan_cgroups(own, "c", {.cpu_millis = 1, .cpu_request_millis = 0}));
  EXPECT_EQ(writes["cpu.max"], "1000 100000");
  EXPECT_EQ(writes["cpu.weight"], "1");
}

TEST(CgroupLayout, NamesAMissingController) {
  EXPECT_TRUE(fails(own_cgroups(kHybridMounts, "3:memory:/box\n2:cpu:/\n"), Code::kUnsupported,
                    "the pids cgroup"));
  EXPECT_TRUE(fails(own_cgroups(kHybridMounts, "4:pids:/\n3:memory:/outside\n2:cpu:/\n"),
                    Code::kUnsupported, "the memory cgroup"));
}

TEST(CgroupLayout, ReadsOomKills) {
  EXPECT_EQ(oom_kills_in("oom 3\noom_kill 2\noom_group_kill 0\n"), 2);
  EXPECT_EQ(oom_kills_in("oom_kill_disable 1\nunder_oom 0\noom_kill 0\n"), 0);
}

}  // namespace
}  // namespace sandbar::node
