#include "node/kernel/tree.h"

#include <sys/stat.h>

#include "support/helpers.h"

namespace sandbar::node {
namespace {

class HostileTree : public testing::Test {
 public:
  HostileTree() {
    create_directory(top);
    create_directory(outside);
    write_file(outside / "file", "kept").value();
    create_symlink(outside, top / "absolute");
    create_symlink(Path("../outside"), top / "relative");
    top_fd = open_file(top, O_PATH).value();
  }

  void TearDown() override {
    EXPECT_EQ(list_folder(outside), std::vector<std::string>{"file"});
    EXPECT_EQ(read_file(outside / "file").value(), "kept");
  }

  TempDir folder;
  Path top = folder.path() / "top";
  Path outside = folder.path() / "outside";
  Fd top_fd;
};

TEST_F(HostileTree, ALinkThatLeavesAVolumeIsRefused) {
  for (const char* path : {"absolute/new", "relative/new", "../outside/new"}) {
    EXPECT_TRUE(fails(make_below(top_fd.get(), path, Links::kBeneath, true), Code::kForbidden));
  }
}

TEST_F(HostileTree, ALinkInARootStaysInIt) {
  EXPECT_TRUE(
      fails(make_below(top_fd.get(), "/absolute/a", Links::kAsIfRoot, true), Code::kNotFound));
  create_directory(top / "outside");
  EXPECT_TRUE(succeeds(make_below(top_fd.get(), "/relative/a/b/", Links::kAsIfRoot, false)));
  EXPECT_TRUE(is_regular_file(top / "outside/a/b"));
}

TEST_F(HostileTree, AFileReplacesALinkAndNotItsTarget) {
  create_symlink(outside / "file", top / "hosts");
  EXPECT_TRUE(succeeds(put_file(top_fd.get(), "/hosts", "new", 0644)));
  EXPECT_EQ(read_file(top / "hosts").value(), "new");
}

TEST_F(HostileTree, RemovalGoesDeeperThanAPathAndFollowsNoLink) {
  const std::string name(200, 'd');
  Fd deepest = open_file(top, O_PATH).value();
  for (int depth = 0; depth < 50; ++depth) {
    ASSERT_EQ(::mkdirat(deepest.get(), name.c_str(), 0700), 0);
    deepest = open_file(name, O_PATH, 0, deepest.get()).value();
  }
  EXPECT_TRUE(succeeds(remove_tree(top)));
  EXPECT_FALSE(exists(top));
  EXPECT_TRUE(succeeds(remove_tree(top / "gone")));
}

}  // namespace
}  // namespace sandbar::node
