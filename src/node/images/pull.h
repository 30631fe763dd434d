#pragma once

#include <atomic>
#include <deque>

#include "node/images/collector.h"
#include "node/images/remote_image.h"

namespace sandbar::node {

struct PullProgress {
  // Of the layers that were not here, as the registry holds them.
  uint64_t done = 0;
  uint64_t total = 0;
  size_t layers_done = 0;
  size_t layers = 0;
  bool queued = true;

  [[nodiscard]] std::string to_string() const;
};

namespace images {

// What all pulls into one folder share.
struct Workshop {
  registry::Dialer& dialer;
  Collector& collector;
  Path folder;
  uint64_t budget = 0;
  uint64_t disk_reserve = 0;
  ImageLimits limits;
  // "<tenant>/<layer>" for each that is being made. No team waits for another's registry.
  std::set<std::string> claimed;
  size_t waiting = 0;  // For one of those.
  Signal released;
};

// One try to bring one image into the folder. It may be destroyed at any point.
class Pull {
 public:
  Pull(Workshop& shop, const PullOrder& order, RemoteImage remote, PullProgress& progress);
  Pull(const Pull&) = delete;
  Pull& operator=(const Pull&) = delete;
  ~Pull();

  // The image's layers are leased while this lasts. A failure leaves none that nothing else needs.
  Task<Result<Image>> run();
  Subscription take_lease() { return std::move(lease_); }

 private:
  Task<Result<>> gather();
  Task<Result<>> claim_missing();
  Task<Result<>> make_room(const plan::ImageStock& stock);
  Task<> download(size_t index, Slot<Result<Fd>>& slot);
  Task<Result<>> unpack(size_t index, Fd blob);
  Task<Result<>> publish();
  Task<Result<Image>> name_it();
  void release_claims(std::span<const std::string> layers);

  Workshop& shop_;
  Executor& executor_;
  const PullOrder& order_;
  RemoteImage remote_;
  PullProgress& progress_;
  Path scratch_;
  std::vector<std::string> layers_;
  Subscription lease_;
  std::deque<size_t> missing_;  // Indexes of layers_.
  std::set<std::string> claims_;
  std::vector<std::string> drafts_;  // Made, and not published.
  std::vector<Path> stack_;
  uint64_t made_bytes_ = 0;
  std::shared_ptr<std::atomic<bool>> abandoned_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace images
}  // namespace sandbar::node
