#include "agent/entry.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "agent/folder.h"
#include "agent/metadata.h"
#include "base/json.h"
#include "base/times.h"

namespace sandbar::agent {
namespace {

char type_letter(mode_t mode) {
  constexpr std::string_view kByTypeBits = "?pc?d?b?-?l?s???";
  return kByTypeBits[(mode & S_IFMT) >> 12U];
}

std::string_view type_name(mode_t mode) {
  if (S_ISDIR(mode)) return "FILE_TYPE_DIRECTORY";
  if (S_ISLNK(mode)) return "FILE_TYPE_SYMLINK";
  return S_ISREG(mode) ? "FILE_TYPE_FILE" : "FILE_TYPE_UNSPECIFIED";
}

// One time outside the years 1 to 9999 would make a client reject a whole listing.
std::string timestamp_text(const timespec& time) {
  const std::chrono::seconds seconds(
      std::clamp<int64_t>(time.tv_sec, -62'135'596'800, 253'402'300'799));
  return format_time(Time(seconds + Duration(time.tv_nsec / 1000)), 6);
}

// Resolved; or, for a link that leads nowhere, where it points.
std::string link_target(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (::realpath(path.c_str(), resolved.data()) != nullptr) return resolved.data();
  std::error_code ignored;
  return (Path(path).parent_path() / std::filesystem::read_symlink(path, ignored))
      .lexically_normal();
}

}  // namespace

std::string permission_text(mode_t mode) {
  std::string text = "?rwxrwxrwx";
  text[0] = type_letter(mode);
  for (unsigned bit = 0; bit < 9; ++bit) {
    if ((mode & (1U << bit)) == 0) text[9 - bit] = '-';
  }
  if ((mode & S_ISUID) != 0) text[3] = text[3] == 'x' ? 's' : 'S';
  if ((mode & S_ISGID) != 0) text[6] = text[6] == 'x' ? 's' : 'S';
  if ((mode & S_ISVTX) != 0) text[9] = text[9] == 'x' ? 't' : 'T';
  return text;
}

Result<std::string> describe_entry(const std::string& path, const Accounts& accounts) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) {
    // What would be below a file does not exist either.
    return from_errno(errno == ENOTDIR ? ENOENT : errno, "stat " + quote(path));
  }
  JsonObject entry;
  entry["name"] = base_name(path);
  entry["path"] = path;
  mode_t mode = status.st_mode;
  if (S_ISLNK(mode)) {
    entry["isSymlink"] = true;
    entry["symlinkTarget"] = link_target(path);
    if (struct stat target{}; ::stat(path.c_str(), &target) == 0) mode = target.st_mode;
  }
  entry["type"] = type_name(mode);
  entry["size"] = std::to_string(status.st_size);
  entry["mode"] = mode & ACCESSPERMS;
  entry["permissions"] = permission_text(mode);
  entry["owner"] = accounts.user_name(status.st_uid);
  entry["group"] = accounts.group_name(status.st_gid);
  entry["modifiedTime"] = timestamp_text(status.st_mtim);
  if (const StringMap metadata = read_metadata(path); !metadata.empty()) {
    entry["metadata"] = json_of(metadata);
  }
  return to_json(Json(std::move(entry)));
}

}  // namespace sandbar::agent
