#include "controllers/checkpoint_collector.h"

#include "controllers/keeper.h"
#include "objects/pause.h"
#include "store/pod_states.h"

namespace sandbar {

CheckpointCollector::CheckpointCollector(const Context& context, std::string prefix,
                                         std::vector<Source> sources)
    : context_(context),
      prefix_(std::move(prefix)),
      sources_(std::move(sources)),
      queue_(context.executor, "unused checkpoints " + prefix_.substr(0, 1), 1,
             std::bind_front(&CheckpointCollector::sweep, this)) {
  for (const auto& [kind, selector] : sources_) {
    Cache& cache =
        selector.empty() ? context.caches.of(*kind) : context.caches.labelled(*kind, selector);
    listening_.push_back(cache.listen(std::bind_front(&CheckpointCollector::count, this)));
  }
}

void CheckpointCollector::start() {
  queue_.add_at({}, context_.executor.now() + kDelay);
  queue_.start();
}

void CheckpointCollector::count(const ObjectPtr& before, const ObjectPtr& after) {
  if (after) {
    for (std::string& id : checkpoints_named_by(*after)) ++names_[std::move(id)];
  }
  if (!before) return;
  for (const std::string& id : checkpoints_named_by(*before)) {
    if (--names_[id] > 0) continue;
    names_.erase(id);
    queue_.add_at({}, context_.executor.now() + kDelay);
  }
}

Task<Result<>> CheckpointCollector::sweep(Key key) {
  PodStates* states = context_.pods.states();
  if (states == nullptr) co_return Result<>();
  queue_.add_at(key, context_.executor.now() + kPeriod);
  auto ids = co_await with_timeout(context_.executor, Keeper::kSaveTime, "list checkpoints",
                                   states->list());
  if (ids.failed_with(Code::kUnsupported)) co_return Result<>();
  CO_TRY(ids);
  co_return co_await remove_unnamed(std::move(*ids), nullptr);
}

Task<Result<>> CheckpointCollector::release(std::string id, ObjectPtr leaver) {
  if (context_.pods.states() == nullptr) co_return Result<>();
  std::vector<std::string> ids{std::move(id)};
  co_return co_await remove_unnamed(std::move(ids), std::move(leaver));
}

Task<Result<>> CheckpointCollector::remove_unnamed(std::vector<std::string> ids, ObjectPtr leaver) {
  const auto must_stay = [this, own = leaver ? 1 : 0](const std::string& id) {
    const auto named = names_.find(id);
    return !id.starts_with(prefix_) || (named != names_.end() && named->second > own);
  };
  std::erase_if(ids, must_stay);
  // A removal is final, so it is not decided by caches alone.
  for (const Source& source : sources_) {
    if (ids.empty()) break;
    const ListOptions options{.labels = Selector::parse(source.selector).value()};
    const Result<Listing> stored = co_await context_.caches.store().list(*source.kind, options);
    if (stored.failed_with(Code::kNotFound)) continue;  // A cluster may lack that CRD.
    CO_TRY(stored);
    for (const ObjectPtr& object : stored->items) {
      if (leaver && object->uid() == leaver->uid()) continue;
      for (const std::string& id : checkpoints_named_by(*object)) std::erase(ids, id);
    }
  }
  Result<> outcome;
  for (const std::string& id : ids) {
    if (must_stay(id)) continue;
    Result<> removed =
        co_await with_timeout(context_.executor, Keeper::kSaveTime, "remove a checkpoint",
                              context_.pods.states()->remove(id));
    if (!removed && !removed.failed_with(Code::kNotFound)) outcome = std::move(removed);
  }
  co_return outcome;
}

}  // namespace sandbar
