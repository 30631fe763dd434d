#include "controllers/kruise/refusal_controller.h"

#include "objects/admission.h"

namespace sandbar::kruise {

RefusalController::RefusalController(const Context& context)
    : checkpoints_(context.executor, context.caches.store(),
                   kinds::at("agents.kruise.io", "checkpoints")),
      queue_(context.executor, "checkpoint", 1,
             std::bind_front(&RefusalController::reconcile, this)),
      listening_(checkpoints_.listen([this](const ObjectPtr&, const ObjectPtr& after) {
        if (after) queue_.add(after->key());
      })) {}

Task<Result<>> RefusalController::reconcile(Key key) {
  const ObjectPtr checkpoint = checkpoints_.find(key);
  if (!checkpoint || checkpoint->status()["phase"].present()) co_return Result<>();
  Json status = JsonObject{{"phase", "Failed"},
                           {"observedGeneration", checkpoint->generation()},
                           {"message", not_supported("kind", "checkpoints").message}};
  CO_TRY(co_await checkpoints_.set_status(checkpoint, std::move(status)));
  co_return Result<>();
}

}  // namespace sandbar::kruise
