#pragma once

#include <list>
#include <map>
#include <memory>

#include "node/images/image_options.h"
#include "node/images/pull.h"
#include "store/cache.h"
#include "store/pod_images.h"

namespace sandbar::node {

// A right to an image that is here, or on its way. While anyone holds it, that image stays. It must
// not outlive its cache.
struct ImageTicket {
  ImageTicket(Executor& executor, PullOrder given) : order(std::move(given)), ended(executor) {}

  Task<Result<Image>> wait();

  PullOrder order;  // With the canonical name.
  PullProgress progress;
  std::optional<Result<Image>> outcome;
  Signal ended;
  Subscription lease;
};
using TicketPtr = std::shared_ptr<ImageTicket>;

// The images of a node: finds them, pulls those that are missing, and evicts. Equal orders share a
// pull, which goes on when all who asked have left. For the loop's thread alone.
class ImageCache final : public PodImages {
 public:
  static constexpr size_t kPullsAtOnce = 8;
  // For any one team, and for all prefetches.
  static constexpr size_t kPullsAtOnceEach = 4;
  static constexpr size_t kMostPulls = 20'000;
  static constexpr size_t kMostPullsOfATeam = 1'000;
  static constexpr Duration kLongestPull = 2h;

  // `secrets` may be null if no pod is ever shown to this.
  ImageCache(net::Loop& loop, const Path& folder, ImageOptions options, uint64_t disk_reserve,
             images::FindPins pins, const Cache* secrets);

  // Clears what an earlier server left, and applies the budget.
  void begin();

  [[nodiscard]] PullOrder order_for(const Object& pod, JsonView container) const;
  // It has its outcome at once if the image is here, or cannot be pulled.
  TicketPtr acquire(PullOrder order);
  Task<Result<>> fetch(Object pod, Duration patience) override;

  // Images, pulls, the latest failed prefetches, and the budget.
  Task<Json> describe();
  // Removes a name. Its layers go once nothing rests on them.
  Task<Result<>> remove(std::string name);

 private:
  // Nothing if it has to be pulled.
  std::optional<Result<Image>> find_here(const PullOrder& order);
  Task<> serve(std::string key, TicketPtr ticket);
  Task<Subscription> turn_for(TicketPtr ticket);
  Task<Result<Image>> pull(TicketPtr ticket);
  Task<Result<Image>> import_own(std::string name);
  void conclude(ImageTicket& ticket, Result<Image> outcome);
  Task<> tidy(std::vector<std::string> leftovers);

  net::Loop& loop_;
  const Cache* secrets_;
  std::map<std::string, Path> archives_;  // Those that this server has not imported yet.
  registry::Dialer dialer_;
  images::Collector collector_;
  images::Workshop shop_;
  std::map<std::string, TicketPtr> pulls_;
  std::multiset<std::string> pulls_by_tenant_;
  std::multiset<std::string> busy_lanes_;
  Signal lane_freed_;
  std::list<Json> failures_;
  TaskGroup tasks_;
};

}  // namespace sandbar::node
