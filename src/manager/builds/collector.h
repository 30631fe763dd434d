#pragma once

#include "manager/builds/site.h"

namespace sandbar::manager {

// Removes what builds and snapshots leave behind. Every replica has one, and they need not agree.
class BuildCollector {
 public:
  static constexpr Duration kInterval = 10min;
  // Of those that have ended. Their logs go with them, and their templates stay.
  static constexpr Duration kRecordsKeptFor = std::chrono::days(7);
  static constexpr size_t kRecordsOfATemplate = 20;
  static constexpr size_t kRecordsOfATeam = 500;

  explicit BuildCollector(BuildSite& site);

  // Call it once the caches have filled.
  void start();

 private:
  void template_changed(const ObjectPtr& before, const ObjectPtr& after);
  Task<> release(ObjectPtr source);
  Task<> run();
  Task<Result<>> collect_records();
  Task<Result<>> collect_checkpoints(std::string released);
  Task<Result<>> collect_blobs(std::string folder, Duration kept_for);

  BuildSite& site_;
  Index templates_by_checkpoint_;
  TaskGroup tasks_;
  Subscription listening_;
};

}  // namespace sandbar::manager
