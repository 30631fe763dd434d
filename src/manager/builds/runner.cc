#include "manager/builds/runner.h"

#include "base/log.h"
#include "manager/builds/build.h"

namespace sandbar::manager {
namespace {

// Each build that runs here holds one, and must not keep the others from being looked after.
constexpr size_t kBuildWorkers = 4096;
// Other replicas answer from the saved log. One that is alone saves it only against a crash.
constexpr Duration kSharedLogInterval = 500ms;

Error build_is_lost() { return fail(Code::kNotFound, "the build was deleted or taken over"); }

}  // namespace

BuildRunner::BuildRunner(BuildSite& site)
    : site_(site),
      name_(random_name(site.context.executor, 16)),
      queue_(site.context.executor, "build", kBuildWorkers,
             std::bind_front(&BuildRunner::reconcile, this)) {
  listening_ = site.records.cache().listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    const Key key = (after ? after : before)->key();
    last_changes_[key] = site_.context.executor.now();
    queue_.add(key);
  });
}

const BuildLog* BuildRunner::live_log(std::string_view id) const {
  const auto found = logs_.find(id);
  return found == logs_.end() ? nullptr : found->second;
}

Task<Result<>> BuildRunner::reconcile(Key key) {
  const std::string id = BuildRecords::id_at(key);
  const ObjectPtr stored = site_.records.cache().find(key);
  if (!stored) {
    last_changes_.erase(key);
    CO_TRY(co_await close_workshops(site_, id));
    co_return co_await site_.blobs.remove(fmt::format("{}/{}", BuildLog::kFolder, id));
  }
  Result<BuildRecord> record = BuildRecords::parse(*stored);
  if (!record) co_return Result<>();  // It is for a later release's replica.
  if (record->finished()) co_return co_await close_workshops(site_, id);
  const Time now = site_.context.executor.now();
  const bool waiting = record->status == BuildStatus::kWaiting;
  if (!waiting && record->runner == name_) co_return co_await run(std::move(*record));
  // A process that is alone knows that any other is its own earlier self.
  const Time due = waiting ? record->created + kWaitingTime
                           : (site_.replicated ? last_changes_[key] + kSilence : now);
  if (now >= due) co_return co_await take_over(key, std::move(*record));
  queue_.add_at(key, due);
  co_return Result<>();
}

Task<Result<>> BuildRunner::take_over(Key key, BuildRecord record) {
  const auto seize = [this, &record](BuildRecord& stored) -> Result<> {
    if (stored.updated != record.updated || stored.status != record.status) return build_is_lost();
    if (stored.status == BuildStatus::kWaiting) {
      stored.fail_with("",
                       fmt::format("the build was not started within {} hours", kWaitingTime / 1h));
    }
    stored.runner = name_;
    ++stored.attempts;
    return {};
  };
  const auto taken = co_await site_.records.amend(BuildRecords::id_at(key), seize);
  if (!taken.failed_with(Code::kNotFound)) CO_TRY(taken);
  co_return Result<>();
}

Task<Result<>> BuildRunner::run(BuildRecord record) {
  Executor& executor = site_.context.executor;
  BuildLog log(executor, site_.blobs, record.id);
  // It may have been here before, and failed only to write the outcome.
  if (const Result<> loaded = co_await log.load(); !loaded) log.add("warn", loaded.error().message);
  logs_[record.id] = &log;
  const Subscription listed([this, &record] { logs_.erase(record.id); });
  if (record.attempts > 1) log.add("warn", "The build's server stopped, so the build is resumed");

  const Result<> built = co_await build_and_publish(record, log);
  std::string failure;
  if (built) {
    log.add("info",
            fmt::format("Built {}:{} in {:.1f} s", record.name, join(record.tags, ","),
                        std::chrono::duration<double>(executor.now() - record.started).count()));
  } else {
    failure = built.error().message;
    if (!log.step().empty()) failure = fmt::format("step {}: {}", log.step(), failure);
    log.add("error", failure);
  }
  // The log is whole before anyone is told that the build has ended.
  const auto nothing = [](BuildRecord&) {};
  Result<> ended = co_await amend_own(record.id, nothing);
  if (ended) {
    if (const Result<> saved = co_await log.save(); !saved) {
      log::warn("save the log of build {}: {}", record.id, saved.error().message);
    }
    const auto conclude = [&](BuildRecord& stored) {
      stored.status = BuildStatus::kReady;
      if (!built) stored.fail_with(log.step(), failure);
    };
    ended = co_await amend_own(record.id, conclude);
  }
  if (!ended.failed_with(Code::kNotFound)) co_return ended;
  // Until the cache has heard, it would be taken up again.
  co_await sleep_for(executor, 1s);
  co_return Result<>();
}

Task<Result<>> BuildRunner::build_and_publish(const BuildRecord& record, BuildLog& log) {
  const auto nothing = [](BuildRecord&) {};
  if (record.attempts > 1) {
    const Key own{record.team, object_name_for(record.name, record.id)};
    const auto published = co_await site_.context.caches.of(kinds::sandbox_template()).refresh(own);
    if (published) co_return co_await site_.catalog.tag(*published, record.tags);
  }
  if (record.attempts > kMostAttempts) {
    co_return fail(Code::kUnavailable, "the build's server stopped {} times", kMostAttempts);
  }
  Executor& executor = site_.context.executor;
  const Time deadline = record.started + BuildSite::kBuildTime;
  Build build(site_, record, log);
  Result<Publication> made =
      co_await with_timeout(executor, std::max<Duration>(deadline - executor.now(), 0s), "build",
                            first_of(executor, build.run(), keep_alive(record.id, log)));
  Result<> outcome;
  if (made) {
    // A template that was deleted meanwhile must not come back.
    outcome = co_await amend_own(record.id, nothing);
    if (outcome) {
      const Result<ObjectPtr> published = co_await site_.catalog.publish(std::move(*made));
      if (!published) outcome = published.error();
    }
  } else if (executor.now() >= deadline) {
    outcome = fail(Code::kTimeout, "a build may take at most {} hours", BuildSite::kBuildTime / 1h);
  } else {
    outcome = made.error();
  }
  if (!outcome) co_await release_logins(site_, record.team, build.logins(), record.id);
  co_return outcome;
}

// It ends only when the build is no longer ours. While the store is out of reach the build goes on.
Task<Result<Publication>> BuildRunner::keep_alive(std::string id, BuildLog& log) {
  Executor& executor = site_.context.executor;
  const auto nothing = [](BuildRecord&) {};
  for (Time beat = executor.now();;) {
    co_await sleep_for(executor, site_.replicated ? kSharedLogInterval : kHeartbeat);
    if (executor.now() >= beat + kHeartbeat) {
      beat = executor.now();
      const Result<> told = co_await amend_own(id, nothing);
      if (told.failed_with(Code::kNotFound)) co_return build_is_lost();
    }
    std::ignore = co_await with_timeout(executor, kHeartbeat, "save the log", log.save());
  }
}

Task<Result<>> BuildRunner::amend_own(std::string id, std::function<void(BuildRecord&)> change) {
  const auto if_ours = [this, &change](BuildRecord& stored) -> Result<> {
    if (stored.runner != name_ || stored.status != BuildStatus::kBuilding) return build_is_lost();
    change(stored);
    return {};
  };
  CO_TRY(co_await site_.records.amend(std::move(id), if_ours));
  co_return Result<>();
}

}  // namespace sandbar::manager
