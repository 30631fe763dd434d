#pragma once

#include <sys/stat.h>

#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/executor.h"
#include "base/task.h"

// What tells a container's changes from its image, to a process that cannot see the layers.
namespace sandbar::agent {

// The root filesystem as it is mounted now.
struct RootView {
  static Result<RootView> look();

  // Any change to a file sets its ctime, which no call can set back. The image's are all older
  // than the container.
  [[nodiscard]] bool changed(const struct stat& status) const;
  // Whether a path is outside what is saved: a mount point, or a folder of the agent's own.
  [[nodiscard]] bool spares(const std::string& path) const { return spared.contains(path); }
  [[nodiscard]] bool spares_below(const std::string& folder) const;

  std::set<std::string> spared;
  Time born;
  // An overlay copies up every folder above a change, so an unchanged one need not be read.
  bool changes_show_above = false;
  // Whether a folder of the image can be renamed, which leaves the ctimes below it as they were.
  bool folders_move = true;
};

// Where the image's folders are, so that one that was moved can be told, and saved whole. An
// overlay refuses such moves unless it has redirect_dir, and then this stays empty.
class FolderIndex {
 public:
  // In the background: what it has not reached in time is saved whole, which is only slower.
  Task<> fill(Executor& executor);
  // From now on, a folder that has changed may have been moved.
  void note_use(Time now) { first_use_ = std::min(first_use_, now); }
  [[nodiscard]] bool in_place(const std::string& path, const struct stat& status) const;

 private:
  struct Filling;

  Time first_use_ = Time::max();
  std::vector<size_t> places_;  // Sorted hashes of a path and an inode.
};

}  // namespace sandbar::agent
