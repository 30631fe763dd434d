#include "agent/state/saved_entry.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <ranges>

#include "base/state_protocol.h"

namespace sandbar::agent {
namespace {

using state_protocol::append_number;
using state_protocol::take_number;

constexpr size_t kEntryNumberBytes = 32;

// The attribute calls take no folder, and a whole path may be too long for them.
std::string path_through(int folder, const std::string& name) {
  return fmt::format("/proc/self/fd/{}/{}", folder, name);
}

bool is_saved_attribute(std::string_view name) {
  return name.starts_with("user.") || name.starts_with("system.posix_acl_") ||
         name == "security.capability";
}

Result<> replace_attributes(int folder, const std::string& name, const StringMap& wanted) {
  const std::string path = path_through(folder, name);
  TRY_ASSIGN(const StringMap present, read_attributes(folder, name));
  for (const auto& [key, value] : present) {
    if (!wanted.contains(key) && ::lremovexattr(path.c_str(), key.c_str()) != 0) {
      return os_fail("remove the attribute {}", quote(key));
    }
  }
  // Backwards, since an ACL may take away the right to set the rest.
  for (const auto& [key, value] : std::views::reverse(wanted)) {
    if (const auto old = present.find(key); old != present.end() && old->second == value) continue;
    if (::lsetxattr(path.c_str(), key.c_str(), value.data(), value.size(), 0) != 0) {
      return os_fail("set the attribute {}", quote(key));
    }
  }
  return {};
}

}  // namespace

SavedEntry SavedEntry::of(std::string name, const struct stat& status) {
  return {.name = std::move(name),
          .mode = status.st_mode,
          .user = status.st_uid,
          .group = status.st_gid,
          .modified = status.st_mtim,
          .size = S_ISREG(status.st_mode) ? static_cast<uint64_t>(status.st_size) : status.st_rdev};
}

std::string SavedEntry::encode() const {
  std::string payload;
  append_number(payload, mode, 4);
  append_number(payload, user, 4);
  append_number(payload, group, 4);
  append_number(payload, modified.tv_sec, 8);
  append_number(payload, modified.tv_nsec, 4);
  append_number(payload, size, 8);
  return payload + name + '\0' + target;
}

Result<SavedEntry> SavedEntry::decode(std::string_view payload) {
  if (payload.find('\0', kEntryNumberBytes) == std::string_view::npos) {
    return fail(Code::kInvalid, "an entry is cut short");
  }
  SavedEntry entry;
  entry.mode = take_number(payload, 4);
  entry.user = take_number(payload, 4);
  entry.group = take_number(payload, 4);
  entry.modified.tv_sec = static_cast<time_t>(take_number(payload, 8));
  entry.modified.tv_nsec = static_cast<long>(take_number(payload, 4));
  entry.size = take_number(payload, 8);
  std::tie(entry.name, entry.target) = cut(payload, '\0');
  return entry;
}

Result<> check_entry_name(std::string_view name) {
  if (name.empty() || name == "." || name == ".." || name.size() > NAME_MAX ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    return fail(Code::kInvalid, "{} cannot be a file's name", quote(name));
  }
  return {};
}

Result<StringMap> read_attributes(int folder, const std::string& name) {
  const std::string path = path_through(folder, name);
  StringMap attributes;
  ssize_t size = ::llistxattr(path.c_str(), nullptr, 0);
  if (size == 0 || (size < 0 && errno == EOPNOTSUPP)) return attributes;
  std::string buffer(XATTR_SIZE_MAX, '\0');
  size = ::llistxattr(path.c_str(), buffer.data(), buffer.size());
  if (size < 0) return os_fail("list the attributes");
  const std::string names = buffer.substr(0, size);
  for (const std::string_view listed : split(names, '\0')) {
    if (!is_saved_attribute(listed)) continue;
    const std::string key(listed);
    size = ::lgetxattr(path.c_str(), key.c_str(), buffer.data(), buffer.size());
    if (size < 0 && errno != ENODATA) return os_fail("read the attribute {}", quote(key));
    if (size >= 0) attributes[key] = buffer.substr(0, size);
  }
  return attributes;
}

Result<> apply_entry(int folder, const SavedEntry& entry, const StringMap& attributes) {
  const char* name = entry.name.c_str();
  struct stat status{};
  if (::fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0) return os_fail("look at it");
  // The owner comes first, since changing it drops set-id bits and capabilities.
  const bool given = status.st_uid != entry.user || status.st_gid != entry.group;
  if (given && ::fchownat(folder, name, entry.user, entry.group, AT_SYMLINK_NOFOLLOW) != 0) {
    return os_fail("give it to {}:{}", entry.user, entry.group);
  }
  TRY(replace_attributes(folder, entry.name, attributes));
  if (!S_ISLNK(status.st_mode) && (given || status.st_mode != entry.mode) &&
      ::fchmodat(folder, name, entry.mode & ALLPERMS, 0) != 0) {
    return os_fail("set its mode");
  }
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, entry.modified}};
  // The runtime changes folders, to mount in them, that the container's user may not.
  if (::utimensat(folder, name, times.data(), AT_SYMLINK_NOFOLLOW) != 0 &&
      !S_ISDIR(status.st_mode)) {
    return os_fail("set its time");
  }
  return {};
}

}  // namespace sandbar::agent
