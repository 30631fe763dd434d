#include "node/spec/users.h"

#include <algorithm>
#include <optional>

#include "base/text.h"

namespace sandbar::node {
namespace {

using TableRow = std::vector<std::string_view>;

// Those with `columns` at least, and a number in the third.
std::vector<TableRow> table_rows(std::string_view table, size_t columns) {
  std::vector<TableRow> rows;
  for (const std::string_view line : split(table, '\n')) {
    TableRow row = split(line, ':');
    if (row.size() >= columns && parse_number<uint32_t>(row[2])) rows.push_back(std::move(row));
  }
  return rows;
}

uint32_t id_in(std::string_view column) { return parse_number<uint32_t>(column).value_or(0); }

}  // namespace

Result<Account> find_account(std::string_view user, std::string_view passwd,
                             std::string_view group) {
  const auto wanted = cut(user, ':');
  const auto uid = parse_number<uint32_t>(wanted.first.empty() ? "0" : wanted.first);
  const auto users = table_rows(passwd, 6);
  const auto entry = std::ranges::find_if(users, [&](const TableRow& row) {
    return uid ? id_in(row[2]) == *uid : row[0] == wanted.first;
  });
  Account account{.uid = uid.value_or(0)};
  if (entry != users.end()) {
    account = {id_in((*entry)[2]), id_in((*entry)[3]), {}, std::string((*entry)[5])};
  } else if (!uid && wanted.first != "root") {
    return fail(Code::kInvalid, "the image has no user {}", quote(wanted.first));
  }

  auto gid = wanted.second.empty() ? account.gid : parse_number<uint32_t>(wanted.second);
  for (const TableRow& row : table_rows(group, 4)) {
    if (!gid && row[0] == wanted.second) gid = id_in(row[2]);
    if (entry != users.end() && std::ranges::count(split(row[3], ','), (*entry)[0]) != 0) {
      account.groups.push_back(id_in(row[2]));
    }
  }
  if (!gid) return fail(Code::kInvalid, "the image has no group {}", quote(wanted.second));
  account.gid = *gid;
  return account;
}

}  // namespace sandbar::node
