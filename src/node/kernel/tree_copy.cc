#include "node/kernel/tree_copy.h"

#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "node/kernel/tree.h"

namespace sandbar::node {
namespace {

constexpr off_t kCopyStretch = off_t{8} << 20U;
constexpr uint64_t kEntryBytes = 4096;

class TreeCopy {
 public:
  TreeCopy(int top, IdShift shift, const Allowance& allow)
      : top_(top), shift_(shift), allow_(allow) {}

  Result<> run(int from) {
    struct stat facts{};
    if (::fstat(from, &facts) != 0) return os_fail("read a folder");
    auto copied = fill(from, top_);
    if (!copied) return copied.error().within(quote("/" + join(steps_, "/")));
    return copy_attributes(from, top_, ".", facts, shift_);
  }

 private:
  // A failure leaves in `steps_` where it was.
  Result<> fill(int from, int to) {
    if (steps_.size() > kDeepestTree) {
      return fail(Code::kTooLarge, "folders nest over {} deep", kDeepestTree);
    }
    TRY_ASSIGN(const auto names, read_folder(from));
    for (const std::string& name : names) {
      steps_.push_back(name);
      TRY(copy_entry(from, to, name));
      steps_.pop_back();
    }
    return {};
  }

  Result<> copy_entry(int from, int to, const std::string& name) {
    if (allow_) TRY(allow_(kEntryBytes));
    struct stat facts{};
    if (::fstatat(from, name.c_str(), &facts, AT_SYMLINK_NOFOLLOW) != 0) return os_fail("read it");
    // All whiteouts of an overlay may be one inode, which says nothing.
    if (facts.st_nlink > 1 && !S_ISDIR(facts.st_mode) && !S_ISCHR(facts.st_mode)) {
      const auto [first, is_new] = linked_.try_emplace(facts.st_ino, steps_);
      if (!is_new) return link_to(first->second, to, name);
    }
    TRY(copy_content(from, to, name, facts));
    return copy_attributes(from, to, name, facts, shift_);
  }

  Result<> copy_content(int from, int to, const std::string& name, const struct stat& facts) {
    if (S_ISREG(facts.st_mode)) return copy_file(from, to, name, facts.st_size);
    if (S_ISDIR(facts.st_mode)) {
      if (::mkdirat(to, name.c_str(), 0700) != 0) return os_fail("create it");
      TRY_ASSIGN(const Fd source, open_file(name, kFolderFlags, 0, from));
      TRY_ASSIGN(const Fd target, open_file(name, kFolderFlags, 0, to));
      return fill(source.get(), target.get());
    }
    if (S_ISLNK(facts.st_mode)) {
      TRY_ASSIGN(const std::string target, read_link(from, name));
      return ::symlinkat(target.c_str(), to, name.c_str()) == 0 ? Result<>() : os_fail("create it");
    }
    if (::mknodat(to, name.c_str(), facts.st_mode, facts.st_rdev) != 0) return os_fail("create it");
    return {};
  }

  Result<> copy_file(int from, int to, const std::string& name, off_t size) {
    TRY_ASSIGN(const Fd source, open_file(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0, from));
    TRY_ASSIGN(const Fd target, open_file(name, O_WRONLY | O_CREAT | O_EXCL, 0600, to));
    if (::ftruncate(target.get(), size) != 0) return os_fail("size it");
    return for_each_extent(source.get(), [&](off_t at, off_t end) -> Result<> {
      if (::lseek(target.get(), at, SEEK_SET) < 0) return os_fail("write it");
      while (at < end) {
        const off_t stretch = std::min(end - at, kCopyStretch);
        if (allow_) TRY(allow_(stretch));
        const ssize_t sent = ::sendfile(target.get(), source.get(), &at, stretch);
        if (sent < 0) return os_fail("copy it");
        if (sent == 0) return fail(Code::kConflict, "it is being changed");
      }
      return {};
    });
  }

  // Step by step, since a path may be longer than a system call takes.
  Result<> link_to(const std::vector<std::string>& first, int to, const std::string& name) const {
    TRY_ASSIGN(Fd folder, open_file(".", kFolderFlags, 0, top_));
    for (size_t i = 0; i + 1 < first.size(); ++i) {
      TRY_ASSIGN(folder, open_file(first[i], kFolderFlags, 0, folder.get()));
    }
    if (::linkat(folder.get(), first.back().c_str(), to, name.c_str(), 0) == 0) return {};
    return os_fail("link it");
  }

  int top_;
  IdShift shift_;
  const Allowance& allow_;
  std::vector<std::string> steps_;
  std::map<ino_t, std::vector<std::string>> linked_;
};

}  // namespace

Result<> copy_tree(int from, int to, IdShift shift, const Allowance& allow) {
  return TreeCopy(to, shift, allow).run(from);
}

Result<> for_each_extent(int file, const std::function<Result<>(off_t from, off_t to)>& visit) {
  for (off_t at = 0; (at = ::lseek(file, at, SEEK_DATA)) >= 0;) {
    const off_t end = ::lseek(file, at, SEEK_HOLE);
    if (end < 0) break;
    TRY(visit(at, end));
    at = end;
  }
  return errno == ENXIO ? Result<>() : os_fail("read it");
}

}  // namespace sandbar::node
