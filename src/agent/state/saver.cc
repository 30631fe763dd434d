#include "agent/state/saver.h"

#include <linux/limits.h>
#include <unistd.h>

#include <map>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "agent/state/saved_entry.h"
#include "agent/waits.h"
#include "base/state_protocol.h"

namespace sandbar::agent {
namespace {

using state_protocol::append_record;
using state_protocol::Record;

// One thing in the tree.
struct Found {
  int parent = AT_FDCWD;
  std::string name;
  std::string path;
  size_t level = 0;
  bool whole = false;  // It is in a folder that the image may have elsewhere.
  struct stat status{};
};

class Saver {
 public:
  Saver(Executor& executor, const FolderIndex& index, ChangeSink send)
      : pacer_(executor), index_(index), send_(std::move(send)) {}

  Task<Result<>> run() {
    const Result<> walked = co_await save_root();
    if (broken_) co_return walked;
    if (walked) {
      append_record(out_, Record::kEnd);
    } else {
      const Error cause = walked.error().within("save " + quote(at_));
      append_record(out_, Record::kFailure,
                    fmt::format("{}{}", http_status(cause.code), cause.message));
    }
    CO_TRY(co_await send_(out_));
    co_return walked;
  }

 private:
  struct FirstLink {
    std::string path;
    nlink_t unseen = 0;
  };

  Task<Result<>> save_root() {
    CO_TRY_ASSIGN(view_, RootView::look());
    CO_TRY_ASSIGN(const Fd root, open_folder("/", /*follow_link=*/false));
    Found top{.parent = root.get(), .name = ".", .path = "/"};
    if (::fstat(root.get(), &top.status) != 0) co_return os_fail("look at it");
    co_return co_await save_folder(top);
  }

  void add(Record type, std::string_view payload = {}) {
    for (const std::string& entry : passages_) append_record(out_, Record::kPassage, entry);
    passages_.clear();
    append_record(out_, type, payload);
  }

  Result<> add_entry(Record type, const Found& found, std::string target = {}) {
    TRY_ASSIGN(const StringMap attributes, read_attributes(found.parent, found.name));
    for (const auto& [name, value] : attributes) {
      add(Record::kAttribute, std::string(name).append(1, '\0').append(value));
    }
    SavedEntry entry = SavedEntry::of(found.name, found.status);
    entry.target = std::move(target);
    add(type, entry.encode());
    return {};
  }

  Task<Result<>> flush_if_full() {
    co_await pacer_.breathe();
    if (out_.size() < kFileChunkBytes) co_return Result<>();
    const Result<> sent = co_await send_(out_);
    broken_ = !sent;
    out_.clear();
    co_return sent;
  }

  // NOLINTNEXTLINE(misc-no-recursion): to kMaxTreeDepth.
  Task<Result<>> save_folder(const Found& found) {
    if (found.level > kMaxTreeDepth) {
      co_return fail(Code::kTooLarge, "it is more than {} directories deep", kMaxTreeDepth);
    }
    const bool changed = found.level == 0 || found.whole || view_.changed(found.status);
    const auto folder = open_folder(found.name, /*follow_link=*/false, found.parent);
    if (!changed && folder.failed_with(Code::kForbidden)) co_return Result<>();
    CO_TRY(folder);
    const bool whole = found.whole || (changed && found.level > 0 && view_.folders_move &&
                                       !index_.in_place(found.path, found.status));
    if (changed) {
      CO_TRY(add_entry(Record::kFolder, found));
    } else {
      passages_.push_back(SavedEntry::of(found.name, found.status).encode());
    }
    for (;;) {
      CO_TRY_ASSIGN(auto items, read_folder(folder->get()));
      if (items.empty()) break;
      for (const FolderItem& item : items) {
        Found below{folder->get(), item.name, join_path(found.path, item.name), found.level + 1,
                    whole};
        CO_TRY(co_await save_item(below, changed));
        CO_TRY(co_await flush_if_full());
      }
    }
    if (passages_.empty()) {
      add(Record::kLeave);
    } else {
      passages_.pop_back();
    }
    co_return Result<>();
  }

  // `listed` says that its folder names all that it holds.
  // NOLINTNEXTLINE(misc-no-recursion): to kMaxTreeDepth.
  Task<Result<>> save_item(Found& found, bool listed) {
    at_ = found.path;
    const bool spared = view_.spares(found.path);
    if (!spared &&
        ::fstatat(found.parent, found.name.c_str(), &found.status, AT_SYMLINK_NOFOLLOW) != 0) {
      if (errno == ENOENT || (errno == EACCES && !listed)) co_return Result<>();
      co_return os_fail("look at it");
    }
    if (spared || S_ISSOCK(found.status.st_mode)) {
      if (listed) add(Record::kSpared, found.name);
      co_return Result<>();
    }
    const bool changed = found.whole || view_.changed(found.status);
    if (!changed && listed) add(Record::kKept, found.name);
    if (S_ISDIR(found.status.st_mode) && (changed || !view_.changes_show_above)) {
      co_return co_await save_folder(found);
    }
    if (!changed) co_return Result<>();
    CO_TRY_ASSIGN(const bool linked, add_hard_link(found));
    if (linked) co_return Result<>();
    if (S_ISREG(found.status.st_mode)) co_return co_await save_file(found);
    if (!S_ISLNK(found.status.st_mode)) co_return add_entry(Record::kNode, found);
    std::string target(PATH_MAX, '\0');
    const ssize_t size = ::readlinkat(found.parent, found.name.c_str(), target.data(), PATH_MAX);
    if (size < 0) co_return os_fail("read the link");
    co_return add_entry(Record::kSymlink, found, target.substr(0, size));
  }

  // False if this is the first of its names.
  Result<bool> add_hard_link(const Found& found) {
    if (found.status.st_nlink < 2) return false;
    const auto [link, is_first] = links_.try_emplace({found.status.st_dev, found.status.st_ino},
                                                     found.path, found.status.st_nlink - 1);
    const size_t cost = link->second.path.size() + 2 * sizeof(*link);
    if (is_first) {
      link_bytes_ += cost;
      if (link_bytes_ <= kMaxHardLinkBytes) return false;
      return fail(Code::kTooLarge, "the names of files with hard links take more than {} MiB",
                  kMaxHardLinkBytes / kMebibyte);
    }
    add(Record::kHardLink, found.name + '\0' + link->second.path);
    if (--link->second.unseen == 0) {
      link_bytes_ -= cost;
      links_.erase(link);
    }
    return true;
  }

  Task<Result<>> save_file(const Found& found) {
    const Fd file(::openat(found.parent, found.name.c_str(),
                           O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
    if (!file) co_return os_fail("open it");
    CO_TRY(add_entry(Record::kFile, found));
    const off_t size = found.status.st_size;
    for (off_t at = 0, hole = 0; at < size;) {
      if (at == hole) {
        const off_t data = ::lseek(file.get(), at, SEEK_DATA);
        if (data < 0 && errno == ENXIO) break;
        at = std::max(at, data);  // Not every filesystem tells.
        hole = ::lseek(file.get(), at, SEEK_HOLE);
        if (hole <= at || hole > size) hole = size;
        if (at >= size) break;
      }
      chunk_.clear();
      state_protocol::append_number(chunk_, at, 8);
      chunk_.resize(8 + std::min<size_t>(hole - at, kFileChunkBytes));
      const ssize_t count = ::pread(file.get(), &chunk_[8], chunk_.size() - 8, at);
      if (count < 0) co_return os_fail("read it");
      if (count == 0) break;
      add(Record::kData, std::string_view(chunk_).substr(0, 8 + count));
      at += count;
      CO_TRY(co_await flush_if_full());
    }
    co_return Result<>();
  }

  Pacer pacer_;
  const FolderIndex& index_;
  ChangeSink send_;
  RootView view_;
  std::string at_ = "/";  // For a failure to name.
  std::string out_;
  std::string chunk_;
  bool broken_ = false;
  std::vector<std::string> passages_;  // Entered, and left out unless a change turns up below.
  std::map<std::pair<dev_t, ino_t>, FirstLink> links_;
  size_t link_bytes_ = 0;
};

}  // namespace

Task<Result<>> save_changes(Executor& executor, const FolderIndex& index, ChangeSink send) {
  Saver saver(executor, index, std::move(send));
  co_return co_await saver.run();
}

}  // namespace sandbar::agent
