#include "agent/accounts.h"

#include <unistd.h>

#include <algorithm>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "base/text.h"

namespace sandbar::agent {
namespace {

std::optional<id_t> parse_id(std::string_view text) {
  const auto id = parse_number<id_t>(text);
  // To the kernel the largest id means "no change", which would leave a command running as root.
  return id == static_cast<id_t>(-1) ? std::nullopt : id;
}

Result<std::string> read_account_file(const std::string& path) {
  const auto file = open_regular(path, O_RDONLY);
  // To carry on as if there were no accounts would pick the wrong default user.
  if (file.failed_with(Code::kExhausted)) return file.error();
  if (!file) return std::string();
  auto text = read_all(file->get(), kMaxAccountFileBytes);
  return text ? std::move(*text) : std::string();
}

// The fields of each line that has a name and at least `count` fields.
std::vector<std::vector<std::string_view>> account_rows(std::string_view text, size_t count) {
  std::vector<std::vector<std::string_view>> rows;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with('#') || line.find('\0') != std::string_view::npos) continue;
    auto fields = split(line, ':');
    if (fields.size() >= count && !fields[0].empty()) rows.push_back(std::move(fields));
  }
  return rows;
}

// A pod's fsGroup and supplementalGroups, which the agent is started with.
std::vector<gid_t> container_groups() {
  std::vector<gid_t> groups(std::max(::getgroups(0, nullptr), 0));
  if (::getgroups(static_cast<int>(groups.size()), groups.data()) < 0) return {};
  std::erase(groups, 0);
  return groups;
}

}  // namespace

bool Account::is_agent() const { return uid == ::geteuid() && gid == ::getegid(); }

Result<> give_to(const Account& account, int fd) {
  // An agent that is not root may write to files that it cannot own.
  if (::fchown(fd, account.uid, account.gid) == 0 || account.is_agent()) return {};
  return os_fail("make {} the owner", quote(account.name));
}

Accounts::Accounts(std::string_view passwd, std::string_view group) {
  for (const auto& row : account_rows(passwd, 6)) {
    const auto uid = parse_id(row[2]);
    const auto gid = parse_id(row[3]);
    if (!uid || !gid) continue;
    users_.push_back(
        {std::string(row[0]), *uid, *gid, std::string(row[5].starts_with('/') ? row[5] : "/")});
  }
  users_.push_back({.name = "root"});
  for (const auto& row : account_rows(group, 4)) {
    if (const auto gid = parse_id(row[2])) {
      groups_.push_back({std::string(row[0]), *gid, std::string(row[3])});
    }
  }
  groups_.push_back({.name = "root"});
}

Result<Accounts> Accounts::load() {
  TRY_ASSIGN(const std::string passwd, read_account_file("/etc/passwd"));
  TRY_ASSIGN(const std::string group, read_account_file("/etc/group"));
  return Accounts(passwd, group);
}

Result<Account> Accounts::find_user(std::string_view user) const {
  const auto named = std::ranges::find(users_, user, &Account::name);
  if (named != users_.end()) return *named;
  const auto uid = parse_id(user);
  if (!uid) return fail(Code::kUnauthenticated, "unknown user {}", quote(user));
  const auto numbered = std::ranges::find(users_, *uid, &Account::uid);
  if (numbered != users_.end()) return *numbered;
  return Account{.name = std::string(user), .uid = *uid};  // In group 0, as in a container.
}

Result<gid_t> Accounts::find_group(std::string_view group) const {
  const auto named = std::ranges::find(groups_, group, &Group::name);
  if (named != groups_.end()) return named->gid;
  if (const auto gid = parse_id(group)) return *gid;
  return fail(Code::kUnauthenticated, "unknown group {}", quote(group));
}

Result<Account> Accounts::find(std::string_view spec) const {
  const auto [user, primary] = cut(spec, ':');
  TRY_ASSIGN(Account account, find_user(user));
  if (!primary.empty()) {
    TRY_ASSIGN(account.gid, find_group(primary));
  }
  account.groups = {account.gid};
  for (const Group& group : groups_) {
    if (group.gid != account.gid &&
        std::ranges::count(split(group.members, ','), account.name) > 0) {
      account.groups.push_back(group.gid);
    }
  }
  for (const gid_t gid : container_groups()) {
    if (std::ranges::count(account.groups, gid) == 0) account.groups.push_back(gid);
  }
  return account;
}

Result<Account> Accounts::own() const {
  return find(fmt::format("{}:{}", ::geteuid(), ::getegid()));
}

std::string Accounts::user_name(uid_t uid) const {
  const auto user = std::ranges::find(users_, uid, &Account::uid);
  return user != users_.end() ? user->name : std::to_string(uid);
}

std::string Accounts::group_name(gid_t gid) const {
  const auto group = std::ranges::find(groups_, gid, &Group::gid);
  return group != groups_.end() ? group->name : std::to_string(gid);
}

}  // namespace sandbar::agent
