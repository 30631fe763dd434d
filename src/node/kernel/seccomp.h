#pragma once

#include <string>

#include "base/error.h"

namespace sandbar::node {

// The BPF program that every unprivileged container runs under.
Result<std::string> compile_seccomp();

// Needs CAP_SYS_ADMIN, since it does not set no_new_privs, under which sudo fails.
Result<> load_seccomp(std::string program);

}  // namespace sandbar::node
