#include "agent/folder.h"

#include <dirent.h>

#include <array>

#include "base/text.h"

namespace sandbar::agent {
namespace {

Result<> require_regular(const struct stat& status, const std::string& path) {
  if (S_ISREG(status.st_mode)) return {};
  return fail(Code::kInvalid, "path {} is {}", quote(path),
              S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
}

bool names_a_folder(int parent, const dirent64& item) {
  if (item.d_type != DT_UNKNOWN) return item.d_type == DT_DIR;
  struct stat status{};
  return ::fstatat(parent, item.d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISDIR(status.st_mode);
}

}  // namespace

Result<Fd> open_regular(const std::string& path, int flags) {
  // Look first, since merely opening a device or a FIFO has effects. Then look again, since the
  // path may have changed.
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) TRY(require_regular(status, path));
  Fd file(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0644));
  if (!file || ::fstat(file.get(), &status) != 0) return os_fail("open {}", quote(path));
  TRY(require_regular(status, path));
  return file;
}

Result<Fd> open_folder(const std::string& path, bool follow_link, int parent) {
  Fd folder(::openat(parent, path.c_str(),
                     O_RDONLY | O_DIRECTORY | O_CLOEXEC | (follow_link ? 0 : O_NOFOLLOW)));
  if (!folder) return os_fail("open directory {}", quote(path));
  return folder;
}

Result<std::vector<FolderItem>> read_folder(int folder) {
  alignas(dirent64) std::array<char, 4096> buffer;
  std::vector<FolderItem> items;
  while (items.empty()) {
    const ssize_t size = ::getdents64(folder, buffer.data(), buffer.size());
    if (size == 0 || (size < 0 && errno == ENOENT)) break;  // ENOENT: it was removed meanwhile.
    if (size < 0) return os_fail("read a directory");
    for (ssize_t at = 0; at < size;) {
      const auto& item = *reinterpret_cast<const dirent64*>(buffer.data() + at);
      at += item.d_reclen;
      const std::string_view name = item.d_name;
      if (name == "." || name == "..") continue;
      items.push_back({std::string(name), names_a_folder(folder, item)});
    }
  }
  return items;
}

std::vector<int> numbers_in(const std::string& path) {
  std::vector<int> numbers;
  const auto folder = open_folder(path, /*follow_link=*/true);
  while (folder) {
    const auto items = read_folder(folder->get());
    if (!items || items->empty()) break;
    for (const FolderItem& item : *items) {
      if (const auto number = parse_number<int>(item.name)) numbers.push_back(*number);
    }
  }
  return numbers;
}

std::string join_path(std::string_view folder, std::string_view name) {
  const bool joined = folder.empty() || name.empty() || folder.ends_with('/');
  return fmt::format("{}{}{}", folder, joined ? "" : "/", name);
}

std::string_view base_name(std::string_view path) {
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

}  // namespace sandbar::agent
