#include "node/checkpoints/checkpoint_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "base/times.h"
#include "node/checkpoints/pins.h"
#include "node/kernel/tree.h"
#include "node/pods/home_folder.h"

// The folder holds names/<id>, each a checkpoint's record; parts/<name>; and work/<draft>.
namespace sandbar::node {
namespace {

// A part with more entries is not walked for every start, but once in kTrustedFor.
constexpr uint64_t kMostEntriesAlwaysWalked = 128;
constexpr Duration kTrustedFor = 1min;

Result<> sync_entry(const Path& path) {
  TRY_ASSIGN(const Fd file, open_file(path, O_RDONLY));
  return ::fsync(file.get()) == 0 ? Result<>() : os_fail("sync {}", path.native());
}

}  // namespace

bool CheckpointStore::has(std::string_view id) const {
  return check_checkpoint_id(id) && ::access((names_folder(data_dir_) / id).c_str(), F_OK) == 0;
}

std::vector<std::string> CheckpointStore::list() const {
  std::vector<std::string> ids = list_folder(names_folder(data_dir_));
  std::erase_if(ids, [](const std::string& id) { return !check_checkpoint_id(id); });
  return ids;
}

Result<Checkpoint> CheckpointStore::read(const Path& record) const {
  TRY_ASSIGN(const std::string text, read_file(record));
  return decode_checkpoint(text, data_dir_ / "images/layers");
}

Result<CheckpointPtr> CheckpointStore::open(std::string_view id) {
  TRY(check_checkpoint_id(id));
  auto opened = open_record(names_folder(data_dir_) / id);
  if (opened) return opened;
  if (!has(id)) return fail(Code::kNotFound, "checkpoint {} was not found", quote(id));
  return opened.error().within("checkpoint " + quote(id));
}

Result<CheckpointPtr> CheckpointStore::open_record(const Path& record) {
  CheckpointPtr checkpoint;
  {
    const std::scoped_lock lock(keeping_);
    TRY_ASSIGN(Checkpoint found, read(record));
    checkpoint = std::make_shared<const Checkpoint>(std::move(found));
    std::erase_if(held_, [](const auto& held) { return held.expired(); });
    held_.push_back(checkpoint);
  }
  for (const Part& part : checkpoint->parts()) {
    const Result<> whole = check(part);
    if (whole.failed_with(Code::kExhausted)) return whole.error();
    if (!whole) {
      return fail(Code::kInvalid, "it is damaged: {}: {}", path_of(part).native(),
                  whole.error().message);
    }
  }
  for (const auto& [name, root] : checkpoint->roots) {
    for (const Path& layer : root.image.layers) {
      if (::access(layer.c_str(), F_OK) == 0) continue;
      return fail(Code::kInvalid, "it is damaged: the layer {} of its image {} has gone",
                  layer.filename().native(), quote(root.image_name));
    }
  }
  return checkpoint;
}

// Each process reads a part whole once, and again whenever something has written to it.
Result<> CheckpointStore::check(const Part& part) {
  const auto now = std::chrono::steady_clock::now();
  Checked last;
  {
    const std::scoped_lock lock(checking_);
    if (const auto known = checked_.find(part.name); known != checked_.end()) last = known->second;
  }
  if (last.stamp.entries > kMostEntriesAlwaysWalked && now - last.when < kTrustedFor) return {};
  TRY_ASSIGN(TreeSum stamp, stamp_tree(path_of(part)));
  if (stamp.sum != last.stamp.sum) {
    TRY_ASSIGN(const TreeSum whole, sum_tree(path_of(part)));
    if (whole.sum != part.sum) return fail(Code::kInvalid, "it does not match its checksum");
  }
  const std::scoped_lock lock(checking_);
  checked_[part.name] = {std::move(stamp), now};
  return {};
}

Result<CheckpointStore::Draft> CheckpointStore::begin(std::string_view name) {
  const std::scoped_lock lock(keeping_);
  // Parts hold setuid programs that root owns, so the folders are closed to others.
  if (::access((top() / "work").c_str(), F_OK) != 0) {
    for (const char* folder : {"names", "parts", "work"}) TRY(make_dirs(top() / folder, 0700));
    TRY(sync_entry(top()));
    TRY(sync_entry(data_dir_));
  }
  auto draft = std::make_shared<const Path>(top() / "work" / name);
  TRY(make_dirs(*draft));
  std::erase_if(drafts_, [](const auto& held) { return held.expired(); });
  drafts_.push_back(draft);
  return draft;
}

Result<Part> CheckpointStore::seal(const Path& folder) {
  auto synced = std::async(std::launch::async, sync_tree, std::cref(folder));
  TRY_ASSIGN(TreeSum whole, sum_tree(folder));
  TRY_ASSIGN(TreeSum stamp, stamp_tree(folder));
  TRY(synced.get());
  const std::scoped_lock lock(checking_);
  checked_[folder.filename()] = {std::move(stamp), std::chrono::steady_clock::now()};
  return Part{folder.filename(), std::move(whole.sum), whole.bytes};
}

Result<> CheckpointStore::publish(const Checkpoint& checkpoint, const Draft& draft) {
  const auto held = std::make_shared<const Checkpoint>(checkpoint);
  {
    const std::scoped_lock lock(keeping_);
    held_.push_back(held);
  }
  for (const Part& part : checkpoint.parts()) {
    if (::rename((*draft / part.name).c_str(), path_of(part).c_str()) != 0 && errno != ENOENT) {
      return os_fail("move a part into place");
    }
  }
  ::rmdir(draft->c_str());
  TRY(sync_entry(top() / "parts"));
  const Path record = names_folder(data_dir_) / checkpoint.id;
  auto written = replace_file(record, encode_checkpoint(checkpoint));
  if (!written) ::unlink(record.c_str());
  return written;
}

Result<> CheckpointStore::remove(std::string_view id) {
  TRY(check_checkpoint_id(id));
  if (!has(id)) return {};
  // Pods' records are written without a sync, and from now on nothing else may name their parts.
  const Path homes = NodeDir(data_dir_).pods();
  for (const std::string& home : list_folder(homes)) (void)sync_entry(homes / home / kOriginFile);
  if (::unlink((names_folder(data_dir_) / id).c_str()) != 0 && errno != ENOENT) {
    return os_fail("remove checkpoint {}", quote(id));
  }
  return sync_entry(names_folder(data_dir_));
}

Result<std::vector<Path>> CheckpointStore::find_garbage() {
  const std::scoped_lock lock(keeping_);
  std::vector<Path> garbage;
  TRY_ASSIGN(const auto drafts, read_folder(top() / "work"));
  garbage.reserve(drafts.size());
  for (const std::string& name : drafts) garbage.push_back(top() / "work" / name);
  for (const auto& draft : drafts_) {
    if (const Draft held = draft.lock()) std::erase(garbage, *held);
  }
  TRY_ASSIGN(std::vector<std::string> parts, read_folder(top() / "parts"));
  // Holders first: one writes its record before it lets go.
  for (const auto& checkpoint : held_) {
    const CheckpointPtr held = checkpoint.lock();
    for (const Part& part : held ? held->parts() : std::vector<Part>())
      std::erase(parts, part.name);
  }
  if (parts.empty()) return garbage;
  const Pins pins = read_pins(data_dir_);
  for (const std::string& name : parts) {
    if (pins.complete && !pins.parts.contains(name)) garbage.push_back(top() / "parts" / name);
  }
  return garbage;
}

Result<> CheckpointStore::collect() {
  const std::scoped_lock alone(collecting_);
  TRY_ASSIGN(const auto garbage, find_garbage());
  for (const Path& tree : garbage) TRY(remove_tree(tree));
  const std::scoped_lock lock(keeping_, checking_);
  const bool idle = std::ranges::all_of(drafts_, [](const auto& draft) { return draft.expired(); });
  std::erase_if(checked_, [&](const auto& entry) {
    return idle && ::access(path_of({entry.first}).c_str(), F_OK) != 0;
  });
  return {};
}

}  // namespace sandbar::node
