#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

// Work on folders whose contents a sandbox chose. No link leads any of it outside.
namespace sandbar::node {

enum class Links : std::uint8_t {
  kAsIfRoot,  // An absolute link, or "..", stops at the top folder, as for the sandbox itself.
  kBeneath,   // A link that leaves the top folder is an error.
};

// An O_PATH descriptor of `path` below `top`. What is missing is made: folders with `mode`, and an
// empty file at the end unless `folder`.
Result<Fd> make_below(int top, const Path& path, Links links, bool folder, mode_t mode = 0755);

// An O_PATH descriptor of what is mounted at `path`, as one whose root is `top` would find it.
Result<Fd> find_mount_below(int top, const Path& path);

// Puts a new file in the place of whatever is at `path`.
Result<Fd> put_file(int top, const Path& path, std::string_view bytes, mode_t mode);

// Removes a tree of any depth. That it is not there is success.
Result<> remove_tree(const Path& path);

// The names in a folder; none if it cannot be read, so nothing may be removed for its absence.
std::vector<std::string> list_folder(const Path& path, int dir = AT_FDCWD);
// All of them, sorted, or a failure.
Result<std::vector<std::string>> read_folder(int folder);
// The same. One that is missing has none.
Result<std::vector<std::string>> read_folder(const Path& path, int dir = AT_FDCWD);
Result<std::string> read_link(int folder, const std::string& name);

inline constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

}  // namespace sandbar::node
