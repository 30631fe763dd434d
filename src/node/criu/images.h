#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

// CRIU's files, and the few changes that they need to serve any number of new pods.
namespace sandbar::node::criu {

// CRIU cannot give a process back a program that is in memory, as the agent's is. The agent's code
// is restored all the same, and this empty file stands in as /proc/1/exe.
inline constexpr const char* kStandInProgram = "/dev/.sandbar-agent";

// Magic numbers, and then messages that each follow their size.
struct ImageFile {
  std::string magic;
  std::vector<std::string> entries;

  static Result<ImageFile> parse(std::string_view bytes, size_t magic_bytes = 8);
  [[nodiscard]] std::string bytes() const;
};

// For a dump whose first process runs from memory.
Result<> use_stand_in_program(const Path& folder);
// Has restores hold packets back until all sockets exist, if some have bytes to send. That is slow.
Result<> lock_network_if_needed(const Path& folder);
// A userns-*.img says which of the host's ids the pod has. All other files count from its root.
Result<std::string> with_id_range(std::string_view userns_image, uint32_t id_base);

}  // namespace sandbar::node::criu
