#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/metrics.h"
#include "controllers/context.h"
#include "controllers/throttle.h"
#include "store/sandbox_ids.h"

namespace sandbar::kruise {

// A new E2B id for the Sandbox at `key`: the prefix, a hash of the key, ten random characters and a
// signature. So a replica can tell an id that its cache has yet to show from one that was made up,
// and most often knows which object to read.
std::string issue_id(const Context& context, std::string_view prefix, const Key& key);

// Finds claimed Sandboxes by id. If `replicated`, the cache may be behind other processes' writes,
// and it reads past it where that matters. Null means that there is none; an error, that the store
// could not be asked in time.
class Directory {
 public:
  static constexpr Duration kReadTime = 5s;
  static constexpr size_t kMostReadsAtOnce = 32;
  static constexpr size_t kMostRemembered = 10'000;
  static constexpr size_t kMostToList = 1'000;

  Directory(const Context& context, bool replicated);

  [[nodiscard]] bool replicated() const { return replicated_; }
  // From the cache.
  [[nodiscard]] ObjectPtr find(std::string_view id) const { return ids_.find(id); }
  // Reads only if the cache does not show that the sandbox has started. For any stranger's request.
  Task<Result<ObjectPtr>> seek(std::string id);
  // Always reads, and makes do with the cache while the store is out of reach.
  Task<Result<ObjectPtr>> current(std::string id);

  // Those of `ns` (empty for all), and perhaps others. From the store if there are few and the
  // ration allows, else from the cache.
  Task<std::vector<ObjectPtr>> list(std::string ns);
  // Brings sandboxes that have lately started into the cache, within a ration of its own. Whether
  // it asked the store.
  Task<bool> catch_up();

 private:
  [[nodiscard]] bool has_news_of(std::string_view id) const;
  Task<Result<ObjectPtr>> look_up(std::string id, bool always);
  Task<Result<ObjectPtr>> read(std::optional<Key> key, std::string id, bool always);
  Task<Result<ObjectPtr>> read_at(Key key, std::string id);
  Task<std::optional<Listing>> list_claimed(std::string ns, Ration& ration);
  void remember_gone(std::string_view id);

  Context context_;
  bool replicated_;
  Cache& sandboxes_;
  SandboxIds ids_;
  std::optional<Index> members_by_hash_;
  std::set<std::string, std::less<>> gone_;  // Issued ids, which are never used again.
  std::deque<std::string> gone_in_order_;
  Gate reads_;
  // Apart, so that made-up names cannot use up what real ones need.
  Ration known_names_{100, 200};
  Ration unknown_names_{10, 20};
  Ration searches_{20, 50};
  Ration listings_{5, 20};
  Ration catch_ups_{1, 5};
  metrics::Counter looked_up_;
  Subscription listening_;
};

}  // namespace sandbar::kruise
