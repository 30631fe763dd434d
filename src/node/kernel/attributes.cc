#include "node/kernel/attributes.h"

#include <endian.h>
#include <linux/capability.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "node/kernel/rootless.h"
#include "node/launcher/requests.h"

namespace sandbar::node {
namespace {

constexpr uint32_t kNobody = 65534;

// Before Linux 6.13 no call takes both a folder and a name, and a link cannot be opened.
std::string entry_path(int folder, const std::string& name) {
  return fmt::format("/proc/self/fd/{}/{}", folder, name);
}

bool is_bookkeeping(std::string_view name) {
  const std::string prefix = mark_name("overlay.");
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  return name == "origin" || name == "impure" || name == "uuid" || name == "nlink";
}

// The third revision names the root of the user namespace in which the capabilities count.
std::string shift_capabilities(std::string value, IdShift shift) {
  if (value.size() != XATTR_CAPS_SZ_2 && value.size() != XATTR_CAPS_SZ_3) return value;
  vfs_ns_cap_data caps{};
  std::memcpy(&caps, value.data(), value.size());
  const uint32_t root = shift(value.size() == XATTR_CAPS_SZ_3 ? le32toh(caps.rootid) : shift.from);
  const uint32_t flags = le32toh(caps.magic_etc) & ~uint32_t{VFS_CAP_REVISION_MASK};
  caps.magic_etc = htole32(flags | uint32_t(root == 0 ? VFS_CAP_REVISION_2 : VFS_CAP_REVISION_3));
  caps.rootid = htole32(root);
  return {reinterpret_cast<const char*>(&caps), root == 0 ? XATTR_CAPS_SZ_2 : XATTR_CAPS_SZ_3};
}

std::string shift_access_list(std::string value, IdShift shift) {
  posix_acl_xattr_entry entry{};
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof entry <= value.size();
       at += sizeof entry) {
    std::memcpy(&entry, &value[at], sizeof entry);
    if (le16toh(entry.e_tag) != ACL_USER && le16toh(entry.e_tag) != ACL_GROUP) continue;
    entry.e_id = htole32(shift(le32toh(entry.e_id)));
    std::memcpy(&value[at], &entry, sizeof entry);
  }
  return value;
}

}  // namespace

uint32_t IdShift::operator()(uint32_t id) const {
  if (from == to) return id;
  return to + (id - from < kIdsPerPod ? id - from : kNobody);
}

std::string mark_name(std::string_view name) {
  return fmt::format("{}.{}", is_rootless() ? "user" : "trusted", name);
}

Result<StringMap> read_xattrs(int folder, const std::string& name) {
  const std::string path = entry_path(folder, name);
  const ssize_t size = ::llistxattr(path.c_str(), nullptr, 0);
  if (size == 0 || (size < 0 && errno == EOPNOTSUPP)) return StringMap();
  std::string buffer(XATTR_LIST_MAX, '\0');
  const ssize_t listed = ::llistxattr(path.c_str(), buffer.data(), buffer.size());
  if (listed < 0) return os_fail("list its attributes");
  StringMap xattrs;
  for (const std::string_view key : split({buffer.data(), static_cast<size_t>(listed)}, '\0')) {
    if (!key.empty() && !is_bookkeeping(key)) xattrs.emplace(key, "");
  }
  for (auto& [key, value] : xattrs) {
    const ssize_t got = ::lgetxattr(path.c_str(), key.c_str(), buffer.data(), buffer.size());
    if (got < 0) return os_fail("read its attribute {}", quote(key));
    value.assign(buffer.data(), got);
  }
  return xattrs;
}

std::string shift_xattr(std::string_view name, std::string value, IdShift shift) {
  if (name == "security.capability") return shift_capabilities(std::move(value), shift);
  if (name.starts_with("system.posix_acl_")) return shift_access_list(std::move(value), shift);
  return value;
}

// In this order: a change of owner clears setuid bits and capabilities.
Result<> copy_attributes(int from, int to, const std::string& name, const struct stat& facts,
                         IdShift shift) {
  if (::fchownat(to, name.c_str(), shift(facts.st_uid), shift(facts.st_gid), AT_SYMLINK_NOFOLLOW) !=
      0) {
    return os_fail("set its owner");
  }
  if (!S_ISLNK(facts.st_mode) && ::fchmodat(to, name.c_str(), facts.st_mode & ALLPERMS, 0) != 0) {
    return os_fail("set its mode");
  }
  TRY_ASSIGN(StringMap xattrs, read_xattrs(from, name));
  for (auto& [key, stored] : xattrs) {
    const std::string value = shift_xattr(key, std::move(stored), shift);
    if (::lsetxattr(entry_path(to, name).c_str(), key.c_str(), value.data(), value.size(), 0) !=
        0) {
      return os_fail("set its attribute {}", quote(key));
    }
  }
  const std::array times{facts.st_atim, facts.st_mtim};
  if (::utimensat(to, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0) {
    return os_fail("set its times");
  }
  return {};
}

}  // namespace sandbar::node
