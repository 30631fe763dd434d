#pragma once

#include <functional>
#include <string>

#include "base/file.h"

namespace sandbar::cli {

// /var/lib/sandbar for root, and for another user `sandbar` in XDG_DATA_HOME.
std::string default_data_dir();

// The folder that holds all of an embedded server's state.
class DataDir {
 public:
  static constexpr int kFormat = 1;

  // Makes it, if it is absent or empty. Refuses a newer format, and a folder that holds other
  // things.
  static Result<DataDir> open_or_create(const Path& path);
  static Result<DataDir> open(const Path& path);
  static Result<bool> is_empty(const Path& path);

  // Keeps other servers out until this is destroyed or the process ends.
  Result<> lock();

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] Path store_file() const { return path_ / "store.db"; }
  [[nodiscard]] Path images() const { return path_ / "images"; }

  // The text of a file that only its owner can read, which `make` fills the first time.
  Result<std::string> secret(std::string_view name, const std::function<std::string()>& make) const;

 private:
  explicit DataDir(Path path) : path_(std::move(path)) {}

  Path path_;
  Fd lock_;
};

}  // namespace sandbar::cli
