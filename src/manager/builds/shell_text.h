#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"

// The shell text that a build reads and writes.
namespace sandbar::manager {

// As a Dockerfile does: $NAME, ${NAME}, ${NAME:-else}, ${NAME:+then}, and \$ for a dollar sign.
// Fails with kTooLarge past `limit` bytes.
Result<std::string> expand_variables(std::string_view text, const StringMap& variables,
                                     size_t limit);

// The SDKs wait for a port with `ss`, which few images have. This asks the kernel instead, and
// leaves any other command as it is.
std::string portable_ready_command(std::string_view command);

enum class BuildScript : uint8_t {
  kPrepareImage,  // Adds the user "user" with sudo, and the tools that the SDKs' helpers call.
  kAddUser,       // With a home, unless there is one of the name in `argument`.
};
// A command for root, which needs only a POSIX shell and its basic tools.
std::vector<std::string> root_script(BuildScript script, std::string_view argument);

}  // namespace sandbar::manager
