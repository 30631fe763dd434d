#include "node/images/unpack.h"

#include <archive_entry.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "node/images/layer_tree.h"
#include "node/launcher/requests.h"

namespace sandbar::node::images {
namespace {

constexpr std::string_view kWhiteoutPrefix = ".wh.";
constexpr std::string_view kOpaqueMarker = ".wh..wh..opq";
constexpr std::string_view kAufsPrefix = ".wh..wh.";

struct Attributes {
  uid_t uid = 0;
  gid_t gid = 0;
  mode_t mode = 0755;
  timespec modified{};
};

// A pod would see a higher id as nobody's too, but not even its root could change or remove the
// file.
uint32_t id_for_pods(int64_t id) {
  constexpr uint32_t kNobodysId = 65534;
  return id < kIdsPerPod ? static_cast<uint32_t>(id) : kNobodysId;
}

Result<Attributes> attributes_of(archive_entry* entry) {
  const int64_t uid = archive_entry_uid(entry);
  const int64_t gid = archive_entry_gid(entry);
  if (std::min(uid, gid) < 0 || std::max(uid, gid) >= UINT32_MAX) {
    return fail(Code::kInvalid, "the owner {}:{} is out of range", uid, gid);
  }
  return Attributes{.uid = id_for_pods(uid),
                    .gid = id_for_pods(gid),
                    .mode = archive_entry_perm(entry) & ALLPERMS,
                    .modified = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)}};
}

Result<> set_modified(int parent, const char* name, timespec modified) {
  const std::array times{modified, modified};
  if (::utimensat(parent, name, times.data(), AT_SYMLINK_NOFOLLOW) != 0) {
    return os_fail("set the time");
  }
  return {};
}

// For an entry that has just been made, so that `is_link` is certain: chmod would follow one.
Result<> set_attributes(int parent, const std::string& name, const Attributes& attributes,
                        bool is_link = false) {
  // The owner comes first, since changing it clears setuid bits and capabilities.
  if (::fchownat(parent, name.c_str(), attributes.uid, attributes.gid, AT_SYMLINK_NOFOLLOW) != 0) {
    return os_fail("set the owner to {}:{}", attributes.uid, attributes.gid);
  }
  if (!is_link && ::fchmodat(parent, name.c_str(), attributes.mode, 0) != 0) {
    return os_fail("set the mode");
  }
  return set_modified(parent, name.c_str(), attributes.modified);
}

// The others steer overlayfs or the host's security modules.
bool is_kept_xattr(std::string_view name) {
  return name == "security.capability" ||
         (name.starts_with("user.") && !name.starts_with("user.overlay."));
}

Result<> set_xattrs(int fd, archive_entry* entry) {
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  for (int left = archive_entry_xattr_reset(entry); left > 0; --left) {
    archive_entry_xattr_next(entry, &name, &value, &size);
    if (is_kept_xattr(name) && ::fsetxattr(fd, name, value, size, 0) != 0) {
      const int cause = errno;
      return from_errno(cause, "set the attribute " + quote(name));
    }
  }
  return {};
}

class Unpacker {
 public:
  Unpacker(Path root, std::span<const Path> lower, const ImageLimits& limits)
      : root_path_(std::move(root)), stack_(lower.begin(), lower.end()), limits_(limits) {
    stack_.push_back(root_path_);
  }

  Result<> run(Source tar) {
    TRY_ASSIGN(root_, imply_folder(AT_FDCWD, root_path_.native(), {}));
    TRY(reader_.open(std::move(tar)));
    for (size_t count = 0; count <= limits_.entries; ++count) {
      TRY_ASSIGN(archive_entry* const entry, reader_.next_entry());
      if (entry == nullptr) return leave();
      const char* name = archive_entry_pathname(entry);
      if (name == nullptr) return fail(Code::kInvalid, "an entry has no name");
      if (auto added = add(name, entry); !added) return added.error().within(quote(name));
    }
    return fail(Code::kTooLarge, "more than {} entries", limits_.entries);
  }

 private:
  Result<> add(std::string_view path, archive_entry* entry) {
    TRY_ASSIGN(const Steps steps, steps_of(path));
    const auto is_aufs = [](const std::string& step) {
      return step.starts_with(kAufsPrefix) && step != kOpaqueMarker;
    };
    if (std::ranges::any_of(steps, is_aufs)) return {};
    TRY_ASSIGN(const Attributes attributes, attributes_of(entry));
    const mode_t type = archive_entry_filetype(entry);
    if (steps.empty()) {
      if (type != AE_IFDIR) return fail(Code::kInvalid, "the root must be a folder");
      TRY(leave());
      TRY(set_attributes(root_.get(), ".", attributes));
      return set_xattrs(root_.get(), entry);
    }

    TRY(enter(StepSpan(steps).first(steps.size() - 1)));
    const std::string& name = steps.back();
    if (name == kOpaqueMarker) return make_tree_opaque(here_.get());
    if (name.starts_with(kWhiteoutPrefix)) return add_whiteout(name.substr(kWhiteoutPrefix.size()));
    if (const char* target = archive_entry_hardlink(entry)) return add_hard_link(name, target);
    switch (type) {
      case AE_IFDIR:
        return add_folder(name, entry, attributes);
      case AE_IFREG:
        return add_file(name, entry, attributes);
      case AE_IFLNK:
        return add_symlink(name, archive_entry_symlink(entry), attributes);
      case AE_IFIFO:
        TRY(clear(name));
        if (::mkfifoat(here_.get(), name.c_str(), 0600) != 0) return os_fail("create");
        return set_attributes(here_.get(), name, attributes);
      default:
        return drop_device(name);
    }
  }

  // A layer is applied to what is there, so a folder that it does not list may be a link, as /bin
  // often is.
  [[nodiscard]] Result<Steps> resolve(StepSpan folder) const {
    if (open_folder(root_.get(), folder)) return Steps(folder.begin(), folder.end());
    return resolve_in_stack(stack_, folder);
  }

  // Makes `given` the folder that entries go to. Archives list a folder's entries together.
  Result<> enter(StepSpan given) {
    if (here_ && std::ranges::equal(given, here_steps_)) return {};
    TRY(leave());
    TRY_ASSIGN(Steps steps, resolve(given));
    TRY_ASSIGN(Fd folder, open_folder(root_.get(), StepSpan()));
    for (size_t i = 0; i < steps.size(); ++i) {
      auto next = open_folder(folder.get(), steps[i]);
      if (!next) {
        const auto parent = stat_entry(folder.get(), ".");
        next = imply_folder(folder.get(), steps[i], StepSpan(steps).first(i + 1));
        if (parent) TRY(set_modified(folder.get(), ".", parent->st_mtim));
      }
      TRY_ASSIGN(folder, std::move(next));
    }
    struct stat status{};
    if (::fstat(folder.get(), &status) != 0) return os_fail("stat");
    here_ = std::move(folder);
    here_steps_ = std::move(steps);
    here_modified_ = status.st_mtim;
    return {};
  }

  // Gives the folder back the time that it had before entries were added to it.
  Result<> leave() {
    const Fd folder = std::exchange(here_, Fd());
    if (!folder) return {};
    return set_modified(folder.get(), ".", here_modified_);
  }

  // Fails if a link or a file has the name. A folder in a whiteout's place must hide as much.
  static Result<Fd> make_folder(int parent, const std::string& name) {
    const auto existing = stat_entry(parent, name);
    const bool hides = existing && is_whiteout(*existing);
    if (hides && ::unlinkat(parent, name.c_str(), 0) != 0) return os_fail("remove a whiteout");
    if (::mkdirat(parent, name.c_str(), 0700) != 0 && errno != EEXIST) {
      return os_fail("create a folder");
    }
    TRY_ASSIGN(Fd folder, open_folder(parent, name));
    if (hides) TRY(make_opaque(folder.get()));
    return folder;
  }

  // A folder that the layer uses but does not list must not change the one below, such as /tmp.
  [[nodiscard]] Result<Fd> imply_folder(int parent, const std::string& name, StepSpan steps) const {
    const auto below = stat_in_stack(stack_, steps);
    TRY_ASSIGN(Fd folder, make_folder(parent, name));
    Attributes attributes;
    if (below && S_ISDIR(below->st_mode)) {
      attributes = {.uid = below->st_uid,
                    .gid = below->st_gid,
                    .mode = below->st_mode & ALLPERMS,
                    .modified = below->st_mtim};
    }
    TRY(set_attributes(folder.get(), ".", attributes));
    return folder;
  }

  // Of two entries with one name, the later wins.
  Result<> clear(const std::string& name) const {
    if (::unlinkat(here_.get(), name.c_str(), 0) == 0 || errno == ENOENT) return {};
    if (errno != EISDIR) return os_fail("replace");
    std::error_code error;
    std::filesystem::remove_all(root_path_ / join(here_steps_, "/") / name, error);
    if (error) return from_errno(error.value(), "replace");
    return {};
  }

  // A whiteout speaks of lower layers only, wherever it stands in its own.
  Result<> add_whiteout(const std::string& name) const {
    if (name.empty() || name == "." || name == "..") {
      return fail(Code::kInvalid, "the whiteout names no entry");
    }
    if (const auto own = stat_entry(here_.get(), name)) {
      if (!S_ISDIR(own->st_mode)) return {};
      TRY_ASSIGN(const Fd folder, open_folder(here_.get(), name));
      return make_tree_opaque(folder.get());
    }
    // Overlayfs would list a whiteout in a folder that is merged with none below.
    if (!stat_in_stack(stack_, steps_to(name))) return {};
    return make_whiteout(here_.get(), name);
  }

  // Many images hold a /dev, and a pod gets its own. What the device replaces still goes.
  Result<> drop_device(const std::string& name) {
    devices_.insert(hash_of(steps_to(name)));
    TRY(clear(name));
    return add_whiteout(name);
  }

  [[nodiscard]] Steps steps_to(const std::string& name) const {
    Steps steps = here_steps_;
    steps.push_back(name);
    return steps;
  }

  static size_t hash_of(const Steps& steps) { return std::hash<std::string>()(join(steps, "/")); }

  Result<> add_folder(const std::string& name, archive_entry* entry,
                      const Attributes& attributes) const {
    const auto existing = stat_entry(here_.get(), name);
    if (existing && !S_ISDIR(existing->st_mode) && !is_whiteout(*existing)) TRY(clear(name));
    TRY_ASSIGN(const Fd folder, make_folder(here_.get(), name));
    TRY(set_attributes(folder.get(), ".", attributes));
    return set_xattrs(folder.get(), entry);
  }

  Result<> add_file(const std::string& name, archive_entry* entry, const Attributes& attributes) {
    // Holes count, since a write to the file in a pod may copy them out.
    const int64_t size = archive_entry_size(entry);
    if (static_cast<uint64_t>(size) > limits_.bytes - bytes_) {
      return fail(Code::kTooLarge, "the layer's files are larger than {} bytes", limits_.bytes);
    }
    bytes_ += size;
    TRY(clear(name));
    const Fd file(
        ::openat(here_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return os_fail("create");
    int64_t end = 0;
    for (;;) {
      TRY_ASSIGN(const auto block, reader_.next_block());
      if (block.bytes.empty()) break;
      if (block.offset != end && ::lseek(file.get(), block.offset, SEEK_SET) < 0) {
        return os_fail("seek");
      }
      TRY(write_all(file.get(), block.bytes));
      end = block.offset + std::ssize(block.bytes);
    }
    if (end != size && ::ftruncate(file.get(), size) != 0) return os_fail("set the size");
    TRY(set_attributes(here_.get(), name, attributes));
    return set_xattrs(file.get(), entry);
  }

  Result<> add_symlink(const std::string& name, const char* target,
                       const Attributes& attributes) const {
    if (target == nullptr) return fail(Code::kInvalid, "the link has no target");
    TRY(clear(name));
    if (::symlinkat(target, here_.get(), name.c_str()) != 0) return os_fail("create");
    return set_attributes(here_.get(), name, attributes, /*is_link=*/true);
  }

  Result<> add_hard_link(const std::string& name, std::string_view target_name) {
    TRY_ASSIGN(const Steps given, steps_of(target_name));
    if (!given.empty()) {
      TRY_ASSIGN(Steps target, resolve(StepSpan(given).first(given.size() - 1)));
      const auto folder = open_folder(root_.get(), target);
      target.push_back(given.back());
      if (target == steps_to(name)) return {};
      const auto status = folder ? stat_entry(folder->get(), given.back()) : std::nullopt;
      const bool exists = status && !is_whiteout(*status);
      if (!exists && devices_.contains(hash_of(target))) return drop_device(name);
      if (exists) {
        TRY(clear(name));
        if (::linkat(folder->get(), given.back().c_str(), here_.get(), name.c_str(), 0) == 0) {
          return {};
        }
        if (errno != ENOENT && errno != EPERM) return os_fail("link");
      }
    }
    return fail(Code::kInvalid, "the hard link's target {} is not a file of this layer",
                quote(target_name));
  }

  Path root_path_;
  std::vector<Path> stack_;  // The lower layers, and this one.
  ImageLimits limits_;
  ArchiveReader reader_{ArchiveReader::Format::kTar};
  uint64_t bytes_ = 0;
  std::set<size_t> devices_;  // Hashes, since a hostile layer's names would fill the memory.
  Fd root_;
  Fd here_;
  Steps here_steps_;
  timespec here_modified_{};
};

}  // namespace

Result<> unpack_layer(Source tar, const Path& root, std::span<const Path> lower,
                      const ImageLimits& limits) {
  return Unpacker(root, lower, limits).run(std::move(tar));
}

}  // namespace sandbar::node::images
