#include "node/rights.h"

#include <unistd.h>

#include "base/text.h"
#include "node/kernel/rootless.h"
#include "node/launcher/run_record.h"
#include "node/pods/home_folder.h"

namespace sandbar::node {
namespace {

// Holds the subordinate ids with which an ordinary user's folder was made.
constexpr const char* kRootlessMark = "rootless";

std::string mark_for(const SubIds& ids) { return fmt::format("{} {}", ids.users, ids.groups); }

// None if nothing of an earlier server runs.
Fd users_in_use(const NodeDir& dir) {
  std::vector<Path> folders{dir.top()};  // The uplink's record is here.
  std::error_code ignored;
  for (const auto& home : std::filesystem::directory_iterator(dir.pods(), ignored)) {
    folders.push_back(home);
  }
  for (const Path& folder : folders) {
    for (const RunRecord& record : run_records_in(folder)) {
      auto users = outermost_users_of(record.pid);
      // Afterwards, so that the pid was that process's all along.
      const auto process = find_process(record);
      if (users && *users && process && *process) return std::move(*users);
    }
  }
  return {};
}

}  // namespace

Result<> check_maker_of(const Path& data_dir) {
  const auto mark = read_file(data_dir / kRootlessMark);
  if (mark.failed_with(Code::kNotFound)) {
    if (!is_rootless() || ::access((data_dir / "images").c_str(), F_OK) != 0) return {};
    return fail(Code::kConflict, "{} was made by root: use sudo, or another --data-dir",
                data_dir.native());
  }
  TRY(mark);
  if (!is_rootless()) {
    return fail(Code::kConflict,
                "{} was made without root: run this as its owner, or use another --data-dir",
                data_dir.native());
  }
  TRY_ASSIGN(const SubIds ids, own_sub_ids());
  if (trim(*mark) == mark_for(ids)) return {};
  return fail(Code::kConflict,
              "{} was made with the subordinate user and group ids from {}, and now they begin at "
              "{}: put /etc/subuid and /etc/subgid back, or use another --data-dir",
              data_dir.native(), quote(trim(*mark)), quote(mark_for(ids)));
}

Result<> take_rights_for(const Path& data_dir) {
  TRY(check_maker_of(data_dir));
  if (!is_rootless()) return {};
  TRY_ASSIGN(const SubIds ids, own_sub_ids());
  if (const Path mark = data_dir / kRootlessMark; ::access(mark.c_str(), F_OK) != 0) {
    TRY(replace_file(mark, mark_for(ids) + "\n"));
  }
  return enter_own_users(ids, users_in_use(NodeDir(data_dir)).get());
}

}  // namespace sandbar::node
