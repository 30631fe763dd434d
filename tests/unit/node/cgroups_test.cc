#include "node/kernel/cgroups.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "node/kernel/freezer.h"
#include "node/kernel/process.h"
#include "support/helpers.h"

namespace sandbar::node {
namespace {

// A container's cgroups, with no limits, below the test's own. Needs root.
class CgroupsTest : public testing::Test {
 protected:
  CgroupsTest() {
    const auto own = own_cgroups(read_file("/proc/self/mountinfo").value(),
                                 read_file("/proc/self/cgroup").value());
    for (const Hierarchy& hierarchy : own.value()) {
      cgroups_.push_back(hierarchy.folder / fmt::format("cgroups-test-{}", ::getpid()));
      nested_.push_back(cgroups_.back() + "/nested");
      make_dirs(nested_.back(), 0755).value();
    }
  }
  void TearDown() override { std::ignore = remove_cgroups(cgroups_); }

  // Returns once it is in them. It ends by SIGALRM if nothing kills it.
  static pid_t start_in(const std::vector<std::string>& cgroups) {
    const pid_t pid = fork_into(0, open_unified(cgroups).get()).value();
    if (pid == 0) {
      ::alarm(10);
      if (join_v1(cgroups)) ::kill(::getpid(), SIGSTOP);
      for (;;) ::pause();
    }
    int status = 0;
    ::waitpid(pid, &status, WUNTRACED);
    EXPECT_TRUE(WIFSTOPPED(status));
    ::kill(pid, SIGCONT);
    return pid;
  }

  static int signal_that_ends(pid_t pid) {
    int status = 0;
    return ::waitpid(pid, &status, 0) == pid ? WTERMSIG(status) : 0;
  }

  std::vector<std::string> cgroups_;
  std::vector<std::string> nested_;
};

TEST_F(CgroupsTest, ServeTheNextRunAfterAllInThemWasKilled) {
  for (int run = 0; run < 2; ++run) {
    const pid_t first = start_in(cgroups_);
    const pid_t deeper = start_in(nested_);
    ASSERT_TRUE(succeeds(set_frozen(cgroups_, true)));
    kill_all(cgroups_);
    EXPECT_EQ(signal_that_ends(first), SIGKILL);
    EXPECT_EQ(signal_that_ends(deeper), SIGKILL);
    ASSERT_TRUE(succeeds(set_frozen(cgroups_, false)));
  }
}

TEST_F(CgroupsTest, GoWithThoseThatAContainerMadeInThem) {
  const pid_t deeper = start_in(nested_);
  EXPECT_TRUE(succeeds(remove_cgroups(cgroups_)));
  EXPECT_EQ(signal_that_ends(deeper), SIGKILL);
  for (const std::string& cgroup : cgroups_) EXPECT_FALSE(std::filesystem::exists(cgroup));
}

}  // namespace
}  // namespace sandbar::node
