#include "controllers/dialect.h"

#include "controllers/opensandbox/batch_controller.h"
#include "controllers/opensandbox/pool_controller.h"
#include "controllers/opensandbox/recycler.h"
#include "controllers/opensandbox/restorer.h"
#include "controllers/opensandbox/snapshot_controller.h"

namespace sandbar::opensandbox {
namespace {

constexpr size_t kPoolWorkers = 16;
constexpr size_t kBatchWorkers = 32;

// That an object has gone before the watch says so is only a lost race.
Task<Result<>> excusing_absence(Task<Result<>> work) {
  const Result<> outcome = co_await work;
  if (!outcome.failed_with(Code::kNotFound)) co_return outcome;
  co_return Error{Code::kConflict, outcome.error().message};
}

template <class Controller>
WorkQueue::Reconcile reconciler_of(Controller* controller) {
  return [controller](Key key) { return excusing_absence(controller->reconcile(std::move(key))); };
}

class OpenSandboxDialect final : public Dialect {
 public:
  explicit OpenSandboxDialect(const Context& context)
      : queues_{{context.executor, "pool", context.settings.workers_for(pool_kind(), kPoolWorkers),
                 reconciler_of(&pools_)},
                {context.executor, "batch",
                 context.settings.workers_for(batch_kind(), kBatchWorkers),
                 reconciler_of(&batches_)},
                {context.executor, "used pods",
                 context.settings.workers_for(batch_kind(), kBatchWorkers),
                 reconciler_of(&recycler_)}},
        books_(context, queues_),
        keeper_(context, 'o', books_.batch_pods),
        pools_(context, books_),
        batches_(context, books_, keeper_),
        recycler_(context, books_),
        restorer_(context, books_),
        snapshots_(context, books_, keeper_) {}

  void start() override {
    queues_.pools.start();
    queues_.batches.start();
    queues_.holdings.start();
    restorer_.start();
    snapshots_.start();
  }

 private:
  // Their tasks are cancelled last, which touches nothing below.
  Queues queues_;
  Books books_;
  Keeper keeper_;
  PoolController pools_;
  BatchController batches_;
  Recycler recycler_;
  Restorer restorer_;
  SnapshotController snapshots_;
};

}  // namespace

std::unique_ptr<Dialect> make_dialect(const Context& context) {
  return std::make_unique<OpenSandboxDialect>(context);
}

}  // namespace sandbar::opensandbox
