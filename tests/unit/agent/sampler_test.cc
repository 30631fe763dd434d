#include "agent/sampler.h"

#include <gtest/gtest.h>

#include "base/history_protocol.h"
#include "support/helpers.h"
#include "support/virtual_executor.h"

namespace sandbar::agent {
namespace {

class SamplerTest : public testing::Test {
 protected:
  Usage measure() {
    ++measured;
    usage.cpu_time += (executor.now() - std::exchange(last, executor.now())) * millicores / 1000;
    return usage;
  }
  JsonArray rows() { return json(sampler.report(false)).as_array(); }

  VirtualExecutor executor;
  Usage usage;
  int64_t millicores = 0;
  int measured = 0;
  Time last = executor.now();
  Sampler sampler{executor, std::bind_front(&SamplerTest::measure, this)};
};

TEST_F(SamplerTest, AnAgentThatIsAloneMeasuresOnceAndRests) {
  usage.agent_alone = true;
  executor.run_for(1h);
  EXPECT_EQ(measured, 0);
  sampler.stir();
  executor.run_for(24h);
  EXPECT_EQ(measured, 1);
}

TEST_F(SamplerTest, QuietProcessesAreMeasuredEverMoreRarelyAndBusyOnesOften) {
  sampler.stir();
  executor.run_for(1h);
  EXPECT_LT(measured, 10);
  millicores = 1500;
  sampler.stir();
  measured = 0;
  executor.run_for(1min);
  EXPECT_EQ(measured, 12);
  EXPECT_EQ(rows().back().at(1), 1500);
}

TEST_F(SamplerTest, HistoryIsBoundedAndReachesBackToTheStart) {
  millicores = 300;
  sampler.stir();
  executor.run_for(2h);
  const JsonArray all = rows();
  EXPECT_LE(all.size(), history_protocol::kMostSamples);
  EXPECT_GT(all.back().at(0).as_int64() - all.front().at(0).as_int64(), 7000);
  for (const Json& row : all) EXPECT_EQ(row.at(1), 300);
  EXPECT_EQ(json(sampler.report(true)).as_array(), JsonArray(1, all.back()));
}

TEST(UsageTest, ReadsEitherVersionOfCgroupsAndElseProc) {
  const auto measured = [](const StringMap& files) {
    const TempDir root;
    StringMap all = files;
    all["proc/meminfo"] = "MemTotal:  100 kB\nMemFree:  40 kB\nCached:  15 kB\nShmem:  5 kB\n";
    all["proc/1/stat"] = "1 (a) b) S 0 1 1 0 -1 0 0 0 0 0 10 20 30 40 20 0\n";
    for (const auto& [name, text] : all) {
      make_dirs((root.path() / name).parent_path()).value();
      write_file(root.path() / name, text).value();
    }
    const Usage usage = measure_usage(root.path());
    return std::vector<int64_t>{usage.cpu_time.count(), usage.memory_used, usage.memory_cached,
                                usage.memory_total};
  };
  EXPECT_EQ(measured({}), (std::vector<int64_t>{1'000'000, 51'200, 10'240, 102'400}));
  EXPECT_EQ(measured({{"sys/fs/cgroup/cpu.stat", "usage_usec 7\n"},
                      {"sys/fs/cgroup/memory.current", "900\n"},
                      {"sys/fs/cgroup/memory.max", "max\n"},
                      {"sys/fs/cgroup/memory.stat", "file_mapped 1\nfile 300\nshmem 100\n"}}),
            (std::vector<int64_t>{7, 700, 200, 102'400}));
  EXPECT_EQ(measured({{"sys/fs/cgroup/cpuacct/cpuacct.usage", "8000\n"},
                      {"sys/fs/cgroup/memory/memory.usage_in_bytes", "900\n"},
                      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"},
                      {"sys/fs/cgroup/memory/memory.stat", "total_cache 300\n"}}),
            (std::vector<int64_t>{8, 600, 300, 4096}));
}

}  // namespace
}  // namespace sandbar::agent
