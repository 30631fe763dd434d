#include "node/images/collector.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "base/log.h"
#include "base/metrics.h"
#include "node/images/layer_tree.h"
#include "node/images/layers.h"
#include "node/kernel/tree.h"

namespace sandbar::node::images {
namespace {

struct Survey {
  Fd lock;  // Keeps imports out, which build on the layers that they find.
  plan::ImageStock stock;
};

Result<Survey> survey(const Path& folder, const FindPins& pins) {
  TRY_ASSIGN(Fd lock, lock_images(folder));
  Inventory inventory = take_inventory(folder);
  if (!inventory.complete) return fail(Code::kInternal, "an image's record cannot be read");
  TRY_ASSIGN(inventory.stock.in_use, pins());
  return Survey{std::move(lock), std::move(inventory.stock)};
}

}  // namespace

Inventory take_inventory(const Path& folder) {
  constexpr size_t kHashLength = 64;
  Inventory inventory;
  const auto files = read_folder(folder / "names");
  if (!files) {
    inventory.complete = false;
    return inventory;
  }
  for (const std::string& file : *files) {
    if (file.size() != kHashLength) continue;  // A record that is being written.
    const Path path = folder / "names" / file;
    const auto status = stat_entry(AT_FDCWD, path);
    auto record = read_record(folder, path);
    if (record.failed_with(Code::kNotFound)) continue;
    if (!record || !status) {
      if (!record) log::warn("{}", record.error().message);
      inventory.complete = false;
      continue;
    }
    const Time used((1s * status->st_mtim.tv_sec) + (1us * (status->st_mtim.tv_nsec / 1000)));
    inventory.stock.images.push_back(
        {record->name, names_of(record->image.layers), used, record->imported()});
    inventory.records.push_back(std::move(*record));
  }
  for (const std::string& name : list_folder(folder / "layers")) {
    if (const auto bytes = layer_size(folder / "layers" / name)) {
      inventory.stock.layer_bytes.emplace(name, *bytes);
    }
  }
  return inventory;
}

uint64_t free_bytes_at(const Path& folder) {
  struct statvfs disk{};
  return ::statvfs(folder.c_str(), &disk) == 0 ? uint64_t{disk.f_bavail} * disk.f_frsize : 0;
}

Collector::Collector(Executor& executor, Path folder, FindPins pins)
    : executor_(executor), folder_(std::move(folder)), pins_(std::move(pins)), idle_(executor) {}

Subscription Collector::lease(std::vector<std::string> what) {
  leased_.insert(what.begin(), what.end());
  if (leased_lately_) leased_lately_->insert(what.begin(), what.end());
  return Subscription([this, what = std::move(what)] {
    for (const std::string& one : what) leased_.erase(leased_.find(one));
  });
}

Task<Subscription> Collector::turn() {
  while (busy_) co_await idle_.wait();
  busy_ = true;
  co_return Subscription([this] {
    busy_ = false;
    idle_.notify();
  });
}

Path Collector::scratch() { return folder_ / "scratch" / random_name(executor_, 12); }

Task<Result<>> Collector::collect(uint64_t budget) {
  leased_lately_.emplace(leased_.begin(), leased_.end());
  auto look = [folder = folder_, pins = pins_] { return survey(folder, pins); };
  Result<Survey> found = co_await offload(executor_, std::move(look));
  auto leased = std::exchange(leased_lately_, std::nullopt).value_or(std::set<std::string>());
  if (!found) co_return found.error().within("no image can be removed");

  // From here until the layers are out of reach, nothing waits, so no lease can begin.
  found->stock.in_use.merge(leased);
  plan::Eviction eviction = plan::plan_eviction(found->stock, budget);
  const uint64_t least = eviction.bytes_left;
  if (least > budget) eviction = plan::plan_eviction(found->stock, UINT64_MAX);
  metrics::Gauge("sandbar_image_cache_bytes", "What pulled images take on the disk")
      .set(static_cast<double>(eviction.bytes_left));
  if (!eviction.names.empty() || !eviction.layers.empty()) {
    const Path trash = scratch();
    CO_TRY(carry_out(eviction, trash));
    auto sweep = [folder = folder_, trash]() -> Result<> {
      for (const char* part : {"names", "layers"}) TRY(sync_folder(folder / part));
      return remove_tree(trash);
    };
    CO_TRY(co_await offload(executor_, std::move(sweep)));
  }
  if (least <= budget) co_return Result<>();
  co_return fail(Code::kNoSpace,
                 "it and the images in use take {} KiB, and --image-budget is {} KiB", least >> 10U,
                 budget >> 10U);
}

Result<> Collector::carry_out(const plan::Eviction& eviction, const Path& trash) {
  for (const std::string& name : eviction.names) {
    if (::unlink(record_path(folder_, name).c_str()) != 0 && errno != ENOENT) {
      return os_fail("evict image {}", name);
    }
    log::info("image {} was evicted", name);
    metrics::Counter("sandbar_image_evictions_total", "Images that made way for others").add();
  }
  TRY(make_dirs(trash));
  for (const std::string& name : eviction.layers) {
    if (::rename((folder_ / "layers" / name).c_str(), (trash / name).c_str()) != 0) {
      return os_fail("remove layer {}", name);
    }
  }
  return {};
}

}  // namespace sandbar::node::images
