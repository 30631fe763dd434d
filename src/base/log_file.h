#pragma once

#include <functional>
#include <string_view>

#include "base/file.h"

// Where the log goes besides standard error, and in what form.
namespace sandbar::log {

// These are for a program's start, before it has threads.

// Writes each line as a JSON object.
void use_json();
void set_copier(std::function<void(std::string_view line)> copier);

struct Rotation {
  size_t most_mebibytes = 100;
  size_t most_backups = 10;
  size_t most_days = 30;  // Of a backup. 0 keeps them whatever their age.
};

// Appends whole lines to a file. A full one becomes <path>.1, and so on. Thread-safe.
using Appender = std::function<Result<>(std::string_view line)>;
Result<Appender> open_appender(const Path& path, Rotation rotation);

// From now on, also appends each line of the log to `path`.
Result<> copy_to_file(const Path& path, Rotation rotation);

}  // namespace sandbar::log
