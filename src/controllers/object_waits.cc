#include "controllers/object_waits.h"

namespace sandbar {

ObjectWaits::ObjectWaits(Executor& executor, Cache& cache)
    : executor_(executor),
      cache_(cache),
      listening_(cache.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
        if (waiting_.empty()) return;
        auto [waiter, end] = waiting_.equal_range((after ? after : before)->key());
        for (; waiter != end; ++waiter) waiter->second->notify();
      })) {}

Task<Result<ObjectPtr>> ObjectWaits::until(ObjectPtr object, Test test, Duration limit,
                                           std::string attempt) {
  return with_timeout(executor_, limit, std::move(attempt),
                      follow(std::move(object), std::move(test)));
}

Task<Result<ObjectPtr>> ObjectWaits::follow(ObjectPtr object, Test test) {
  Signal changed(executor_);
  const auto entry = waiting_.emplace(object->key(), &changed);
  const Subscription withdraw([this, entry] { waiting_.erase(entry); });
  for (;;) {
    const ObjectPtr now = cache_.find(object->key());
    if (!now || now->uid() != object->uid() || now->deleting()) {
      co_return fail(Code::kNotFound, "the {} was removed", to_lower(cache_.kind().name));
    }
    if (now->version() >= object->version() && test(*now)) co_return now;
    co_await changed.wait();
  }
}

Task<Subscription> Locks::hold(std::string name) {
  std::shared_ptr<Gate> gate = (*gates_)[name].lock();
  if (!gate) {
    gate =
        std::shared_ptr<Gate>(new Gate(executor_, 1), [gates = gates_, name](const Gate* unused) {
          gates->erase(name);
          delete unused;
        });
    (*gates_)[name] = gate;
  }
  auto inside = std::make_shared<Subscription>(co_await gate->enter());
  co_return Subscription([gate, inside]() mutable { inside.reset(); });
}

}  // namespace sandbar
