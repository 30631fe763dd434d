#include "agent/watch.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "agent/bounds.h"
#include "agent/entry.h"
#include "agent/tree.h"
#include "base/json.h"

namespace sandbar::agent {
namespace {

bool on_network_mount(const std::string& path) {
  constexpr std::array<uint32_t, 5> kNetworkKinds{
      NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, FUSE_SUPER_MAGIC};
  struct statfs mount{};
  return ::statfs(path.c_str(), &mount) == 0 &&
         std::ranges::count(kNetworkKinds, static_cast<uint32_t>(mount.f_type)) > 0;
}

// A folder that has gone, or may not be read, has nothing to report.
Result<> unless_unwatchable(const Result<>& result) {
  return result.failed_with(Code::kExhausted) ? result : Result<>();
}

}  // namespace

Watch::Watch(Executor& executor, Inotify& inotify, WatchRequest request, Accounts accounts,
             Outbox& outbox)
    : executor_(executor),
      inotify_(inotify),
      request_(std::move(request)),
      accounts_(std::move(accounts)),
      outbox_(outbox) {}

Watch::~Watch() { inotify_.remove(*this, ""); }

Task<Result<>> Watch::arm(std::string greeting) {
  if (!request_.allow_network_mounts && on_network_mount(request_.root)) {
    co_return fail(Code::kInvalid, "{} is on a network mount, and allowNetworkMounts is not set",
                   quote(request_.root));
  }
  inotify_.drain();  // What other watches have queued happened before this one.
  CO_TRY(co_await add_tree("", /*report_contents=*/false));
  outbox_.push(greeting);
  armed_ = true;
  co_return {};
}

Task<Result<>> Watch::add_tree(std::string folder, bool report_contents) {
  const std::string path = join_path(request_.root, folder);
  CO_TRY(inotify_.add(*this, path, folder));
  if (!request_.recursive) co_return {};
  const Visitor visit = [&](const FolderItem& item) -> Result<> {
    if (const auto& outcome = outbox_.outcome()) return *outcome;
    const std::string name = join_path(folder, item.name);
    if (report_contents) report("CREATE", name, /*exists=*/true);
    if (!item.is_folder) return {};
    return unless_unwatchable(inotify_.add(*this, join_path(request_.root, name), name));
  };
  co_return co_await walk_tree(executor_, path, SIZE_MAX, visit);
}

Task<> Watch::add_new_tree(std::string folder, bool report_contents) {
  const Result<> added = unless_unwatchable(co_await add_tree(std::move(folder), report_contents));
  if (!added) give_up(added.error());
}

void Watch::changed(uint32_t mask, const std::string& folder, std::string_view name) {
  const auto has = [mask](uint32_t bits) { return (mask & bits) != 0; };
  if (has(IN_Q_OVERFLOW)) give_up(fail(Code::kExhausted, "the kernel has dropped events"));
  // What happens to a folder below the root is also reported by its parent.
  if (outbox_.outcome() || (name.empty() && !folder.empty())) return;
  const std::string changed = join_path(folder, name);
  if (has(IN_CREATE | IN_MOVED_TO)) report("CREATE", changed, /*exists=*/true);
  if (has(IN_MODIFY)) report("WRITE", changed, /*exists=*/true);
  if (has(IN_ATTRIB)) report("CHMOD", changed, /*exists=*/true);
  if (has(IN_DELETE | IN_DELETE_SELF)) report("REMOVE", changed, /*exists=*/false);
  if (has(IN_MOVED_FROM | IN_MOVE_SELF)) report("RENAME", changed, /*exists=*/false);
  if (!request_.recursive || !has(IN_ISDIR) || outbox_.outcome()) return;
  if (has(IN_MOVED_FROM)) inotify_.remove(*this, changed);
  // A new folder may be filled before it is watched, so what is found in it counts as created.
  if (has(IN_CREATE | IN_MOVED_TO)) tasks_.spawn(add_new_tree(changed, has(IN_CREATE)));
}

void Watch::report(std::string_view type, const std::string& name, bool exists) {
  if (!armed_) return;
  if (outbox_.backlog() >= kMaxWatchBacklogBytes) {
    give_up(fail(Code::kExhausted, "{} MiB of events were not collected",
                 kMaxWatchBacklogBytes / kMebibyte));
    return;
  }
  std::string event = fmt::format(R"({{"name":{},"type":"EVENT_TYPE_{}")",
                                  to_json(Json(name.empty() ? "." : name)), type);
  if (exists && request_.include_entry) {
    const auto entry = describe_entry(join_path(request_.root, name), accounts_);
    if (entry) event += R"(,"entry":)" + *entry;
  }
  outbox_.push(request_.wrap(event + "}"));
}

void Watch::give_up(const Error& error) {
  outbox_.close(error.within("watch " + quote(request_.root)));
  inotify_.remove(*this, "");
}

}  // namespace sandbar::agent
