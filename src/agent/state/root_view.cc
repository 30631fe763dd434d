#include "agent/state/root_view.h"

#include <algorithm>

#include "agent/bounds.h"
#include "agent/folder.h"
#include "agent/process_stat.h"
#include "agent/waits.h"
#include "base/task_protocol.h"
#include "base/text.h"

namespace sandbar::agent {
namespace {

Time time_of_stamp(int64_t seconds, int64_t nanoseconds) {
  return Time(std::chrono::seconds(seconds) + Duration(nanoseconds / 1000));
}

Time change_time(const struct stat& status) {
  return time_of_stamp(status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

// The table of mounts writes a space as \040.
std::string unescape_mount_path(std::string_view text) {
  std::string path;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\' && at + 3 < text.size()) {
      path += static_cast<char>((text[at + 1] - '0') * 64 + (text[at + 2] - '0') * 8 +
                                (text[at + 3] - '0'));
      at += 3;
    } else {
      path += text[at];
    }
  }
  return path;
}

// A mount shows an option only where it differs from the kernel's default.
bool overlay_may_have(std::string_view options, std::string_view feature) {
  for (const std::string_view option : split(options, ',')) {
    if (const auto [name, value] = cut(option, '='); name == feature) return value == "on";
  }
  const auto usual = read_file(fmt::format("/sys/module/overlay/parameters/{}", feature));
  return !usual || !usual->starts_with('N');
}

// Too early a time only takes more files for changed.
Result<Time> container_birth(bool on_overlay) {
  // An overlay's root is its upper folder, which was made after the image was unpacked.
  if (struct statx root{}; on_overlay && ::statx(AT_FDCWD, "/", 0, STATX_BTIME, &root) == 0 &&
                           (root.stx_mask & STATX_BTIME) != 0 && root.stx_btime.tv_sec > 0) {
    return time_of_stamp(root.stx_btime.tv_sec, root.stx_btime.tv_nsec);
  }
  const auto first = read_process_stat("/proc/1");
  if (!first) return fail(Code::kUnsupported, "/proc does not tell when the container started");
  const Duration age = time_since_boot() - first->started;
  return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now() - age) - 1s;
}

size_t place_of(const std::string& path, const struct stat& status) {
  return std::hash<std::string>()(fmt::format("{}{}", status.st_ino, path));
}

}  // namespace

Result<RootView> RootView::look() {
  RootView view;
  view.spared = {std::string(task_protocol::kDataFolder), "/tmp/.sandbar-tasks"};
  TRY_ASSIGN(const std::string mounts, read_file("/proc/self/mountinfo"));
  bool on_overlay = false;
  // "id parent device root path options... - type source options"
  for (const std::string_view line : split(mounts, '\n')) {
    const auto fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (fields.size() < 10 || fields.end() - dash < 4) continue;
    if (fields[4] != "/") {
      view.spared.insert(unescape_mount_path(fields[4]));
      continue;
    }
    on_overlay = dash[1] == "overlay";
    view.changes_show_above = on_overlay && !overlay_may_have(dash[3], "index");
    view.folders_move = !on_overlay || overlay_may_have(dash[3], "redirect_dir");
  }
  TRY_ASSIGN(view.born, container_birth(on_overlay));
  return view;
}

bool RootView::changed(const struct stat& status) const { return change_time(status) >= born; }

bool RootView::spares_below(const std::string& folder) const {
  const std::string prefix = folder + "/";
  const auto next = spared.lower_bound(prefix);
  return next != spared.end() && next->starts_with(prefix);
}

struct FolderIndex::Filling {
  Pacer pacer;
  RootView view;
  const Time& first_use;
  std::vector<size_t> places;

  // NOLINTNEXTLINE(misc-no-recursion): to kMaxTreeDepth.
  Task<> descend(int parent, std::string name, std::string path, size_t level) {
    const auto folder = open_folder(name, /*follow_link=*/false, parent);
    struct stat status{};
    if (!folder || ::fstat(folder->get(), &status) != 0) co_return;
    // A file's clock runs up to a tick behind.
    if (level > 0 && change_time(status) + 20ms >= first_use && view.changed(status)) co_return;
    places.push_back(place_of(path, status));
    while (level < kMaxTreeDepth && places.size() < kMaxIndexedFolders) {
      const auto items = read_folder(folder->get());
      if (!items || items->empty()) break;
      for (const FolderItem& item : *items) {
        if (!item.is_folder) continue;
        std::string below = join_path(path, item.name);
        if (!view.spares(below)) co_await descend(folder->get(), item.name, below, level + 1);
      }
      co_await pacer.breathe();
    }
  }
};

Task<> FolderIndex::fill(Executor& executor) {
  co_await next_turn(executor);  // The container's start does not wait for it.
  auto view = RootView::look();
  if (!view || !view->folders_move) co_return;
  Filling filling{Pacer(executor), std::move(*view), first_use_};
  co_await filling.descend(AT_FDCWD, "/", "/", 0);
  std::ranges::sort(filling.places);
  places_ = filling.places;  // A copy has no spare room.
}

bool FolderIndex::in_place(const std::string& path, const struct stat& status) const {
  return std::ranges::binary_search(places_, place_of(path, status));
}

}  // namespace sandbar::agent
