#include "node/images/image_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/log.h"
#include "base/metrics.h"
#include "node/images/image_name.h"
#include "node/images/layers.h"
#include "node/kernel/tree.h"
#include "objects/image_pulls.h"

namespace sandbar::node {
namespace {

// Whoever has that account on Docker Hub, its images are not ours.
constexpr std::string_view kOwnImages = "docker.io/sandbar/";
constexpr size_t kFailuresKept = 100;

uint64_t half_the_disk(const Path& folder) {
  std::error_code ignored;
  return std::filesystem::space(folder.parent_path(), ignored).capacity / 2;
}

// No namespace has this name.
std::string lane_of(const PullOrder& order) { return order.background ? "*" : order.tenant; }

}  // namespace

Task<Result<Image>> ImageTicket::wait() {
  while (!outcome) co_await ended.wait();
  co_return *outcome;
}

ImageCache::ImageCache(net::Loop& loop, const Path& folder, ImageOptions options,
                       uint64_t disk_reserve, images::FindPins pins, const Cache* secrets)
    : loop_(loop),
      secrets_(secrets),
      dialer_(loop, std::move(options.registries)),
      collector_(loop, folder, std::move(pins)),
      shop_{.dialer = dialer_,
            .collector = collector_,
            .folder = folder,
            .budget = options.budget.value_or(half_the_disk(folder)),
            .disk_reserve = disk_reserve,
            .released = Signal(loop)},
      lane_freed_(loop) {
  for (auto& [name, archive] : options.archives) {
    archives_.emplace(images::canonical_name(name).value(), std::move(archive));
  }
}

void ImageCache::begin() {
  std::ignore = images::open_images(shop_.folder);  // If it fails, so does the collection.
  tasks_.spawn(tidy(list_folder(shop_.folder / "scratch")));
}

Task<> ImageCache::tidy(std::vector<std::string> leftovers) {
  const Subscription turn = co_await collector_.turn();
  Result<> done;
  for (const std::string& name : leftovers) {
    auto work = [path = shop_.folder / "scratch" / name] { return remove_tree(path); };
    if (done) done = co_await offload(loop_, std::move(work));
  }
  if (done) done = co_await collector_.collect(shop_.budget);
  if (!done) log::warn("tidy the images: {}", done.error().message);
}

PullOrder ImageCache::order_for(const Object& pod, JsonView container) const {
  PullOrder order{.image = container["image"].string()};
  if (pod.annotation(pod::kTenantImageAnnotation) == "true") order.tenant = pod.ns();
  const std::string_view policy = container["imagePullPolicy"].text();
  if (policy == "Always") order.policy = PullPolicy::kAlways;
  if (policy == "Never") order.policy = PullPolicy::kNever;
  for (const JsonView reference : pod.spec()["imagePullSecrets"].items()) {
    const auto name = images::canonical_name(order.image);
    const ObjectPtr secret = secrets_->find({std::string(pod.ns()), reference["name"].string()});
    if (!name || !secret || order.login) continue;
    const JsonView data = (*secret)["data"];
    const auto text = from_base64(data[pod::kPullSecretKey].text(data[".dockercfg"].text()));
    if (const auto config = parse_json(text ? *text : "")) {
      order.login = registry::find_login(*config, *name);
    }
  }
  return order;
}

TicketPtr ImageCache::acquire(PullOrder order) {
  const auto name = images::canonical_name(order.image);
  if (name) order.image = *name;
  auto ticket = std::make_shared<ImageTicket>(loop_, order);
  if (auto here = name ? find_here(order) : name.error()) {
    conclude(*ticket, std::move(*here));
    return ticket;
  }
  const std::string key = fmt::format("{} {} {} {}", order.image, order.tenant,
                                      order.replaces_import, order.login.value_or(""));
  if (const auto shared = pulls_.find(key); shared != pulls_.end()) {
    if (!order.background && std::exchange(shared->second->order.background, false)) {
      lane_freed_.notify();
    }
    return shared->second;
  }
  if (pulls_.size() >= kMostPulls ||
      (!order.tenant.empty() && pulls_by_tenant_.count(order.tenant) >= kMostPullsOfATeam)) {
    conclude(*ticket, fail(Code::kExhausted, "too many images are waiting to be pulled"));
    return ticket;
  }
  pulls_.emplace(key, ticket);
  tasks_.spawn(serve(key, ticket));
  return ticket;
}

std::optional<Result<Image>> ImageCache::find_here(const PullOrder& order) {
  if (archives_.contains(order.image)) return std::nullopt;
  const bool is_own = order.image.starts_with(kOwnImages);
  auto record = images::read_record(shop_.folder, images::record_path(shop_.folder, order.image));
  if (!record && !record.failed_with(Code::kNotFound)) return record.error();
  if (record && record->is_open_to(order.tenant)) {
    const bool may_have_moved = record->imported() ? order.replaces_import && !is_own
                                                   : order.image.find('@') == std::string::npos;
    if (order.policy != PullPolicy::kAlways || !may_have_moved) return std::move(record->image);
  }
  if (!is_own && order.policy != PullPolicy::kNever) return std::nullopt;
  return fail(Code::kNotFound, "image {} is not here, and {}", order.image,
              is_own ? "is never pulled: build and import it as install.md says, or run `make "
                       "build` and start the server again"
                     : "imagePullPolicy is Never: add it with `sandbar image pull` or `import`");
}

void ImageCache::conclude(ImageTicket& ticket, Result<Image> outcome) {
  if (outcome) {
    std::vector<std::string> leased = images::names_of(outcome->layers);
    leased.push_back(ticket.order.image);
    ticket.lease = collector_.lease(std::move(leased));
    // The kernel's own stamps are too coarse to order two uses.
    const int64_t micros = loop_.now().time_since_epoch().count();
    const timespec now{micros / 1'000'000, micros % 1'000'000 * 1000};
    const std::array times{now, now};
    ::utimensat(AT_FDCWD, images::record_path(shop_.folder, ticket.order.image).c_str(),
                times.data(), 0);
  }
  ticket.outcome = std::move(outcome);
  ticket.ended.notify();
}

Task<> ImageCache::serve(std::string key, TicketPtr ticket) {
  const PullOrder& order = ticket->order;
  const auto counted = pulls_by_tenant_.insert(order.tenant);
  const Subscription turn = co_await turn_for(ticket);
  ticket->progress.queued = false;
  Result<Image> image = Error();
  if (archives_.contains(order.image)) {
    image = co_await import_own(order.image);
  } else {
    image = co_await with_timeout(loop_, kLongestPull, "finish", pull(ticket));
    if (!image) image = image.error().within("pull image " + order.image);
    metrics::Counter("sandbar_image_pulls_total", "Pulls that have ended",
                     {{"result", image ? "pulled" : "failed"}})
        .add();
  }
  if (!image && order.background) {
    log::warn("{}", image.error().message);
    failures_.emplace_back(JsonObject{{"name", order.image}, {"error", image.error().message}});
    if (failures_.size() > kFailuresKept) failures_.pop_front();
  }
  if (image) {
    failures_.remove_if([&](JsonView failure) { return failure["name"].text() == order.image; });
  }
  pulls_.erase(key);
  pulls_by_tenant_.erase(counted);
  conclude(*ticket, std::move(image));
}

Task<Subscription> ImageCache::turn_for(TicketPtr ticket) {
  const auto is_full = [&] {
    const std::string lane = lane_of(ticket->order);
    return busy_lanes_.size() >= kPullsAtOnce ||
           (!lane.empty() && busy_lanes_.count(lane) >= kPullsAtOnceEach);
  };
  while (is_full()) co_await lane_freed_.wait();
  co_return Subscription([this, taken = busy_lanes_.insert(lane_of(ticket->order))] {
    busy_lanes_.erase(taken);
    lane_freed_.notify();
  });
}

Task<Result<Image>> ImageCache::pull(TicketPtr ticket) {
  const PullOrder& order = ticket->order;
  const size_t sources = images::count_sources(dialer_.options(), order.image);
  for (size_t source = 0;; ++source) {
    ticket->progress = {.queued = false};
    auto remote = co_await images::find_remote_image(dialer_, order, source);
    Result<Image> image = remote ? Error() : remote.error();
    if (remote) {
      images::Pull pull(shop_, order, std::move(*remote), ticket->progress);
      image = co_await pull.run();
      if (image) ticket->lease = pull.take_lease();
    }
    if (image || source + 1 == sources || image.failed_with(Code::kNoSpace)) co_return image;
    log::info("pull image {} from a mirror: {}", order.image, image.error().message);
  }
}

Task<Result<Image>> ImageCache::import_own(std::string name) {
  auto work = [folder = shop_.folder, name, archive = archives_.at(name)] {
    return ImageStore(folder).import(name, archive);
  };
  Result<Image> image = co_await offload(loop_, std::move(work));
  if (image) archives_.erase(name);
  co_return image;
}

Task<Result<>> ImageCache::fetch(Object pod, Duration patience) {
  const TicketPtr ticket = acquire(order_for(pod, pod.spec()["containers"].at(0)));
  if (!ticket->outcome) std::ignore = co_await with_timeout(loop_, patience, "", ticket->wait());
  if (!ticket->outcome) {
    co_return fail(Code::kUnavailable, "image {} is still being pulled ({}): ask again",
                   ticket->order.image, ticket->progress.to_string());
  }
  CO_TRY(*ticket->outcome);
  co_return Result<>();
}

Task<Json> ImageCache::describe() {
  auto look = [folder = shop_.folder] { return images::take_inventory(folder); };
  images::Inventory inventory = co_await offload(loop_, std::move(look));
  plan::ImageStock& stock = inventory.stock;
  Json all = JsonObject{{"budgetBytes", shop_.budget}, {"usedBytes", plan::counted_bytes(stock)}};
  JsonArray& listed = place_array(all, {"images"});
  for (size_t i = 0; i < stock.images.size(); ++i) {
    const images::Record& record = inventory.records[i];
    uint64_t bytes = 0;
    for (const std::string& layer : stock.images[i].layers) bytes += stock.layer_bytes[layer];
    listed.emplace_back(JsonObject{{"name", record.name},
                                   {"id", record.image.id},
                                   {"digest", record.digest},
                                   {"bytes", bytes},
                                   {"lastUsed", format_time(stock.images[i].last_used)},
                                   {"state", record.imported() ? "imported" : "pulled"}});
  }
  for (const auto& [key, ticket] : pulls_) {
    listed.emplace_back(JsonObject{{"name", ticket->order.image},
                                   {"state", "pulling"},
                                   {"message", ticket->progress.to_string()}});
  }
  for (const JsonView failure : failures_) {
    listed.emplace_back(JsonObject{{"name", failure["name"].text()},
                                   {"state", "failed"},
                                   {"message", failure["error"].text()}});
  }
  co_return all;
}

Task<Result<>> ImageCache::remove(std::string name) {
  CO_TRY_ASSIGN(const std::string canonical, images::canonical_name(name));
  if (canonical.starts_with(kOwnImages)) {
    co_return fail(Code::kInvalid, "image {} is Sandbar's own, and stays", quote(name));
  }
  const Subscription turn = co_await collector_.turn();
  if (::unlink(images::record_path(shop_.folder, canonical).c_str()) != 0) {
    if (errno == ENOENT) co_return fail(Code::kNotFound, "image {} was not found", quote(name));
    co_return os_fail("remove image {}", quote(name));
  }
  co_return co_await collector_.collect(UINT64_MAX);
}

}  // namespace sandbar::node
