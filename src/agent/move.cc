#include "agent/move.h"

#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>

#include "agent/bounds.h"
#include "agent/tree.h"
#include "agent/waits.h"
#include "base/text.h"

namespace sandbar::agent {
namespace {

// A name in an open folder.
struct FolderSpot {
  int folder = AT_FDCWD;
  std::string name;
};

// As far as the other file system takes them.
void copy_attributes(int from, int to) {
  std::string names(std::max<ssize_t>(::flistxattr(from, nullptr, 0), 0), '\0');
  if (::flistxattr(from, names.data(), names.size()) <= 0) return;
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string_view name : split(names, '\0')) {
    const std::string terminated(name);
    const ssize_t size = ::fgetxattr(from, terminated.c_str(), value.data(), value.size());
    if (size >= 0) ::fsetxattr(to, terminated.c_str(), value.data(), size, 0);
  }
}

// An agent that is not root cannot give files away, and then they lose their set-id bits.
Result<> copy_status(const struct stat& status, const FolderSpot& to) {
  const char* name = to.name.c_str();
  const bool owned =
      ::fchownat(to.folder, name, status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW) == 0;
  const std::array times{status.st_atim, status.st_mtim};
  ::utimensat(to.folder, name, times.data(), AT_SYMLINK_NOFOLLOW);
  const mode_t mode = status.st_mode & (owned ? 07777U : 01777U);
  if (S_ISLNK(status.st_mode) || ::fchmodat(to.folder, name, mode, 0) == 0) return {};
  return os_fail("set the mode of {}", quote(to.name));
}

Result<> copy_special(const struct stat& status, const FolderSpot& from, const FolderSpot& to) {
  if (!S_ISLNK(status.st_mode)) {
    if (::mknodat(to.folder, to.name.c_str(), status.st_mode, status.st_rdev) == 0) return {};
    return os_fail("copy {}", quote(from.name));
  }
  std::string target(PATH_MAX, '\0');
  if (::readlinkat(from.folder, from.name.c_str(), target.data(), target.size() - 1) < 0 ||
      ::symlinkat(target.c_str(), to.folder, to.name.c_str()) != 0) {
    return os_fail("copy the link {}", quote(from.name));
  }
  return {};
}

struct TreeCopy {
  Pacer pacer;
  dev_t device = 0;  // Of the source's parent.

  Task<Result<>> copy_file(FolderSpot from, FolderSpot to) {
    CO_TRY_ASSIGN(const Fd source,
                  open_file(from.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0, from.folder));
    CO_TRY_ASSIGN(const Fd copy, open_file(to.name, O_WRONLY | O_CREAT | O_EXCL, 0600, to.folder));
    for (ssize_t sent = 1; sent != 0;) {
      sent = ::sendfile(copy.get(), source.get(), nullptr, kMebibyte);
      if (sent < 0) co_return os_fail("copy {}", quote(from.name));
      co_await pacer.breathe();
    }
    copy_attributes(source.get(), copy.get());
    co_return Result<>();
  }

  // NOLINTNEXTLINE(misc-no-recursion): to kMaxTreeDepth.
  Task<Result<>> copy_folder(FolderSpot from, FolderSpot to, size_t level) {
    if (::mkdirat(to.folder, to.name.c_str(), 0700) != 0) {
      co_return os_fail("copy {}", quote(from.name));
    }
    CO_TRY_ASSIGN(const Fd source, open_folder(from.name, /*follow_link=*/false, from.folder));
    CO_TRY_ASSIGN(const Fd copy, open_folder(to.name, /*follow_link=*/false, to.folder));
    copy_attributes(source.get(), copy.get());
    for (;;) {
      CO_TRY_ASSIGN(const auto items, read_folder(source.get()));
      if (items.empty()) co_return Result<>();
      for (const FolderItem& item : items) {
        FolderSpot inner_from{source.get(), item.name};
        FolderSpot inner_to{copy.get(), item.name};
        CO_TRY(co_await copy_item(std::move(inner_from), std::move(inner_to), level + 1));
        co_await pacer.breathe();
      }
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): to kMaxTreeDepth.
  Task<Result<>> copy_item(FolderSpot from, FolderSpot to, size_t level) {
    struct stat status{};
    if (::fstatat(from.folder, from.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      co_return os_fail("read {}", quote(from.name));
    }
    if (S_ISREG(status.st_mode)) {
      CO_TRY(co_await copy_file(from, to));
    } else if (!S_ISDIR(status.st_mode)) {
      CO_TRY(copy_special(status, from, to));
    } else if (status.st_dev != device) {
      co_return fail(Code::kInvalid, "{} is a mount point", quote(from.name));
    } else if (level > kMaxTreeDepth) {
      co_return fail(Code::kExhausted, "the tree is more than {} directories deep", kMaxTreeDepth);
    } else {
      CO_TRY(co_await copy_folder(from, to, level));
    }
    co_return copy_status(status, to);
  }
};

Task<Result<>> move_by_copy(Executor& executor, std::string source, std::string destination) {
  struct stat parent{};
  const Path source_folder = Path(source).parent_path();
  if (::stat(source_folder.c_str(), &parent) != 0 ||
      ::faccessat(AT_FDCWD, source_folder.c_str(), W_OK, AT_EACCESS) != 0) {
    co_return os_fail("change {}", quote(source_folder.native()));
  }
  TreeCopy copy{Pacer(executor), parent.st_dev};
  const FolderSpot from{.name = source};
  const FolderSpot draft{.name = Path(destination).parent_path() /
                                 (".move-" + random_name(executor, 12))};
  Result<> copied = co_await copy.copy_item(from, draft, 0);
  if (copied && ::rename(draft.name.c_str(), destination.c_str()) != 0) copied = os_fail("rename");
  if (copied) co_return co_await remove_tree(executor, source);
  (void)co_await remove_tree(executor, draft.name);
  co_return copied;
}

}  // namespace

Task<Result<>> move_tree(Executor& executor, std::string source, std::string destination) {
  if (::rename(source.c_str(), destination.c_str()) == 0) co_return Result<>();
  const int cause = errno;
  const std::string attempt = fmt::format("move {} to {}", quote(source), quote(destination));
  if (cause != EXDEV) co_return from_errno(cause, attempt);
  const Result<> moved = co_await move_by_copy(executor, source, destination);
  if (!moved) co_return moved.error().within(attempt);
  co_return Result<>();
}

}  // namespace sandbar::agent
