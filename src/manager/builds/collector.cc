#include "manager/builds/collector.h"

#include "base/log.h"
#include "manager/builds/foundation.h"
#include "manager/builds/log.h"
#include "manager/builds/uploads.h"

namespace sandbar::manager {
namespace {

constexpr size_t kBlobsAtOnce = 1000;
// For a Checkpoint to be given its template.
constexpr Duration kPublishingTime = 1h;

void report_collection(const Result<>& outcome) {
  if (!outcome) log::warn("collect what builds have left: {}", outcome.error().message);
}

}  // namespace

BuildCollector::BuildCollector(BuildSite& site)
    : site_(site),
      templates_by_checkpoint_(site.context.caches.of(kinds::sandbox_template()),
                               [](const Object& one) { return std::string(checkpoint_of(one)); }) {}

void BuildCollector::start() {
  listening_ = site_.context.caches.of(kinds::sandbox_template())
                   .listen(std::bind_front(&BuildCollector::template_changed, this));
  tasks_.spawn(run());
}

void BuildCollector::template_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (before && is_published(*before) && (!after || before->generation() != after->generation())) {
    tasks_.spawn(release(before));
  }
}

Task<> BuildCollector::release(ObjectPtr source) {
  co_await next_turn(site_.context.executor);
  if (const std::string id(checkpoint_of(*source)); !id.empty()) {
    report_collection(co_await collect_checkpoints(id));
  }
  co_await release_logins(site_, std::string(source->ns()), build_logins_in(source->spec()), "");
}

Task<> BuildCollector::run() {
  // The first comes soon, since a server on a laptop may never run for long.
  for (Duration pause = 1min;; pause = kInterval) {
    co_await sleep_for(site_.context.executor, pause);
    report_collection(co_await collect_records());
    report_collection(co_await collect_checkpoints(""));
    report_collection(co_await site_.layers.trim());
    report_collection(
        co_await collect_blobs(std::string(BuildUploads::kFolder), BuildUploads::kKeptFor));
    // A log goes with its record, unless nobody was there to see that go.
    report_collection(co_await collect_blobs(std::string(BuildLog::kFolder), kRecordsKeptFor));
    // On a cluster the store is shared, and the controller sweeps it.
    if (site_.replicated) continue;
    report_collection(
        co_await site_.blobs.sweep(site_.context.executor.now() - 2 * BuildUploads::kUploadTime));
  }
}

Task<Result<>> BuildCollector::collect_records() {
  std::map<std::string, size_t> of_team;
  std::map<Key, size_t> of_template;
  for (const BuildRecord& record : site_.records.all()) {
    if (!record.finished()) continue;
    if (site_.context.executor.now() > record.updated + kRecordsKeptFor ||
        ++of_template[{record.team, record.name}] > kRecordsOfATemplate ||
        ++of_team[record.team] > kRecordsOfATeam) {
      CO_TRY(co_await site_.records.remove(record.id));
    }
  }
  co_return Result<>();
}

Task<Result<>> BuildCollector::collect_checkpoints(std::string released) {
  Cache& checkpoints = site_.layers.checkpoints().cache();
  std::vector<ObjectPtr> unused;
  for (const auto& [key, one] : checkpoints.all()) {
    if (one->label(kCollectLabel) != "true" || one->deleting()) continue;
    const std::string_view id = one->status()["checkpointId"].text();
    const bool due = released.empty()
                         ? site_.context.executor.now() > one->created() + kPublishingTime
                         : id == released;
    if (due && templates_by_checkpoint_.find(id).empty()) unused.push_back(one);
  }
  for (const ObjectPtr& one : unused) CO_TRY(co_await checkpoints.remove(one));
  co_return Result<>();
}

Task<Result<>> BuildCollector::collect_blobs(std::string folder, Duration kept_for) {
  for (std::string after;;) {
    CO_TRY_ASSIGN(const auto blobs, co_await site_.blobs.list(folder, after, kBlobsAtOnce));
    for (const BlobInfo& blob : blobs) {
      if (site_.context.executor.now() > blob.modified + kept_for) {
        CO_TRY(co_await site_.blobs.remove(blob.key));
      }
    }
    if (blobs.size() < kBlobsAtOnce) co_return Result<>();
    after = blobs.back().key;
  }
}

}  // namespace sandbar::manager
