#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace sandbar::agent {

// The payload of the records that make something: a folder, a file, a link or a node.
struct SavedEntry {
  static SavedEntry of(std::string name, const struct stat& status);
  static Result<SavedEntry> decode(std::string_view payload);
  [[nodiscard]] std::string encode() const;

  std::string name;
  mode_t mode = 0;
  uid_t user = 0;
  gid_t group = 0;
  timespec modified{};
  uint64_t size = 0;   // A device's number, for a node.
  std::string target;  // Of a symbolic link.
};

// Refuses what is not one step down from a folder.
Result<> check_entry_name(std::string_view name);

// Extended attributes, less those that the machine and not the sandbox sets, such as its label.
Result<StringMap> read_attributes(int folder, const std::string& name);

// Gives what is at `entry.name` that owner, mode and time and those attributes, where they differ.
Result<> apply_entry(int folder, const SavedEntry& entry, const StringMap& attributes);

}  // namespace sandbar::agent
