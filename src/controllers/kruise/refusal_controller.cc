#include "controllers/kruise/refusal_controller.h"

#include "objects/admission.h"

namespace sandbar::kruise {

RefusalController::RefusalController(const Context& context)
    : checkpoints_(context, "checkpoints"), upgrades_(context, "sandboxupdateops") {}

void RefusalController::start() {
  checkpoints_.queue.start();
  upgrades_.queue.start();
}

RefusalController::Refuser::Refuser(const Context& context, std::string_view plural)
    : executor(context.executor),
      objects(context.executor, context.caches.store(), kinds::at("agents.kruise.io", plural)),
      queue(context.executor, std::string(plural), 1, std::bind_front(&Refuser::reconcile, this)),
      listening(objects.listen([this](const ObjectPtr&, const ObjectPtr& after) {
        if (after) queue.add(after->key());
      })) {}

Task<Result<>> RefusalController::Refuser::reconcile(Key key) {
  const ObjectPtr object = objects.find(key);
  if (!object || object->status()["phase"].present()) co_return Result<>();
  Object copy = *object;
  const Result<> admitted = kruise::admit(objects.kind(), copy, nullptr);
  if (admitted) co_return Result<>();
  const std::string& message = admitted.error().message;
  const JsonView schema = JsonView(objects.kind().schema)["properties"]["status"];
  Json status = JsonObject{{"phase", "Failed"}, {"observedGeneration", object->generation()}};
  for (const JsonView count : schema["required"].items()) place(status, {count.text()}) = 0;
  if (schema["properties"]["message"].present()) {
    place(status, {"message"}) = message;
  } else {
    set_condition(status, {"Failed", true, "Unsupported", message}, executor.now());
  }
  CO_TRY(co_await objects.set_status(object, std::move(status)));
  co_return Result<>();
}

}  // namespace sandbar::kruise
