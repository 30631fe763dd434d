#include <sched.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <future>
#include <random>

#include "node/checkpoints/flatten.h"
#include "node/checkpoints/tree_sum.h"
#include "node/kernel/mounts.h"
#include "node/kernel/tree.h"
#include "node/kernel/tree_copy.h"
#include "support/helpers.h"

namespace sandbar::node {
namespace {

namespace fs = std::filesystem;

Result<> copy_folder(const Path& from, const Path& to, IdShift shift = {},
                     const Allowance& allow = {}) {
  create_directory(to);
  return copy_tree(open_file(from, kFolderFlags).value().get(),
                   open_file(to, kFolderFlags).value().get(), shift, allow);
}

struct stat facts_of(const Path& path) {
  struct stat facts{};
  EXPECT_EQ(::lstat(path.c_str(), &facts), 0) << path;
  return facts;
}

class TreeCopies : public testing::Test {
 public:
  TreeCopies() { create_directory(from); }

  TempDir folder;
  Path from = folder.path() / "from";
  Path to = folder.path() / "to";
};

TEST_F(TreeCopies, KeepWhatEachEntryIsAndShiftItsOwners) {
  constexpr uint32_t kBase = 1U << 30U;
  create_directory(from / "sub");
  write_file(from / "sub/tool", "program").value();
  ASSERT_EQ(::chown((from / "sub/tool").c_str(), kBase + 1000, kBase + 5), 0);
  ASSERT_EQ(::chmod((from / "sub/tool").c_str(), 06751), 0);
  ASSERT_EQ(::setxattr((from / "sub/tool").c_str(), "user.note", "a\0b", 3, 0), 0);
  create_hard_link(from / "sub/tool", from / "twin");
  create_symlink(folder.path(), from / "outside");
  ASSERT_EQ(::mkfifo((from / "pipe").c_str(), 0600), 0);

  ASSERT_TRUE(succeeds(copy_folder(from, to, {.from = kBase})));
  const struct stat tool = facts_of(to / "twin");
  EXPECT_EQ(std::tuple(tool.st_uid, tool.st_gid, tool.st_mode),
            std::tuple(1000, 5, S_IFREG | 06751));
  EXPECT_EQ(tool.st_ino, facts_of(to / "sub/tool").st_ino);
  EXPECT_EQ(last_write_time(to / "sub"), last_write_time(from / "sub"));
  EXPECT_EQ(read_xattrs(open_file(to, O_PATH).value().get(), "twin").value(),
            (StringMap{{"user.note", std::string("a\0b", 3)}}));
  EXPECT_EQ(read_symlink(to / "outside"), folder.path());
  EXPECT_TRUE(is_fifo(to / "pipe"));
  EXPECT_EQ(facts_of(to / "pipe").st_uid, 65534) << "the host's root is nobody in a pod";
}

TEST_F(TreeCopies, LeaveHolesAsHoles) {
  constexpr off_t kFar = off_t{1} << 40U;
  const Fd file = open_file(from / "sparse", O_WRONLY | O_CREAT).value();
  ASSERT_EQ(::pwrite(file.get(), "x", 1, kFar / 2), 1);
  ASSERT_EQ(::ftruncate(file.get(), kFar), 0);
  ASSERT_TRUE(succeeds(copy_folder(from, to)));
  EXPECT_EQ(facts_of(to / "sparse").st_size, kFar);
  EXPECT_LT(facts_of(to / "sparse").st_blocks, 64);
  EXPECT_EQ(sum_tree(to).value().sum, sum_tree(from).value().sum);
  EXPECT_EQ(sum_tree(to).value().bytes, 4096);
}

TEST_F(TreeCopies, NameWhereTheyStop) {
  write_file(from / "big", std::string(100'000, 'x')).value();
  const Allowance little = [](uint64_t bytes) {
    return bytes > 5000 ? fail(Code::kNoSpace, "full") : Result<>();
  };
  EXPECT_TRUE(fails(copy_folder(from, to, {}, little), Code::kNoSpace, "\"/big\": full"));

  Path deep = from;
  for (size_t i = 0; i < kDeepestTree; ++i) create_directory(deep /= "d");
  EXPECT_TRUE(succeeds(copy_folder(from, folder.path() / "deepest")));
  EXPECT_TRUE(succeeds(sum_tree(folder.path() / "deepest")));
  create_directory(deep / "d");
  EXPECT_TRUE(fails(copy_folder(from, folder.path() / "deeper"), Code::kTooLarge, "256 deep"));
}

TEST(XattrShift, MovesTheIdsInCapabilitiesAndAccessLists) {
  const auto bytes = [](std::vector<uint32_t> words) {
    return std::string(reinterpret_cast<const char*>(words.data()), words.size() * 4);
  };
  const std::string in_pod = bytes({0x03000001, 0x400, 0, 0, 0, 70000});
  const std::string stored = bytes({0x02000001, 0x400, 0, 0, 0});
  EXPECT_EQ(shift_xattr("security.capability", in_pod, {.from = 70000}), stored);
  EXPECT_EQ(shift_xattr("security.capability", stored, {.to = 70000}), in_pod);
  // The owner's entry has no id; a named user's has.
  EXPECT_EQ(shift_xattr("system.posix_acl_access", bytes({2, 0x60001, ~0U, 0x40002, 70007}),
                        {.from = 70000}),
            bytes({2, 0x60001, ~0U, 0x40002, 7}));
}

// Stacks of layers that a real overlay has written. For a thread with mounts of its own.
class LayerStacks {
 public:
  explicit LayerStacks(unsigned seed) : chance_(seed) {}

  // Makes random changes over `stack`, and gives them as a layer.
  Path write_layer(const std::vector<Path>& stack) {
    const Path own = new_folder();
    const Path top = mount(stack, own);
    for (int i = 0; i < 12; ++i) change(top);
    shown = listing_of(top);
    ::umount2(top.c_str(), 0);
    Path layer = new_folder();
    copy_folder(own / "upper", layer).value();
    return layer;
  }

  StringMap view(const std::vector<Path>& stack) {
    const Path top = mount(stack, new_folder());
    StringMap listing = listing_of(top);
    ::umount2(top.c_str(), 0);
    return listing;
  }

  Path new_folder() {
    Path path = folder_.path() / std::to_string(folders_++);
    create_directory(path);
    return path;
  }

  StringMap shown;  // By the last overlay that was written to.

 private:
  static Path mount(const std::vector<Path>& stack, const Path& own) {
    const std::vector<std::string> lower(stack.rbegin(), stack.rend());
    for (const char* name : {"upper", "work"}) create_directory(own / name);
    mount_new("overlay", own / "top", 0,
              fmt::format("lowerdir={0},upperdir={1}/upper,workdir={1}/work,redirect_dir=on,"
                          "index=off,metacopy=off",
                          join(lower, ":"), own.native()))
        .value();
    return own / "top";
  }

  static StringMap listing_of(const Path& top) {
    StringMap listing;
    for (const auto& entry : fs::recursive_directory_iterator(top)) {
      const Path& path = entry.path();
      listing[path.lexically_relative(top)] = fmt::format(
          "{:o} {}", facts_of(path).st_mode, is_regular_file(path) ? read_file(path).value() : "");
    }
    return listing;
  }

  Path any_path(Path path) {
    for (auto steps = chance_() % 3; steps-- > 0 && is_directory(path);) {
      const auto names = list_folder(path);
      if (!names.empty()) path /= names[chance_() % names.size()];
    }
    return is_directory(path) ? path / std::string(1, static_cast<char>('a' + (chance_() % 3)))
                              : path;
  }

  // Many of these are refused, which is as good as any other outcome.
  void change(const Path& top) {
    std::error_code refused;
    const Path path = any_path(top);
    const auto kind = chance_() % 9;
    if (kind < 3) create_directory(path, refused);
    if (kind == 3) (void)write_file(path, std::to_string(chance_()));
    if (kind == 4) remove_all(path, refused);
    if (kind == 5) ::chmod(path.c_str(), 0700 + (chance_() % 0100));
    if (kind > 5) fs::rename(path, any_path(top), refused);
  }

  TempDir folder_;
  int folders_ = 0;
  std::mt19937 chance_;
};

void check_stacks(unsigned seed) {
  LayerStacks stacks(seed);
  std::vector image{stacks.new_folder()};
  for (int i = 0; i < 2; ++i) image.push_back(stacks.write_layer(image));
  std::vector<Path> stack = image;
  for (int generation = 1; generation <= 6; ++generation) {
    stack.push_back(stacks.write_layer(stack));
    if (generation % 3 == 0) {
      const Path flat = stacks.new_folder();
      flatten_layers(image, std::span(stack).subspan(image.size()), flat).value();
      stack = image;
      stack.push_back(flat);
    }
    ASSERT_EQ(stacks.view(stack), stacks.shown) << "seed " << seed << ", layer " << generation;
  }
}

TEST(SavedLayers, ShowWhatTheOverlayShowedFlattenedOrNot) {
  std::async(std::launch::async, [] {
    ASSERT_EQ(::unshare(CLONE_NEWNS), 0);
    ASSERT_EQ(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    // In memory, since an overlay syncs its upper file system as it is unmounted.
    mount_new("tmpfs", fs::temp_directory_path(), 0).value();
    for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) check_stacks(seed);
  }).get();
}

}  // namespace
}  // namespace sandbar::node
