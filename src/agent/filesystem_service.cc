#include "agent/filesystem_service.h"

#include <cstdio>

#include "agent/bounds.h"
#include "agent/entry.h"
#include "agent/message.h"
#include "agent/move.h"
#include "agent/tree.h"

namespace sandbar::agent {
namespace {

Answer entry_answer(const std::string& path, const Caller& caller) {
  TRY_ASSIGN(const std::string entry, describe_entry(path, caller.accounts));
  return fmt::format(R"({{"entry":{}}})", entry);
}

// `items` has a comma after each.
std::string list_answer(std::string_view field, std::string items) {
  if (!items.empty()) items.pop_back();
  items.insert(0, fmt::format(R"({{"{}":[)", field)).append("]}");
  return items;
}

// For calls that destroy: a field left out must not come to mean the home folder.
Result<std::string> named_path(const Caller& caller, const Call& call, std::string_view field) {
  const std::string_view given = call.message[field].text();
  if (given.empty()) return fail(Code::kInvalid, "{} is required", field);
  TRY_ASSIGN(std::string path, caller.resolve(given));
  if (path == "/") return fail(Code::kInvalid, "{} cannot be the root directory", field);
  return path;
}

Error unknown_watcher(const Call& call) {
  return fail(Code::kNotFound, "watcher {} not found", quote(call.message["watcherId"].text()));
}

std::string as_watch_frame(std::string_view event) {
  return message_frame(fmt::format(R"({{"filesystem":{}}})", event));
}

std::string as_list_item(std::string_view event) { return std::string(event) + ","; }

}  // namespace

std::vector<Method> FilesystemService::methods() {
  constexpr std::string_view kPath = R"({"path": "", "depth": 0})";
  constexpr std::string_view kMove = R"({"source": "", "destination": ""})";
  constexpr std::string_view kWatch =
      R"({"path": "", "recursive": true, "includeEntry": true, "allowNetworkMounts": true})";
  constexpr std::string_view kWatcher = R"({"watcherId": ""})";
  using Self = FilesystemService;
  const auto bound = [this](auto member) { return std::bind_front(member, this); };
  return {
      {"/filesystem.Filesystem/Stat", kPath, bound(&Self::stat)},
      {"/filesystem.Filesystem/MakeDir", kPath, bound(&Self::make_dir)},
      {"/filesystem.Filesystem/Move", kMove, bound(&Self::move)},
      {"/filesystem.Filesystem/Remove", kPath, bound(&Self::remove)},
      {"/filesystem.Filesystem/ListDir", kPath, bound(&Self::list_dir)},
      {"/filesystem.Filesystem/CreateWatcher", kWatch, bound(&Self::create_watcher)},
      {"/filesystem.Filesystem/GetWatcherEvents", kWatcher, bound(&Self::get_watcher_events)},
      {"/filesystem.Filesystem/RemoveWatcher", kWatcher, bound(&Self::remove_watcher)},
      {.path = "/filesystem.Filesystem/WatchDir",
       .shape = kWatch,
       .server_stream = bound(&Self::watch_dir),
       .keepalive = R"({"keepalive":{}})"},
  };
}

Task<Answer> FilesystemService::stat(const Call& call) {
  CO_TRY_ASSIGN(const Caller caller, settings_.caller(call.head));
  CO_TRY_ASSIGN(const std::string path, caller.resolve(call.message["path"].text()));
  co_return entry_answer(path, caller);
}

Task<Answer> FilesystemService::make_dir(const Call& call) {
  CO_TRY_ASSIGN(const Caller caller, settings_.caller(call.head));
  CO_TRY_ASSIGN(const std::string path, caller.resolve(call.message["path"].text()));
  CO_TRY(make_parents(path, caller.account));
  CO_TRY(make_folder(path, caller.account));
  co_return entry_answer(path, caller);
}

Task<Answer> FilesystemService::move(const Call& call) {
  CO_TRY_ASSIGN(const Caller caller, settings_.caller(call.head));
  CO_TRY_ASSIGN(const std::string source, named_path(caller, call, "source"));
  CO_TRY_ASSIGN(const std::string destination, named_path(caller, call, "destination"));
  CO_TRY(describe_entry(source, caller.accounts));  // So that a missing source makes no folders.
  CO_TRY(make_parents(destination, caller.account));
  CO_TRY(co_await move_tree(loop_, source, destination));
  co_return entry_answer(destination, caller);
}

Task<Answer> FilesystemService::remove(const Call& call) {
  CO_TRY_ASSIGN(const Caller caller, settings_.caller(call.head));
  CO_TRY_ASSIGN(const std::string path, named_path(caller, call, "path"));
  CO_TRY(co_await remove_tree(loop_, path));
  co_return kEmptyMessage;
}

Task<Answer> FilesystemService::list_dir(const Call& call) {
  CO_TRY_ASSIGN(const Caller caller, settings_.caller(call.head));
  CO_TRY_ASSIGN(const std::string root, caller.resolve(call.message["path"].text()));
  std::string entries;
  size_t count = 0;
  const Visitor describe = [&](const FolderItem& item) -> Result<> {
    if (++count > kMaxListedEntries || entries.size() > kMaxListingBytes) {
      return fail(Code::kExhausted, "the listing of {} has more than {} entries or {} MiB",
                  quote(root), kMaxListedEntries, kMaxListingBytes / kMebibyte);
    }
    const auto entry = describe_entry(join_path(root, item.name), caller.accounts);
    if (entry) entries += as_list_item(*entry);  // Else it has just been removed.
    return {};
  };
  CO_TRY(co_await walk_tree(loop_, root, uint32_of(call.message["depth"]).value_or(1), describe));
  co_return list_answer("entries", std::move(entries));
}

Result<std::shared_ptr<Watch>> FilesystemService::new_watch(const Call& call, Outbox& outbox,
                                                            std::string (*wrap)(std::string_view)) {
  std::erase_if(watches_, [](const auto& watch) { return watch.expired(); });
  if (watches_.size() >= kMaxWatches) {
    return fail(Code::kExhausted, "the sandbox already has {} watches", kMaxWatches);
  }
  TRY_ASSIGN(Caller caller, settings_.caller(call.head));
  WatchRequest request{.recursive = call.message["recursive"].flag(),
                       .include_entry = call.message["includeEntry"].flag(),
                       .allow_network_mounts = call.message["allowNetworkMounts"].flag(),
                       .wrap = wrap};
  TRY_ASSIGN(request.root, caller.resolve(call.message["path"].text()));
  auto watch = std::make_shared<Watch>(loop_, inotify_, std::move(request),
                                       std::move(caller.accounts), outbox);
  watches_.push_back(watch);
  return watch;
}

Task<Result<>> FilesystemService::watch_dir(const Call& call, Outbox& outbox) {
  CO_TRY_ASSIGN(const auto watch, new_watch(call, outbox, as_watch_frame));
  CO_TRY(co_await watch->arm(message_frame(R"({"start":{}})")));
  while (!outbox.outcome()) co_await outbox.changed();
  co_return {};
}

Task<Answer> FilesystemService::create_watcher(const Call& call) {
  auto polled = std::make_unique<PolledWatch>(loop_);
  CO_TRY_ASSIGN(polled->watch, new_watch(call, polled->events, as_list_item));
  CO_TRY(co_await polled->watch->arm(""));
  const std::string id = random_name(loop_, 20);
  polled_[id] = std::move(polled);
  co_return fmt::format(R"({{"watcherId":"{}"}})", id);
}

Task<Answer> FilesystemService::get_watcher_events(const Call& call) {
  const auto polled = polled_.find(call.message["watcherId"].text());
  if (polled == polled_.end()) co_return unknown_watcher(call);
  inotify_.drain();
  Outbox& events = polled->second->events;
  if (const auto& outcome = events.outcome(); outcome && events.backlog() == 0) CO_TRY(*outcome);
  co_return list_answer("events", events.take());
}

Task<Answer> FilesystemService::remove_watcher(const Call& call) {
  if (polled_.erase(call.message["watcherId"].string()) == 0) co_return unknown_watcher(call);
  co_return kEmptyMessage;
}

}  // namespace sandbar::agent
