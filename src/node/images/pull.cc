#include "node/images/pull.h"

#include <unistd.h>

#include <algorithm>

#include "node/images/blob_download.h"
#include "node/images/layer_tree.h"
#include "node/images/layers.h"
#include "node/kernel/tree.h"

namespace sandbar::node {

std::string PullProgress::to_string() const {
  if (queued) return "waiting for its turn";
  if (layers == 0) return "reading its manifest";
  return fmt::format("{:.1f} of {:.1f} MiB, {} of {} layers unpacked",
                     static_cast<double>(done) / (1U << 20U),
                     static_cast<double>(total) / (1U << 20U), layers_done, layers);
}

namespace images {
namespace {

constexpr size_t kDownloadsAhead = 3;
// A blob and its files together, as a multiple of the blob, for most images.
constexpr uint64_t kUsualGrowth = 4;

// Reads in small steps, since a step of a bomb unpacks to a thousand times its size.
Source watched_file(int file, Path folder, uint64_t reserve, const std::atomic<bool>& abandoned) {
  return [file, folder = std::move(folder), reserve, &abandoned, at = off_t{0},
          buffer = std::string(size_t{64} << 10U, '\0')]() mutable -> Result<std::string_view> {
    if (abandoned) return fail(Code::kUnavailable, "the pull was ended");
    TRY(check_reserve(folder, reserve));
    const ssize_t count = TEMP_FAILURE_RETRY(::pread(file, buffer.data(), buffer.size(), at));
    if (count < 0) return os_fail("read");
    at += count;
    return std::string_view(buffer.data(), count);
  };
}

// Knowing a layer's digest must not be enough to get it: a team has to show the bytes, unless it
// may run them already or has just been given that very image.
std::set<std::string> layers_open_to(const Inventory& inventory, const PullOrder& order,
                                     std::string_view digest) {
  std::set<std::string> open;
  for (const Record& record : inventory.records) {
    if (record.is_open_to(order.tenant) ||
        (record.name == order.image && record.digest == digest)) {
      for (const Path& layer : record.image.layers) open.insert(layer.filename());
    }
  }
  return open;
}

}  // namespace

Pull::Pull(Workshop& shop, const PullOrder& order, RemoteImage remote, PullProgress& progress)
    : shop_(shop),
      executor_(shop.dialer.loop()),
      order_(order),
      remote_(std::move(remote)),
      progress_(progress),
      scratch_(shop.collector.scratch()) {}

Pull::~Pull() {
  *abandoned_ = true;
  release_claims(layers_);
}

Task<Result<Image>> Pull::run() {
  Result<> done = co_await gather();
  // Pulls end one at a time, so that each is judged without the others' layers.
  const Subscription turn = co_await shop_.collector.turn();
  if (done) done = co_await publish();
  if (done && made_bytes_ > 0) done = co_await shop_.collector.collect(shop_.budget);
  Result<Image> image = done ? Error() : done.error();
  if (done) image = co_await name_it();
  release_claims(layers_);
  auto tidy = [scratch = scratch_] { return remove_tree(scratch); };
  std::ignore = co_await offload(executor_, std::move(tidy));
  if (!image) {
    lease_ = Subscription();
    std::ignore = co_await shop_.collector.collect(UINT64_MAX);
  }
  co_return image;
}

Task<Result<>> Pull::gather() {
  const std::vector<LayerBlob>& blobs = remote_.manifest.layers;
  if (blobs.size() > shop_.limits.layers) {
    co_return fail(Code::kTooLarge, "more than {} layers", shop_.limits.layers);
  }
  for (const LayerBlob& blob : blobs) {
    layers_.push_back(layer_name(layers_.empty() ? "" : layers_.back(), blob.diff_id));
  }
  std::vector<std::string> leased = layers_;
  leased.push_back(order_.image);
  lease_ = shop_.collector.lease(std::move(leased));
  CO_TRY(co_await claim_missing());
  CO_TRY(make_dirs(scratch_));

  std::deque<Slot<Result<Fd>>> arrivals;
  TaskGroup downloads;
  size_t taken = 0;
  for (size_t index = 0; index < layers_.size(); ++index) {
    while (arrivals.size() < std::min(missing_.size(), taken + kDownloadsAhead)) {
      const size_t next = missing_[arrivals.size()];
      downloads.spawn(download(next, arrivals.emplace_back(executor_)));
    }
    if (taken == missing_.size() || missing_[taken] != index) {
      CO_TRY(stack_layer(stack_, shop_.folder / "layers" / layers_[index]));
      continue;
    }
    Result<Fd> blob = co_await arrivals[taken++].take();
    Result<> made = blob ? Result<>() : blob.error();
    if (blob) made = co_await unpack(index, std::move(*blob));
    if (!made) co_return made.error().within("layer " + blobs[index].digest);
    ++progress_.layers_done;
    // It costs a sync, so it is done early only for a pull that may be waiting for this layer.
    if (shop_.waiting > 0 && taken < missing_.size()) CO_TRY(co_await publish());
  }
  co_return Result<>();
}

// It takes all its claims at once, so no two pulls can wait for each other.
Task<Result<>> Pull::claim_missing() {
  const auto is_claimed = [this](const std::string& layer) {
    return shop_.claimed.contains(order_.tenant + "/" + layer);
  };
  const auto is_here = [this](const std::string& layer) {
    return stat_entry(AT_FDCWD, shop_.folder / "layers" / layer).has_value();
  };
  const bool is_all_here = std::ranges::all_of(layers_, is_here);
  if (is_all_here && order_.tenant.empty()) co_return Result<>();
  auto look = [folder = shop_.folder] { return take_inventory(folder); };
  const Inventory inventory = co_await offload(executor_, std::move(look));
  std::set<std::string> open = layers_open_to(inventory, order_, remote_.digest);
  {
    ++shop_.waiting;
    const Subscription counted([this] { --shop_.waiting; });
    while (std::ranges::any_of(layers_, is_claimed)) co_await shop_.released.wait();
  }
  const uint64_t most = std::min(shop_.limits.bytes, shop_.budget);
  for (size_t index = 0; index < layers_.size(); ++index) {
    const std::string& layer = layers_[index];
    if (is_here(layer) && (order_.tenant.empty() || open.contains(layer))) continue;
    const uint64_t size = remote_.manifest.layers[index].member.size;
    if (size > most - progress_.total) {
      co_return fail(Code::kTooLarge, "its new layers are larger than {} KiB: see --image-budget",
                     most >> 10U);
    }
    progress_.total += size;
    missing_.push_back(index);
    claims_.insert(layer);
    shop_.claimed.insert(order_.tenant + "/" + layer);
  }
  progress_.layers = missing_.size();
  co_return co_await make_room(inventory.stock);
}

// The disk may be fuller than the budget supposes.
Task<Result<>> Pull::make_room(const plan::ImageStock& stock) {
  const uint64_t wanted = shop_.disk_reserve + (progress_.total * kUsualGrowth);
  const uint64_t free = free_bytes_at(shop_.folder);
  if (missing_.empty() || free >= wanted) co_return Result<>();
  const uint64_t cached = plan::counted_bytes(stock);
  const Subscription turn = co_await shop_.collector.turn();
  if (cached > wanted - free)
    std::ignore = co_await shop_.collector.collect(cached + free - wanted);
  co_return check_reserve(shop_.folder, shop_.disk_reserve);
}

Task<> Pull::download(size_t index, Slot<Result<Fd>>& slot) {
  return fill_slot(
      slot, download_blob(executor_, *remote_.repository, remote_.manifest.layers[index], scratch_,
                          shop_.disk_reserve, progress_.done));
}

Task<Result<>> Pull::unpack(size_t index, Fd blob) {
  const Path root = scratch_ / layers_[index];
  ImageLimits limits = shop_.limits;
  limits.bytes = std::min(limits.bytes, shop_.budget - std::min(shop_.budget, made_bytes_));
  const LayerBlob checked{.diff_id = remote_.manifest.layers[index].diff_id};
  auto work = [blob = std::move(blob), checked, root, lower = stack_, limits,
               reserve = shop_.disk_reserve, abandoned = abandoned_] {
    return make_layer(watched_file(blob.get(), root.parent_path(), reserve, *abandoned), checked,
                      root, lower, limits);
  };
  Result<> made = co_await offload(executor_, std::move(work));
  if (made.failed_with(Code::kTooLarge) && limits.bytes < shop_.limits.bytes) {
    co_return fail(Code::kTooLarge, "{}: see --image-budget", made.error().message);
  }
  if (!made) co_return made;
  made_bytes_ += layer_size(root).value_or(0);
  drafts_.push_back(layers_[index]);
  co_return stack_layer(stack_, root);
}

Task<Result<>> Pull::publish() {
  if (drafts_.empty()) co_return Result<>();
  auto work = [folder = shop_.folder, scratch = scratch_, drafts = drafts_] {
    return publish_layers(folder, scratch, drafts);
  };
  CO_TRY(co_await offload(executor_, std::move(work)));
  for (Path& root : stack_) root = shop_.folder / "layers" / root.filename();
  release_claims(std::exchange(drafts_, {}));
  co_return Result<>();
}

Task<Result<Image>> Pull::name_it() {
  const Manifest& manifest = remote_.manifest;
  Record record{.name = order_.image,
                .image = image_of(shop_.folder, manifest.id, manifest.settings, names_of(stack_)),
                .digest = remote_.digest};
  if (remote_.is_open()) record.readers.emplace(kEveryTeam);
  if (!order_.tenant.empty()) record.readers.insert(order_.tenant);
  auto work = [folder = shop_.folder, record, replaces = order_.replaces_import]() mutable {
    const Path path = record_path(folder, record.name);
    auto earlier = read_record(folder, path);
    if (earlier && earlier->imported() && !replaces) return Result<>();
    if (earlier && earlier->digest == record.digest) {
      record.readers.insert(earlier->readers.begin(), earlier->readers.end());
      if (record.readers == earlier->readers) return Result<>();
    }
    return replace_file(path, record.to_text());
  };
  CO_TRY(co_await offload(executor_, std::move(work)));
  co_return record.image;
}

void Pull::release_claims(std::span<const std::string> layers) {
  for (const std::string& layer : layers) {
    if (claims_.erase(layer) > 0) shop_.claimed.erase(order_.tenant + "/" + layer);
  }
  shop_.released.notify();
}

}  // namespace images
}  // namespace sandbar::node
