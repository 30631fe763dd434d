#include "controllers/opensandbox/snapshot_controller.h"

#include <array>

#include "controllers/opensandbox/batch_pause.h"
#include "controllers/opensandbox/member_pod.h"

namespace sandbar::opensandbox {
namespace {

constexpr std::string_view kSnapshotFinalizer = "sandboxsnapshot.sandbox.opensandbox.io/cleanup";
constexpr size_t kSnapshotWorkers = 16;
constexpr Duration kSnapshotRetry = 1s;

Json committing_status(const Object& snapshot, const Object& pod, const std::string& id) {
  Json status = JsonObject{{"observedGeneration", snapshot.generation()},
                           {"phase", "Committing"},
                           {"checkpointId", id},
                           {"sourcePodName", pod.name()},
                           {"sourceNodeName", pod.spec()["nodeName"].text()}};
  for (const JsonView container : pod.spec()["containers"].items()) {
    place_array(status, {"containers"})
        .emplace_back(JsonObject{{"containerName", container["name"].text()},
                                 {"imageUri", checkpoint_image(id, container["image"].text())}});
  }
  return status;
}

}  // namespace

SnapshotController::SnapshotController(const Context& context, Books& books, Keeper& keeper)
    : context_(context),
      books_(books),
      keeper_(keeper),
      snapshots_(context.caches.of(snapshot_kind())),
      collector_(context, keeper.prefix(),
                 {{&snapshot_kind(), ""},
                  {&pool_kind(), ""},
                  {&batch_kind(), ""},
                  {&kinds::pod(), std::string(kPoolLabel)},
                  {&kinds::pod(), std::string(kBatchLabel)}}),
      queue_(context.executor, "sandbox snapshot",
             context.settings.workers_for(snapshot_kind(), kSnapshotWorkers),
             std::bind_front(&SnapshotController::reconcile, this)),
      listening_(snapshots_.listen([this](const ObjectPtr& /*before*/, const ObjectPtr& after) {
        if (after) queue_.add(after->key());
      })) {}

void SnapshotController::start() {
  queue_.start();
  collector_.start();
}

Task<Result<>> SnapshotController::reconcile(Key key) {
  ObjectPtr snapshot = snapshots_.find(key);
  if (!snapshot) co_return Result<>();
  if (snapshot->deleting()) co_return co_await finalize(snapshot);
  const std::string_view phase = snapshot->status()["phase"].text();
  if (phase == "Succeed" || phase == "Failed") co_return Result<>();
  const Result<bool> taken = co_await take(snapshot);
  if (taken.failed_with(Code::kConflict)) co_return taken.error();
  const Time now = context_.executor.now();
  Json status = snapshot->status().json();
  if (!taken) {
    status = JsonObject{{"phase", "Failed"}};
    const char* reason = taken.failed_with(Code::kNotFound) ? "PodNotFound" : "CommitFailed";
    set_condition(status, {"Failed", true, reason, taken.error().message}, now);
  } else if (*taken) {
    place(status, {"phase"}) = "Succeed";
    set_condition(status, {"Ready", true, "SnapshotReady", "its files are in a checkpoint"}, now);
  } else {
    if (status.is_null()) place(status, {"phase"}) = "Pending";
    queue_.add_at(key, now + kSnapshotRetry);
  }
  place(status, {"observedGeneration"}) = snapshot->generation();
  CO_TRY(co_await snapshots_.set_status(snapshot, std::move(status)));
  co_return Result<>();
}

Task<Result<bool>> SnapshotController::take(ObjectPtr& snapshot) {
  const Key source{std::string(snapshot->ns()), snapshot->spec()["sandboxName"].string()};
  // The cache may not show a batch that is only just there.
  const Result<ObjectPtr> batch = co_await books_.batches.refresh(source);
  if (!batch && !batch.failed_with(Code::kNotFound))
    co_return Error{Code::kConflict, batch.error().message};
  const BatchViewPtr view = books_.batch(source);
  if (!batch || !view)
    co_return fail(Code::kNotFound, "there is no BatchSandbox {}", quote(source.name));
  if ((*batch)->spec()["replicas"].integer() != 1) {
    co_return fail(Code::kInvalid, "only a batch with 1 replica can have a snapshot");
  }
  if ((*batch)->spec()["pause"].flag())
    co_return fail(Code::kNotFound, "its batch is paused: resume it first");
  const ObjectPtr pod = only_pod_of(books_, *view);
  if (!pod || !PodFacts(*pod).ready) {
    if (context_.executor.now() < snapshot->created() + kPatience) co_return false;
    co_return fail(Code::kNotFound, "its batch had no pod ready within {} min", kPatience / 1min);
  }
  CO_TRY_ASSIGN(const Keep kept, keeper_.choose(*pod, std::array{Keep::kFilesystem}));
  std::string id = snapshot->status()["checkpointId"].string();
  if (id.empty()) id = keeper_.new_id();
  const auto written =
      co_await snapshots_.set_status(snapshot, committing_status(*snapshot, *pod, id));
  if (!written) co_return Error{Code::kConflict, written.error().message};
  snapshot = *written;
  const Result<> saved =
      co_await keeper_.save(pod, address_of(*pod, context_.vault), id, kept, true);
  if (!saved) co_return Error{Code::kInternal, saved.error().message};
  co_return true;
}

// Upstream's controller left its finalizer. Ours needs none: the collector sees the name go.
Task<Result<>> SnapshotController::finalize(ObjectPtr snapshot) {
  std::vector<std::string> finalizers = snapshot->metadata()["finalizers"].strings();
  if (std::erase(finalizers, kSnapshotFinalizer) == 0) co_return Result<>();
  Object freed = *snapshot;
  place(freed.json(), {"metadata", "finalizers"}) = json_of(finalizers);
  CO_TRY(co_await snapshots_.update(std::move(freed)));
  co_return Result<>();
}

}  // namespace sandbar::opensandbox
