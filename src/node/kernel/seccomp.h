#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace sandbar::node {

// System calls that fail with `error`, if their first argument passes the test.
struct Denial {
  enum class Test : std::uint8_t { kAlways, kHasBits, kEquals, kAbove };
  std::string_view calls;  // Parted by spaces.
  int error = 0;
  Test test = Test::kAlways;
  uint64_t value = 0;
};

// For our own filter and for runc's.
std::vector<Denial> denials();

// The BPF program that every unprivileged container runs under. Beside the denials, it gives ENOSYS
// for each call that is newer than they are.
Result<std::string> compile_seccomp();

// Needs CAP_SYS_ADMIN, since it does not set no_new_privs, under which sudo fails.
Result<> load_seccomp(std::string program);

}  // namespace sandbar::node
