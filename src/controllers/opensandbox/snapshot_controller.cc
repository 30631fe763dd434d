#include "controllers/opensandbox/snapshot_controller.h"

#include "objects/admission.h"
#include "objects/opensandbox.h"

namespace sandbar::opensandbox {
namespace {

constexpr std::string_view kSnapshotFinalizer = "sandboxsnapshot.sandbox.opensandbox.io/cleanup";

}  // namespace

SnapshotController::SnapshotController(const Context& context)
    : executor_(context.executor),
      snapshots_(context.caches.of(snapshot_kind())),
      queue_(context.executor, "sandbox snapshot", 1,
             std::bind_front(&SnapshotController::reconcile, this)),
      listening_(snapshots_.listen([this](const ObjectPtr& /*before*/, const ObjectPtr& after) {
        if (after) queue_.add(after->key());
      })) {}

Task<Result<>> SnapshotController::reconcile(Key key) {
  const ObjectPtr snapshot = snapshots_.find(key);
  if (!snapshot) co_return Result<>();
  // Upstream's controller left it, and nothing else would take it off.
  if (snapshot->deleting() && has_finalizer(*snapshot, kSnapshotFinalizer)) {
    std::vector<std::string> finalizers = snapshot->metadata()["finalizers"].strings();
    std::erase(finalizers, kSnapshotFinalizer);
    Object freed = *snapshot;
    place(freed.json(), {"metadata", "finalizers"}) = json_of(finalizers);
    CO_TRY(co_await snapshots_.update(std::move(freed)));
  }
  const std::string_view phase = snapshot->status()["phase"].text();
  if (snapshot->deleting() || phase == "Succeed" || phase == "Failed") co_return Result<>();
  Json status = JsonObject{{"observedGeneration", snapshot->generation()}, {"phase", "Failed"}};
  const Condition refusal{"Failed", true, "Unsupported",
                          not_supported("kind", "snapshots").message};
  set_condition(status, refusal, executor_.now());
  CO_TRY(co_await snapshots_.set_status(snapshot, std::move(status)));
  co_return Result<>();
}

}  // namespace sandbar::opensandbox
