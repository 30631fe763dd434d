#pragma once

#include <sys/types.h>

#include <string>

#include "agent/accounts.h"

namespace sandbar::agent {

// The JSON text of a path's EntryInfo. A link has the type and the mode of its target, if any.
Result<std::string> describe_entry(const std::string& path, const Accounts& accounts);

// As ls shows it: "-rw-r--r--".
std::string permission_text(mode_t mode);

}  // namespace sandbar::agent
