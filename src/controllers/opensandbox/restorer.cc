#include "controllers/opensandbox/restorer.h"

#include "controllers/opensandbox/member_pod.h"
#include "controllers/restore.h"

namespace sandbar::opensandbox {
namespace {

constexpr size_t kRestoreWorkers = 16;

}  // namespace

Restorer::Restorer(const Context& context, Books& books)
    : context_(context),
      books_(books),
      queue_(context.executor, "pod restore", kRestoreWorkers,
             std::bind_front(&Restorer::reconcile, this)) {
  for (Cache* pods : {&books.pool_pods, &books.batch_pods}) {
    listening_.push_back(pods->listen([this](const ObjectPtr& /*before*/, const ObjectPtr& after) {
      if (after && awaits_restore(*after)) queue_.add(after->key());
    }));
  }
}

Task<Result<>> Restorer::reconcile(Key key) {
  const ObjectPtr pod = books_.pod(key);
  if (!pod || !awaits_restore(*pod)) co_return Result<>();
  Cache& pods = books_.pool_pods.find(key) ? books_.pool_pods : books_.batch_pods;
  const Origin origin = Origin::in(pod->metadata());
  const Result<bool> restored = co_await restore_once(
      context_, pods, pod, address_of(*pod, context_.vault), origin.checkpoint);
  if (restored) co_return Result<>();
  if (!is_passing(restored.error()) && pod->annotation(kRestoreFailureAnnotation).empty()) {
    Json patch;
    place(patch, {"metadata", "uid"}) = pod->uid();
    place(patch, {"metadata", "annotations", kRestoreFailureAnnotation}) = restored.error().message;
    CO_TRY(co_await pods.patch(key, std::move(patch)));
  }
  co_return restored.error();
}

}  // namespace sandbar::opensandbox
