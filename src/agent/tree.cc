#include "agent/tree.h"

#include <unistd.h>

#include <algorithm>

#include "agent/bounds.h"
#include "agent/waits.h"
#include "base/text.h"

namespace sandbar::agent {
namespace {

Error too_deep() {
  return fail(Code::kExhausted, "the tree is more than {} directories deep", kMaxTreeDepth);
}

Task<Result<std::vector<FolderItem>>> sorted_items(Pacer& pacer, Fd folder) {
  std::vector<FolderItem> all;
  for (;;) {
    CO_TRY_ASSIGN(auto items, read_folder(folder.get()));
    if (items.empty()) break;
    std::ranges::move(items, std::back_inserter(all));
    if (all.size() > kMaxListedEntries) {
      co_return fail(Code::kExhausted, "a directory has more than {} entries", kMaxListedEntries);
    }
    co_await pacer.breathe();
  }
  std::ranges::sort(all, {}, &FolderItem::name);
  co_return all;
}

struct TreeWalk {
  Pacer pacer;
  std::string root;
  size_t depth = 0;
  Visitor visit;

  // NOLINTNEXTLINE(misc-no-recursion): to kMaxTreeDepth.
  Task<Result<>> descend(std::string relative, size_t level) {
    if (level > kMaxTreeDepth) co_return too_deep();
    auto folder = open_folder(join_path(root, relative), /*follow_link=*/level == 1);
    if (!folder && (level == 1 || folder.failed_with(Code::kExhausted))) co_return folder.error();
    if (!folder) co_return {};
    CO_TRY_ASSIGN(auto items, co_await sorted_items(pacer, std::move(*folder)));
    for (const FolderItem& found : items) {
      const FolderItem item{join_path(relative, found.name), found.is_folder};
      CO_TRY(visit(item));
      if (item.is_folder && level < depth) CO_TRY(co_await descend(item.name, level + 1));
      co_await pacer.breathe();
    }
    co_return {};
  }
};

Result<> unlink_item(int parent, const std::string& name, int flags) {
  if (::unlinkat(parent, name.c_str(), flags) == 0 || errno == ENOENT || errno == ENOTDIR)
    return {};
  return os_fail("unlink {}", quote(name));
}

// Goes by descriptors, so that a folder swapped for a link meanwhile leads nowhere else.
// NOLINTNEXTLINE(misc-no-recursion): to kMaxTreeDepth.
Task<Result<>> remove_item(Pacer& pacer, int parent, std::string name, size_t level) {
  if (level > kMaxTreeDepth) co_return too_deep();
  const Result<> unlinked = unlink_item(parent, name, 0);
  if (unlinked) co_return {};
  const auto folder = open_folder(name, /*follow_link=*/false, parent);
  if (folder.failed_with(Code::kInvalid)) co_return unlinked;
  if (!folder) co_return folder.error();
  for (;;) {
    CO_TRY_ASSIGN(const auto items, read_folder(folder->get()));
    if (items.empty()) co_return unlink_item(parent, name, AT_REMOVEDIR);
    for (const FolderItem& item : items) {
      CO_TRY(co_await remove_item(pacer, folder->get(), item.name, level + 1));
      co_await pacer.breathe();
    }
  }
}

}  // namespace

Result<> make_folder(const std::string& path, const Account& owner) {
  if (::mkdir(path.c_str(), 0755) == 0) {
    TRY_ASSIGN(const Fd folder, open_folder(path, /*follow_link=*/false));
    return give_to(owner, folder.get());
  }
  const int cause = errno;
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
    return fail(Code::kAlreadyExists, "directory {} already exists", quote(path));
  }
  if (cause != EEXIST) return from_errno(cause, "create directory " + quote(path));
  return fail(Code::kInvalid, "path {} exists and is not a directory", quote(path));
}

Result<> make_parents(const std::string& path, const Account& owner) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    auto made = make_folder(path.substr(0, end), owner);
    if (!made && !made.failed_with(Code::kAlreadyExists)) return made;
  }
  return {};
}

Task<Result<>> walk_tree(Executor& executor, std::string root, size_t depth, Visitor visit) {
  TreeWalk walk{Pacer(executor), std::move(root), depth, std::move(visit)};
  co_return co_await walk.descend("", 1);
}

Task<Result<>> remove_tree(Executor& executor, std::string path) {
  Pacer pacer(executor);
  const Result<> removed = co_await remove_item(pacer, AT_FDCWD, path, 0);
  if (!removed) co_return removed.error().within("remove " + quote(path));
  co_return {};
}

}  // namespace sandbar::agent
