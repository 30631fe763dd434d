#include "node/images/unpack.h"

#include <rapidcheck.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include <algorithm>

#include "archives.h"
#include "node/images/layer_tree.h"

namespace sandbar::node::images {
namespace {

struct stat status_at(const Path& path) {
  struct stat status{};
  EXPECT_EQ(::lstat(path.c_str(), &status), 0) << path;
  return status;
}

std::string xattr_at(const Path& path, const char* name) {
  std::string value(64, '\0');
  const ssize_t size = ::lgetxattr(path.c_str(), name, value.data(), value.size());
  return size < 0 ? "absent" : value.substr(0, size);
}

std::string listing_of(const Path& root) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    paths.push_back(entry.path().lexically_relative(root));
  }
  std::ranges::sort(paths);
  return join(paths, " ");
}

class UnpackTest : public ImageFixture {
 protected:
  UnpackTest() {
    make_dirs(outside_).value();
    write_file(secret_, "secret").value();
  }

  [[nodiscard]] Path unpacked(const Entries& entries) const {
    return import(oci_archive({entries})).value().layers.at(0);
  }

  // The paths that the kernel shows when it stacks these layers.
  [[nodiscard]] std::string stacked(const std::vector<Entries>& layers) const {
    const TempDir merged;
    const TempDir bottom;
    std::string lower = bottom.path();
    for (const Image image = import(oci_archive(layers)).value();
         const Path& layer : image.layers) {
      lower = fmt::format("{}:{}", layer.native(), lower);
    }
    std::string listing;
    with_private_mounts([&] {
      const std::string options = "lowerdir=" + lower;
      ASSERT_EQ(::mount("overlay", merged.path().c_str(), "overlay", 0, options.c_str()), 0);
      listing = listing_of(merged.path());
    });
    return listing;
  }

  [[nodiscard]] bool outside_is_untouched() const {
    const struct stat secret = status_at(secret_);
    return listing_of(outside_) == "secret" && read_file(secret_).value() == "secret" &&
           secret.st_nlink == 1 && secret.st_mode == (S_IFREG | 0600) &&
           secret.st_mtime != kEntryTime && status_at(outside_).st_mode == (S_IFDIR | 0700) &&
           xattr_at(outside_, "trusted.overlay.opaque") == "absent";
  }

  Path outside_ = temp_.path() / "outside";
  Path secret_ = outside_ / "secret";
};

TEST_F(UnpackTest, KeepsOwnersModesTimesAndLinks) {
  const Path root = unpacked({
      folder_entry("./", 0751),
      folder_entry("tmp/", 01777),
      {.name = "tmp/su", .content = "code", .mode = S_IFREG | 06755, .uid = 1000, .gid = 65'535},
      hard_link_entry("hard", "./tmp/su"),
      {.name = "soft", .content = "/tmp/su", .mode = S_IFLNK | 0777, .uid = 5},
      {.name = "tmp/pipe", .mode = S_IFIFO | 0620},
      {.name = "sparse", .content = "x", .hole = 1 << 20},
  });
  const struct stat su = status_at(root / "tmp/su");
  EXPECT_EQ(su.st_mode, S_IFREG | 06755);
  EXPECT_EQ(su.st_uid, 1000);
  EXPECT_EQ(su.st_gid, 65'535);
  EXPECT_EQ(su.st_ino, status_at(root / "hard").st_ino);
  EXPECT_EQ(status_at(root).st_mode, S_IFDIR | 0751);
  EXPECT_EQ(status_at(root / "tmp").st_mode, S_IFDIR | 01777);
  EXPECT_EQ(status_at(root / "tmp/pipe").st_mode, S_IFIFO | 0620);
  EXPECT_EQ(status_at(root / "soft").st_uid, 5);
  EXPECT_EQ(std::filesystem::read_symlink(root / "soft"), "/tmp/su");
  EXPECT_TRUE(read_file(root / "sparse").value() == "x" + std::string(1 << 20, '\0'));
  for (const char* path : {".", "tmp", "tmp/su", "soft"}) {
    EXPECT_EQ(status_at(root / path).st_mtime, kEntryTime) << path;
  }
}

TEST_F(UnpackTest, AnOwnerThatNoPodHasBecomesNobody) {
  const struct stat file =
      status_at(unpacked({{.name = "a", .uid = 197'609, .gid = 65'536}}) / "a");
  EXPECT_EQ(file.st_uid, 65'534);
  EXPECT_EQ(file.st_gid, 65'534);
}

TEST_F(UnpackTest, KeepsNamesByteForByte) {
  for (const std::string name : {"caf\xc3\xa9", "cafe\xcc\x81", "caf\xe9"}) {
    const Path root = unpacked({{name, "text"}, symlink_entry("link", name)});
    EXPECT_EQ(listing_of(root), name + " link");
    EXPECT_EQ(read_file(root / "link").value(), "text");
  }
}

TEST_F(UnpackTest, KeepsHarmlessXattrsOnly) {
  std::string net_raw(20, '\0');
  net_raw[3] = 2;
  net_raw[5] = 0x20;
  const StringMap dropped = {{"trusted.overlay.opaque", "y"},
                             {"trusted.overlay.redirect", "/etc"},
                             {"user.overlay.opaque", "y"},
                             {"security.selinux", "label"}};
  const Path root = unpacked({
      {.name = "ping", .uid = 1, .xattrs = {{"user.a", "1"}, {"security.capability", net_raw}}},
      {.name = "folder", .mode = S_IFDIR | 0755, .xattrs = dropped},
  });
  EXPECT_EQ(xattr_at(root / "ping", "user.a"), "1");
  EXPECT_EQ(xattr_at(root / "ping", "security.capability"), net_raw);
  for (const auto& [name, value] : dropped) {
    EXPECT_NE(xattr_at(root / "folder", name.c_str()), value) << name;
  }
}

TEST_F(UnpackTest, LeavesOutDevices) {
  EXPECT_EQ(listing_of(unpacked({{.name = "dev/char", .mode = S_IFCHR | 0666},
                                 {.name = "dev/block", .mode = S_IFBLK | 0666},
                                 hard_link_entry("dev/alias", "dev/block")})),
            "dev");
}

TEST_F(UnpackTest, TheLaterOfTwoEntriesWins) {
  const Path root = unpacked({{"a/b/c"}, {"a", "file"}, {"d"}, folder_entry("d"), {"d/e"}});
  EXPECT_EQ(listing_of(root), "a d d/e");
  EXPECT_EQ(read_file(root / "a").value(), "file");
}

TEST_F(UnpackTest, AnUnlistedFolderKeepsItsModeFromBelow) {
  const Image image =
      import(oci_archive({{folder_entry("tmp", 01777)}, {{"x"}}, {{"tmp/new/file"}}})).value();
  EXPECT_EQ(status_at(image.layers[2] / "tmp").st_mode, S_IFDIR | 01777);
  EXPECT_EQ(status_at(image.layers[2] / "tmp/new").st_mode, S_IFDIR | 0755);
  EXPECT_EQ(status_at(image.layers[2] / "tmp").st_mtime, kEntryTime);
}

TEST_F(UnpackTest, AnUnlistedFolderMayBeALink) {
  const Entries bottom = {
      {"usr/bin/sh"}, symlink_entry("bin", "usr/bin"), symlink_entry("usr/sbin", "/../usr/../bin")};
  const std::pair<Entries, const char*> cases[] = {
      {{{"bin/new"}}, "bin usr usr/bin usr/bin/new usr/bin/sh usr/sbin"},
      {{{"usr/sbin/d/new"}}, "bin usr usr/bin usr/bin/d usr/bin/d/new usr/bin/sh usr/sbin"},
      {{{"bin/.wh.sh"}}, "bin usr usr/bin usr/sbin"},
      {{symlink_entry("own", "usr"), {"own/a"}, hard_link_entry("b", "own/a")},
       "b bin own usr usr/a usr/bin usr/bin/sh usr/sbin"},
      {{folder_entry("bin"), {"bin/new"}}, "bin bin/new usr usr/bin usr/bin/sh usr/sbin"},
      {{{".wh.bin"}, {"bin/new"}}, "bin bin/new usr usr/bin usr/bin/sh usr/sbin"},
  };
  for (const auto& [top, expected] : cases) {
    EXPECT_EQ(stacked({bottom, top}), expected) << top[0].name;
  }
}

TEST_F(UnpackTest, OverlayfsHonoursTheWhiteouts) {
  const Entries bottom = {{"a"}, {"d/old"}};
  const std::pair<Entries, const char*> cases[] = {
      {{{".wh.a"}}, "d d/old"},
      {{{".wh.d"}}, "a"},
      {{{"d/.wh.old"}}, "a d"},
      {{{"d/new"}, {"d/.wh..wh..opq"}}, "a d d/new"},
      {{{".wh.d"}, {"d/new"}}, "a d d/new"},
      {{{".wh.d"}, folder_entry("d")}, "a d"},
      {{{"d/new"}, {".wh.d"}}, "a d d/new"},
      {{{"a"}, {".wh.a"}}, "a d d/old"},
      {{{"d/.wh..wh..opq"}, {"d/.wh.old"}}, "a d"},
      {{{"d/.wh.old"}, {"d/.wh..wh..opq"}}, "a d"},
      {{{"d/.wh.old"}, {".wh.d"}}, "a d"},
      {{{"d/.wh.old"}, {".wh..wh..opq"}}, "d"},
      {{{.name = "a", .mode = S_IFCHR | 0666}}, "d d/old"},
      {{{"e/.wh.never"}}, "a d d/old e"},
      {{{".wh..wh..opq"}, {"new"}}, "new"},
      {{{".wh..wh.plnk/1"}}, "a d d/old"},
      {bottom, "a d d/old"},
  };
  for (const auto& [top, expected] : cases) {
    EXPECT_EQ(stacked({bottom, top}), expected) << top[0].name;
  }
}

TEST_F(UnpackTest, RefusesEntriesThatReachOutside) {
  const TarEntry door = symlink_entry("door", outside_);
  const std::pair<Entries, const char*> cases[] = {
      {{{"../../../outside/new"}}, "may not hold"},
      {{{"a/../../../../outside/new"}}, "may not hold"},
      {{symlink_entry("loop", "loop"), {"loop/new"}}, "more than 40 links"},
      {{{"file"}, {"file/new"}}, "not a folder"},
      {{{".wh."}}, "names no entry"},
      {{door, hard_link_entry("copy", "door/secret")}, "not a file of this layer"},
      {{hard_link_entry("copy", secret_)}, "not a file of this layer"},
      {{hard_link_entry("copy", "../../../outside/secret")}, "may not hold"},
      {{symlink_entry(".", outside_)}, "root must be a folder"},
      {{{".wh..."}}, "names no entry"},
      {{{.name = "a", .uid = UINT32_MAX}}, "out of range"},
  };
  for (const auto& [entries, fragment] : cases) {
    EXPECT_TRUE(fails(import(oci_archive({entries})), Code::kInvalid, fragment));
    EXPECT_TRUE(outside_is_untouched()) << entries.back().name;
    EXPECT_EQ(stored(), std::vector<std::string>());
  }
}

TEST_F(UnpackTest, ALinkLeadsNoHigherThanTheLayersRoot) {
  for (const std::string& target : {outside_.string(), "../../../../.." + outside_.string()}) {
    const Path root = unpacked({{"door/first"},
                                symlink_entry("door", target),
                                {"door/.wh.secret"},
                                {"door/.wh..wh..opq"},
                                {"door/new"}});
    EXPECT_EQ(listing_of(root / outside_.relative_path()), "new");
    EXPECT_TRUE(outside_is_untouched());
  }
}

TEST_F(UnpackTest, AnAbsoluteNameStartsAtTheLayersRoot) {
  EXPECT_EQ(read_file(unpacked({{secret_, "own"}}) / secret_.relative_path()).value(), "own");
  EXPECT_TRUE(outside_is_untouched());
}

TEST_F(UnpackTest, NoSequenceOfEntriesReachesOutside) {
  Entries pieces = {
      {"a/secret", "new"}, {"a/b/new"}, {"a/.wh.secret"}, {"a/.wh..wh..opq"}, {".wh.a"}};
  for (const char* name : {"a", "b", "a/b"}) {
    pieces.insert(pieces.end(), {{name, "new"},
                                 {.name = name, .mode = S_IFIFO | 0777},
                                 folder_entry(name),
                                 symlink_entry(name, outside_),
                                 symlink_entry(name, secret_),
                                 hard_link_entry(name, "a"),
                                 hard_link_entry(name, "a/secret")});
  }
  EXPECT_TRUE(rc::check([&] {
    Entries entries;
    const auto any_piece = rc::gen::resize(100, rc::gen::inRange<size_t>(0, pieces.size()));
    for (const size_t i : *rc::gen::container<std::vector<size_t>>(6, any_piece)) {
      entries.push_back(pieces[i]);
    }
    const TempDir parent;
    const std::string tar = tar_of(entries);
    std::string_view unread = tar;
    const auto result = unpack_layer([&] { return std::exchange(unread, {}); },
                                     parent.path() / "root", {}, limits_);
    RC_ASSERT(result.has_value() || result.failed_with(Code::kInvalid));
    RC_ASSERT(outside_is_untouched());
  }));
}

}  // namespace
}  // namespace sandbar::node::images
