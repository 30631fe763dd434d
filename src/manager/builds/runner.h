#pragma once

#include <map>
#include <string>

#include "manager/builds/log.h"
#include "manager/builds/site.h"
#include "store/work_queue.h"

namespace sandbar::manager {

// Brings every build to an end. It runs those whose record names it, writes to each now and then,
// and takes over one whose record has stopped changing. It trusts no other machine's clock for
// that.
class BuildRunner {
 public:
  static constexpr Duration kHeartbeat = 5s;
  static constexpr Duration kSilence = 20s;
  static constexpr int64_t kMostAttempts = 3;
  static constexpr Duration kWaitingTime = 2h;  // For the request that starts it.

  explicit BuildRunner(BuildSite& site);

  // Call it once the caches have filled.
  void start() { queue_.start(); }
  [[nodiscard]] const std::string& name() const { return name_; }
  // Null unless that build is running here. Valid until the next co_await.
  [[nodiscard]] const BuildLog* live_log(std::string_view id) const;

 private:
  Task<Result<>> reconcile(Key key);
  Task<Result<>> take_over(Key key, BuildRecord record);
  Task<Result<>> run(BuildRecord record);
  Task<Result<>> build_and_publish(const BuildRecord& record, BuildLog& log);
  Task<Result<Publication>> keep_alive(std::string id, BuildLog& log);
  // Fails with kNotFound if the build is no longer ours.
  Task<Result<>> amend_own(std::string id, std::function<void(BuildRecord&)> change);

  BuildSite& site_;
  std::string name_;
  std::map<std::string, const BuildLog*, std::less<>> logs_;
  std::map<Key, Time> last_changes_;
  WorkQueue queue_;
  Subscription listening_;
};

}  // namespace sandbar::manager
