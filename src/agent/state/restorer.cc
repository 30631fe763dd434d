#include "agent/state/restorer.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "agent/state/root_view.h"
#include "agent/state/saved_entry.h"
#include "agent/waits.h"
#include "base/state_protocol.h"

namespace sandbar::agent {
namespace {

using state_protocol::Record;

// A folder or a file that is being filled. It gets its attributes after that.
struct Unfinished {
  Fd fd;
  std::string path;
  SavedEntry entry;
  StringMap attributes;
  bool listed = false;        // All that it is to hold gets named.
  bool applies = true;        // False for a passage that was there already.
  std::vector<size_t> names;  // Their hashes.
};

size_t hash_of_name(std::string_view name) { return std::hash<std::string_view>()(name); }

// The mode is 0 if nothing is there.
mode_t mode_at(int folder, const std::string& name, int flags = AT_SYMLINK_NOFOLLOW) {
  struct stat status{};
  return ::fstatat(folder, name.c_str(), &status, flags) == 0 ? status.st_mode : 0;
}

// A user other than root must open up even its own folders. Where that fails, what follows says so.
void make_folder_writable(int parent, const std::string& name) {
  const mode_t mode = mode_at(parent, name);
  if (::geteuid() != 0 && S_ISDIR(mode) && (mode & S_IRWXU) != S_IRWXU) {
    ::fchmodat(parent, name.c_str(), (mode & ALLPERMS) | S_IRWXU, 0);
  }
}

class Restorer {
 public:
  Restorer(Executor& executor, RootView view, bool same_image)
      : executor_(executor), pacer_(executor), view_(std::move(view)), same_image_(same_image) {}

  Task<Result<>> run(net::Exchange& exchange) {
    state_protocol::RecordDecoder decoder;
    for (;;) {
      CO_TRY_ASSIGN(const auto record, decoder.next());
      if (!record) {
        CO_TRY_ASSIGN(const std::string_view piece, co_await read_piece(exchange));
        if (piece.empty()) co_return fail(Code::kInvalid, "the changes are cut short");
        decoder.feed(piece);
        continue;
      }
      if (record->type == Record::kEnd && folders_.empty()) co_return Result<>();
      const Result<> applied = co_await apply(record->type, record->payload);
      if (!applied) co_return applied.error().within("restore " + quote(at_));
      co_await pacer_.breathe();
    }
  }

 private:
  Task<Result<std::string_view>> read_piece(net::Exchange& exchange) {
    return with_timeout(executor_, kHostSilenceTime, "read the changes", exchange.read());
  }

  Task<Result<>> apply(Record type, std::string_view payload) {
    const bool enters = type == Record::kFolder || type == Record::kPassage;
    if (skipped_ > 0) {
      if (enters) ++skipped_;
      if (type == Record::kLeave) --skipped_;
      co_return Result<>();
    }
    if (type == Record::kData) co_return write_data(payload);
    CO_TRY(finish_file());
    if (type == Record::kAttribute) co_return note_attribute(payload);
    if (folders_.empty()) co_return enter_root(type, payload);
    if (type == Record::kLeave) co_return co_await leave_folder();

    Unfinished made{.attributes = std::exchange(attributes_, {})};
    if (enters || type == Record::kFile || type == Record::kSymlink || type == Record::kNode) {
      CO_TRY_ASSIGN(made.entry, SavedEntry::decode(payload));
    } else if (type == Record::kHardLink || type == Record::kKept || type == Record::kSpared) {
      std::tie(made.entry.name, made.entry.target) = cut(payload, '\0');
    } else {
      co_return fail(Code::kInvalid, "a record of type {} is out of place", static_cast<int>(type));
    }
    CO_TRY(note_name(made.entry.name));
    at_ = made.path = join_path(folders_.back().path, made.entry.name);
    if (type == Record::kSpared || view_.spares(made.path)) {
      // A mount hides it, as it would have hidden the image's.
      skipped_ = enters ? 1 : 0;
      if (type == Record::kFile) file_.emplace();
      co_return Result<>();
    }
    if (type == Record::kKept) {
      if (!same_image_ || mode_at(here(), made.entry.name) != 0) co_return Result<>();
      co_return fail(Code::kConflict, "the checkpoint rests on it, and this container lacks it");
    }
    made.listed = type == Record::kFolder;
    if (enters) co_return co_await enter_folder(std::move(made));
    CO_TRY(co_await remove(here(), made.entry.name, made.path, folders_.size()));
    co_return make_leaf(type, std::move(made));
  }

  [[nodiscard]] int here() const { return folders_.back().fd.get(); }

  Result<> note_attribute(std::string_view payload) {
    if (attributes_.size() >= kMaxAttributes) {
      return fail(Code::kTooLarge, "a file has more than {} attributes", kMaxAttributes);
    }
    attributes_.emplace(cut(payload, '\0'));
    return {};
  }

  Result<> note_name(const std::string& name) {
    TRY(check_entry_name(name));
    std::vector<size_t>& names = folders_.back().names;
    if (names.size() >= kMaxRestoredNames) {
      return fail(Code::kTooLarge, "a directory has more than {} entries", kMaxRestoredNames);
    }
    names.push_back(hash_of_name(name));
    return {};
  }

  Result<> enter_root(Record type, std::string_view payload) {
    if (type != Record::kFolder) return fail(Code::kInvalid, "the changes begin with no folder");
    Unfinished root{.path = "/", .attributes = std::exchange(attributes_, {}), .listed = true};
    TRY_ASSIGN(root.entry, SavedEntry::decode(payload));
    root.entry.name = ".";
    TRY_ASSIGN(root.fd, open_folder("/", /*follow_link=*/false));
    folders_.push_back(std::move(root));
    return {};
  }

  Task<Result<>> enter_folder(Unfinished folder) {
    const std::string name = folder.entry.name;
    if (folders_.size() > kMaxTreeDepth) {
      co_return fail(Code::kTooLarge, "it is more than {} directories deep", kMaxTreeDepth);
    }
    if (S_ISDIR(mode_at(here(), name))) {
      folder.applies = folder.listed;
      if (folder.listed) make_folder_writable(here(), name);
    } else {
      // As /lib is in newer images. To replace the link would hide all that is behind it.
      if (!same_image_ && S_ISDIR(mode_at(here(), name, 0))) {
        co_return fail(Code::kConflict,
                       "it is a directory in the checkpoint, and in this image a "
                       "link to one");
      }
      CO_TRY(co_await remove(here(), name, folder.path, folders_.size()));
      if (::mkdirat(here(), name.c_str(), 0700) != 0) co_return os_fail("make it");
    }
    CO_TRY_ASSIGN(folder.fd, open_folder(name, /*follow_link=*/false, here()));
    folders_.push_back(std::move(folder));
    co_return Result<>();
  }

  Task<Result<>> leave_folder() {
    Unfinished folder = std::move(folders_.back());
    folders_.pop_back();
    std::ranges::sort(folder.names);
    while (folder.listed && same_image_) {
      CO_TRY_ASSIGN(const auto items, read_folder(folder.fd.get()));
      if (items.empty()) break;
      for (const FolderItem& item : items) {
        if (std::ranges::binary_search(folder.names, hash_of_name(item.name))) continue;
        at_ = join_path(folder.path, item.name);
        // A socket is what one of this container's processes listens on.
        if (view_.spares(at_) || S_ISSOCK(mode_at(folder.fd.get(), item.name))) continue;
        CO_TRY(co_await remove(folder.fd.get(), item.name, at_, folders_.size() + 1));
      }
    }
    at_ = folder.path;
    if (!folder.applies) {
      const std::array<timespec, 2> times{{{0, UTIME_OMIT}, folder.entry.modified}};
      ::futimens(folder.fd.get(), times.data());  // Replacing a file in it has changed that.
      co_return Result<>();
    }
    co_return apply_entry(folders_.empty() ? folder.fd.get() : here(), folder.entry,
                          folder.attributes);
  }

  // Leaves mounts, and the folders that lead to them.
  // NOLINTNEXTLINE(misc-no-recursion): to kMaxTreeDepth.
  Task<Result<>> remove(int parent, std::string name, std::string path, size_t level) {
    const mode_t mode = view_.spares(path) ? 0 : mode_at(parent, name);
    if (mode == 0) co_return Result<>();
    if (S_ISDIR(mode)) {
      if (level > kMaxTreeDepth) co_return fail(Code::kTooLarge, "it is too deep to remove");
      make_folder_writable(parent, name);
      CO_TRY_ASSIGN(const Fd folder, open_folder(name, /*follow_link=*/false, parent));
      for (;;) {
        CO_TRY_ASSIGN(const auto items, read_folder(folder.get()));
        if (items.empty()) break;
        for (const FolderItem& item : items) {
          CO_TRY(co_await remove(folder.get(), item.name, join_path(path, item.name), level + 1));
        }
        co_await pacer_.breathe();
      }
    }
    if (::unlinkat(parent, name.c_str(), S_ISDIR(mode) ? AT_REMOVEDIR : 0) == 0)
      co_return Result<>();
    const Error cause = os_fail("remove {}", quote(path));
    if (view_.spares_below(path)) co_return Result<>();
    co_return cause;
  }

  Result<> make_leaf(Record type, Unfinished leaf) {
    const SavedEntry& entry = leaf.entry;
    const char* name = entry.name.c_str();
    if (type == Record::kHardLink) return link_to(entry.target, name);
    if (type == Record::kFile) {
      leaf.fd = Fd(::openat(here(), name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      if (!leaf.fd) return os_fail("make it");
      file_ = std::move(leaf);
      return {};
    }
    const int made = type == Record::kSymlink
                         ? ::symlinkat(entry.target.c_str(), here(), name)
                         : ::mknodat(here(), name, (entry.mode & S_IFMT) | 0600U, entry.size);
    if (made != 0) return os_fail("make it");
    return apply_entry(here(), entry, leaf.attributes);
  }

  Result<> link_to(std::string_view first, const char* name) const {
    const std::vector<std::string_view> steps = split(first, '/');
    if (steps.size() < 2) return fail(Code::kInvalid, "a hard link has no path");
    TRY_ASSIGN(Fd at, open_file("/", O_PATH));
    std::string path = "/";
    for (size_t step = 1;; ++step) {
      const std::string next(steps[step]);
      TRY(check_entry_name(next));
      path = join_path(path, next);
      if (view_.spares(path)) return fail(Code::kConflict, "a mount hides {}", quote(first));
      if (step + 1 < steps.size()) {
        TRY_ASSIGN(at, open_file(next, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0, at.get()));
      } else {
        if (::linkat(at.get(), next.c_str(), here(), name, 0) == 0) return {};
        return os_fail("link it to {}", quote(first));
      }
    }
  }

  Result<> write_data(std::string_view payload) {
    if (!file_ || payload.size() < 8) return fail(Code::kInvalid, "content belongs to no file");
    if (!file_->fd) return {};
    const auto offset = static_cast<off_t>(state_protocol::take_number(payload, 8));
    if (::lseek(file_->fd.get(), offset, SEEK_SET) < 0) return os_fail("seek in it");
    return write_all(file_->fd.get(), payload);
  }

  Result<> finish_file() {
    const std::optional<Unfinished> file = std::exchange(file_, std::nullopt);
    if (!file || !file->fd) return {};
    if (::ftruncate(file->fd.get(), static_cast<off_t>(file->entry.size)) != 0) {
      return os_fail("set its size");
    }
    return apply_entry(here(), file->entry, file->attributes);
  }

  Executor& executor_;
  Pacer pacer_;
  RootView view_;
  bool same_image_;
  std::string at_ = "/";  // For a failure to name.
  std::vector<Unfinished> folders_;
  std::optional<Unfinished> file_;  // With no descriptor if its content is to be dropped.
  StringMap attributes_;            // For the next entry.
  size_t skipped_ = 0;              // How deep in a folder that a mount hides.
};

}  // namespace

Task<Result<>> restore_changes(Executor& executor, net::Exchange& exchange, bool same_image) {
  CO_TRY_ASSIGN(RootView view, RootView::look());
  Restorer restorer(executor, std::move(view), same_image);
  co_return co_await restorer.run(exchange);
}

}  // namespace sandbar::agent
