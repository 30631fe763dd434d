#include "node/kernel/tree.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "base/text.h"

namespace sandbar::node {
namespace {

Fd resolve_below(int top, const Path& path, Links links) {
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  how.resolve |= links == Links::kAsIfRoot ? RESOLVE_IN_ROOT : RESOLVE_BENEATH;
  // A rename or a mount anywhere on the machine makes a walk through ".." give up.
  for (int tries = 1;; ++tries) {
    Fd found(static_cast<int>(::syscall(SYS_openat2, top, path.c_str(), &how, sizeof how)));
    if (found || errno != EAGAIN || tries == 1000) return found;
  }
}

ino_t inode_of(const Fd& file) {
  struct stat facts{};
  ::fstat(file.get(), &facts);
  return facts.st_ino;
}

}  // namespace

Result<Fd> make_below(int top, const Path& path, Links links, bool folder, mode_t mode) {
  const Path inner =
      path.has_filename() ? path.relative_path() : path.parent_path().relative_path();
  Fd found = resolve_below(top, inner.empty() ? "." : inner, links);
  if (!found && errno == ENOENT && !inner.empty()) {
    TRY_ASSIGN(const Fd parent, make_below(top, inner.parent_path(), links, true, mode));
    const Path name = inner.filename();
    const int made = folder ? ::mkdirat(parent.get(), name.c_str(), mode)
                            : ::mknodat(parent.get(), name.c_str(), S_IFREG | 0644, 0);
    if (made != 0 && errno != EEXIST) return os_fail("create {}", path.native());
    found = resolve_below(top, inner, links);
  }
  if (found) return found;
  if (errno == EXDEV) return fail(Code::kForbidden, "{} leads outside its volume", path.native());
  return os_fail("find {}", path.native());
}

Result<Fd> find_mount_below(int top, const Path& path) {
  Fd found = resolve_below(top, path, Links::kAsIfRoot);
  struct statx facts{};
  if (found && ::statx(found.get(), "", AT_EMPTY_PATH, 0, &facts) == 0 &&
      (facts.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    return found;
  }
  return fail(Code::kNotFound, "nothing is mounted at {}", quote(path.native()));
}

Result<Fd> put_file(int top, const Path& path, std::string_view bytes, mode_t mode) {
  TRY_ASSIGN(const Fd parent, make_below(top, path.parent_path(), Links::kAsIfRoot, true));
  ::unlinkat(parent.get(), path.filename().c_str(), 0);
  TRY_ASSIGN(Fd file, open_file(path.filename(), O_WRONLY | O_CREAT | O_EXCL, mode, parent.get()));
  if (auto done = write_all(file.get(), bytes); !done) return done.error().within(path.native());
  return file;
}

Result<> remove_tree(const Path& path) {
  // One descriptor at a time, so that depth costs neither stack nor descriptors.
  struct Level {
    ino_t inode;
    std::vector<std::string> left;
  };
  auto parent = open_file(path.parent_path(), O_RDONLY | O_DIRECTORY);
  if (parent.failed_with(Code::kNotFound)) return {};
  TRY_ASSIGN(Fd here, std::move(parent));
  std::vector<Level> levels{{inode_of(here), {path.filename()}}};

  while (!levels.front().left.empty()) {
    int flags = 0;
    if (levels.back().left.empty()) {
      levels.pop_back();
      TRY_ASSIGN(here, open_file("..", O_RDONLY | O_DIRECTORY, 0, here.get()));
      if (inode_of(here) != levels.back().inode) {
        return fail(Code::kConflict, "remove {}: it is being changed", path.native());
      }
      flags = AT_REMOVEDIR;
    }
    const std::string& name = levels.back().left.back();
    if (::unlinkat(here.get(), name.c_str(), flags) == 0 || errno == ENOENT) {
      levels.back().left.pop_back();
      continue;
    }
    if (errno != EISDIR) return os_fail("remove {}", path.native());
    TRY_ASSIGN(here, open_file(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, here.get()));
    TRY_ASSIGN(auto names, read_folder(here.get()));
    levels.push_back({inode_of(here), std::move(names)});
  }
  return {};
}

std::vector<std::string> list_folder(const Path& path, int dir) {
  auto names = read_folder(path, dir);
  return names ? std::move(*names) : std::vector<std::string>();
}

Result<std::vector<std::string>> read_folder(const Path& path, int dir) {
  const auto opened = open_file(path, O_PATH | O_DIRECTORY, 0, dir);
  auto names = opened ? read_folder(opened->get()) : opened.error();
  if (names.failed_with(Code::kNotFound)) return std::vector<std::string>();
  return names;
}

Result<std::vector<std::string>> read_folder(int folder) {
  TRY_ASSIGN(Fd opened, open_file(".", O_RDONLY | O_DIRECTORY, 0, folder));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(opened.get()), &::closedir);
  if (!stream) return os_fail("read a folder");
  opened.release();
  std::vector<std::string> names;
  for (;;) {
    errno = 0;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
    const dirent* entry = ::readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return os_fail("read a folder");
  std::ranges::sort(names);
  return names;
}

Result<std::string> read_link(int folder, const std::string& name) {
  std::string target(PATH_MAX, '\0');
  const ssize_t size = ::readlinkat(folder, name.c_str(), target.data(), target.size());
  if (size < 0) return os_fail("read a link");
  target.resize(size);
  return target;
}

}  // namespace sandbar::node
