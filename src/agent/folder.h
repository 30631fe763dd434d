#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "base/file.h"

// Opening and reading what the sandbox may have made anything of.
namespace sandbar::agent {

// Refuses, without waiting on it, what is not a regular file. A missing file is made, with mode
// 0644, if `flags` has O_CREAT.
Result<Fd> open_regular(const std::string& path, int flags);

// Fails with kInvalid for a link, unless `follow_link`.
Result<Fd> open_folder(const std::string& path, bool follow_link, int parent = AT_FDCWD);

struct FolderItem {
  std::string name;
  bool is_folder = false;  // A link to one is not.
};

// The next hundred items or so, without "." and "..". Empty at the end.
Result<std::vector<FolderItem>> read_folder(int folder);

// The names in a folder of /proc that are numbers: processes, or descriptors.
std::vector<int> numbers_in(const std::string& path);

// "<folder>/<name>", or the one of them that is not empty.
std::string join_path(std::string_view folder, std::string_view name);
std::string_view base_name(std::string_view path);

}  // namespace sandbar::agent
