#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace sandbar::node {

struct Account {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  std::string home = "/";
  bool operator==(const Account&) const = default;
};

// Looks USER[:GROUP] up in the text of an image's /etc/passwd and /etc/group. A number needs no
// entry, and no user is root.
Result<Account> find_account(std::string_view user, std::string_view passwd,
                             std::string_view group);

}  // namespace sandbar::node
