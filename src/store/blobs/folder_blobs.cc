#include "store/blobs/folder_blobs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/async.h"

namespace sandbar {
namespace {

// No key begins with a dot.
constexpr std::string_view kDraftsFolder = ".drafts";
constexpr size_t kFolderPieceBytes = size_t{1} << 20U;
constexpr mode_t kBlobFolderMode = 0770;
constexpr mode_t kBlobFileMode = 0660;
constexpr int kMostPublishTries = 8;
// A volume over the network may hang.
constexpr Duration kFolderPatience = 2min;

template <class Work, class T = std::invoke_result_t<Work>>
Task<T> on_disk(Executor& executor, Work work) {
  return with_timeout(executor, kFolderPatience, "use the store's folder",
                      offload(executor, std::move(work)));
}

Result<BlobInfo> blob_at(const Path& root, const std::string& key) {
  struct stat status{};
  const bool there = ::stat((root / key).c_str(), &status) == 0;
  if (!there && errno != ENOENT && errno != ENOTDIR) return os_fail("look at {}", key);
  if (!there || !S_ISREG(status.st_mode)) return fail(Code::kNotFound, "the store has no {}", key);
  const Duration since_epoch =
      std::chrono::seconds(status.st_mtim.tv_sec) + Duration(status.st_mtim.tv_nsec / 1000);
  return BlobInfo{key, static_cast<uint64_t>(status.st_size), Time(since_epoch)};
}

// In the order of the keys that they begin: a folder's name ends in '/'.
Result<std::vector<std::string>> sorted_names(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    std::error_code vanished;
    names.push_back(at->path().filename().string() + (at->is_directory(vanished) ? "/" : ""));
  }
  if (error && error.value() != ENOENT && error.value() != ENOTDIR) {
    return from_errno(error.value(), "list " + folder.string());
  }
  std::ranges::sort(names);
  return names;
}

Result<> gather_blobs(const Path& root, const std::string& prefix, const std::string& after,
                      size_t limit, std::vector<BlobInfo>& found) {
  TRY_ASSIGN(const auto names, sorted_names(root / prefix));
  for (const std::string& name : names) {
    if (found.size() >= limit) break;
    const std::string key = prefix + name;
    if (name.starts_with('.')) continue;
    if (name.ends_with('/')) {
      if (key > after || after.starts_with(key)) TRY(gather_blobs(root, key, after, limit, found));
    } else if (key > after) {
      auto blob = blob_at(root, key);
      if (blob.failed_with(Code::kNotFound)) continue;
      TRY(blob);
      found.push_back(std::move(*blob));
    }
  }
  return {};
}

Result<> sync_folders_above(const Path& root, const std::string& key) {
  for (Path folder = Path(key).parent_path();; folder = folder.parent_path()) {
    TRY_ASSIGN(const Fd opened, open_file(root / folder, O_RDONLY | O_DIRECTORY));
    if (::fsync(opened.get()) != 0) return os_fail("sync the folder of {}", key);
    if (folder.empty()) return {};
  }
}

// Shared with the thread that writes it, which cancellation does not stop.
struct BlobDraft {
  BlobDraft(Path own_path, Fd own_file) : path(std::move(own_path)), file(std::move(own_file)) {}
  BlobDraft(const BlobDraft&) = delete;
  BlobDraft& operator=(const BlobDraft&) = delete;
  ~BlobDraft() { ::unlink(path.c_str()); }

  Result<> publish(const Path& root, const std::string& key) const {
    if (::fsync(file.get()) != 0) return os_fail("sync {}", key);
    if (::access(path.c_str(), F_OK) != 0 &&
        ::linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.get()).c_str(), AT_FDCWD,
                 path.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return os_fail("store {}", key);
    }
    const Path target = root / key;
    // Another replica may remove a folder that it has just emptied.
    for (int tries = 1; ::rename(path.c_str(), target.c_str()) != 0; ++tries) {
      if (errno != ENOENT || tries == kMostPublishTries) return os_fail("store {}", key);
      const Result<> made = make_dirs(target.parent_path(), kBlobFolderMode);
      if (!made && made.error().os_error != ENOENT) return made;
    }
    return sync_folders_above(root, key);
  }

  Path path;
  Fd file;
};

class FolderWriter final : public BlobWriter {
 public:
  FolderWriter(Executor& executor, Path root, std::string key, std::shared_ptr<BlobDraft> draft)
      : executor_(executor),
        root_(std::move(root)),
        key_(std::move(key)),
        draft_(std::move(draft)) {}

  Task<Result<>> write(std::string_view piece) override {
    while (!piece.empty()) {
      const std::string_view part = piece.substr(0, kFolderPieceBytes - held_.size());
      held_ += part;
      piece.remove_prefix(part.size());
      if (held_.size() == kFolderPieceBytes) CO_TRY(co_await flush());
    }
    co_return Result<>();
  }

  Task<Result<>> commit() override {
    CO_TRY(co_await flush());
    auto work = [draft = std::move(draft_), root = root_, key = key_] {
      return draft->publish(root, key);
    };
    co_return co_await on_disk(executor_, std::move(work));
  }

 private:
  // After a failure there is no draft, so that what has a gap cannot be committed.
  Task<Result<>> flush() {
    if (!draft_) co_return fail(Code::kInvalid, "the write of {} has ended", key_);
    std::shared_ptr<BlobDraft> draft = std::move(draft_);
    auto work = [draft, bytes = std::exchange(held_, {})] {
      return write_all(draft->file.get(), bytes);
    };
    const Result<> written = co_await on_disk(executor_, std::move(work));
    if (!written) co_return written.error().within("store " + key_);
    draft_ = std::move(draft);
    co_return Result<>();
  }

  Executor& executor_;
  Path root_;
  std::string key_;
  std::shared_ptr<BlobDraft> draft_;
  std::string held_;
};

class FolderReader final : public BlobReader {
 public:
  FolderReader(Executor& executor, std::shared_ptr<Fd> file, uint64_t size, uint64_t offset)
      : executor_(executor), file_(std::move(file)), size_(size), offset_(offset) {}

  [[nodiscard]] uint64_t size() const override { return size_; }

  Task<Result<std::string_view>> read() override {
    if (offset_ >= size_) co_return std::string_view();
    const size_t wanted = std::min<uint64_t>(size_ - offset_, kFolderPieceBytes);
    auto work = [file = file_, wanted, at = static_cast<off_t>(offset_)]() -> Result<std::string> {
      std::string bytes(wanted, '\0');
      const ssize_t count = ::pread(file->get(), bytes.data(), wanted, at);
      if (count < 0) return os_fail("read from the store");
      if (count == 0) return fail(Code::kUnavailable, "a file of the store was cut short");
      bytes.resize(count);
      return bytes;
    };
    CO_TRY_ASSIGN(piece_, co_await on_disk(executor_, std::move(work)));
    offset_ += piece_.size();
    co_return std::string_view(piece_);
  }

 private:
  Executor& executor_;
  std::shared_ptr<Fd> file_;
  uint64_t size_;
  uint64_t offset_;
  std::string piece_;
};

class FolderBlobs final : public BlobStore {
 public:
  FolderBlobs(Executor& executor, Path root) : executor_(executor), root_(std::move(root)) {}

  Task<Result<std::unique_ptr<BlobWriter>>> create(std::string key) override {
    CO_TRY(check_blob_key(key));
    auto work = [path = root_ / kDraftsFolder /
                        random_name(executor_, 24)]() -> Result<std::shared_ptr<BlobDraft>> {
      // A file with no name goes with a process that crashes. NFS has none.
      auto file = open_file(path.parent_path(), O_WRONLY | O_TMPFILE, kBlobFileMode);
      if (!file) file = open_file(path, O_WRONLY | O_CREAT | O_EXCL, kBlobFileMode);
      if (!file) return file.error().within("write to the store");
      return std::make_shared<BlobDraft>(path, std::move(*file));
    };
    CO_TRY_ASSIGN(auto draft, co_await on_disk(executor_, std::move(work)));
    std::unique_ptr<BlobWriter> writer =
        std::make_unique<FolderWriter>(executor_, root_, std::move(key), std::move(draft));
    co_return writer;
  }

  Task<Result<std::unique_ptr<BlobReader>>> open(std::string key, uint64_t offset) override {
    CO_TRY(check_blob_key(key));
    auto work = [&executor = executor_, root = root_, key,
                 offset]() -> Result<std::unique_ptr<BlobReader>> {
      TRY(blob_at(root, key));
      TRY_ASSIGN(Fd file, open_file(root / key, O_RDONLY));
      struct stat status{};
      if (::fstat(file.get(), &status) != 0) return os_fail("look at {}", key);
      return std::unique_ptr<BlobReader>(std::make_unique<FolderReader>(
          executor, std::make_shared<Fd>(std::move(file)), status.st_size, offset));
    };
    co_return co_await on_disk(executor_, std::move(work));
  }

  Task<Result<BlobInfo>> stat(std::string key) override {
    CO_TRY(check_blob_key(key));
    auto work = [root = root_, key] { return blob_at(root, key); };
    co_return co_await on_disk(executor_, std::move(work));
  }

  Task<Result<std::vector<BlobInfo>>> list(std::string folder, std::string after,
                                           size_t limit) override {
    CO_TRY(check_blob_key(folder));
    auto work = [root = root_, folder, after, limit]() -> Result<std::vector<BlobInfo>> {
      std::vector<BlobInfo> found;
      TRY(gather_blobs(root, folder + "/", after, limit, found));
      return found;
    };
    co_return co_await on_disk(executor_, std::move(work));
  }

  Task<Result<>> remove(std::string key) override {
    CO_TRY(check_blob_key(key));
    auto work = [root = root_, key]() -> Result<> {
      if (::unlink((root / key).c_str()) != 0 && errno != ENOENT && errno != ENOTDIR &&
          errno != EISDIR) {
        return os_fail("remove {}", key);
      }
      Path folder = Path(key).parent_path();
      while (!folder.empty() && ::rmdir((root / folder).c_str()) == 0) {
        folder = folder.parent_path();
      }
      return {};
    };
    co_return co_await on_disk(executor_, std::move(work));
  }

  Task<Result<>> sweep(Time time) override {
    auto work = [drafts = root_ / kDraftsFolder, time]() -> Result<> {
      TRY_ASSIGN(const auto names, sorted_names(drafts));
      for (const std::string& name : names) {
        const auto draft = blob_at(drafts, name);
        if (draft && draft->modified < time) ::unlink((drafts / name).c_str());
      }
      return {};
    };
    co_return co_await on_disk(executor_, std::move(work));
  }

 private:
  Executor& executor_;
  Path root_;
};

}  // namespace

Result<std::unique_ptr<BlobStore>> open_folder_blobs(Executor& executor, const Path& root) {
  const Path drafts = root / kDraftsFolder;
  TRY(make_dirs(drafts, kBlobFolderMode));
  if (::access(drafts.c_str(), W_OK) != 0) return os_fail("write in {}", root.native());
  return std::unique_ptr<BlobStore>(std::make_unique<FolderBlobs>(executor, root));
}

}  // namespace sandbar
