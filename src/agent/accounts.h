#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/error.h"

namespace sandbar::agent {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home = "/";
  std::vector<gid_t> groups;  // The primary one too.

  // Whether the agent has these ids already.
  [[nodiscard]] bool is_agent() const;
};

// Makes `account` the owner of what `fd` refers to.
Result<> give_to(const Account& account, int fd);

// The sandbox's users and groups at one moment. Lines that make no sense are skipped.
class Accounts {
 public:
  Accounts(std::string_view passwd, std::string_view group);
  // From /etc. A file that is missing, huge or not a file counts as empty.
  static Result<Accounts> load();

  // Takes USER[:GROUP], each a name or a number. Numbers and "root" need no entry. Fails with
  // kUnauthenticated.
  [[nodiscard]] Result<Account> find(std::string_view spec) const;
  // The one that the agent runs as.
  [[nodiscard]] Result<Account> own() const;
  // The number, where there is no name.
  [[nodiscard]] std::string user_name(uid_t uid) const;
  [[nodiscard]] std::string group_name(gid_t gid) const;

 private:
  struct Group {
    std::string name;
    gid_t gid = 0;
    std::string members;
  };

  [[nodiscard]] Result<Account> find_user(std::string_view user) const;
  [[nodiscard]] Result<gid_t> find_group(std::string_view group) const;

  std::vector<Account> users_;
  std::vector<Group> groups_;
};

}  // namespace sandbar::agent
