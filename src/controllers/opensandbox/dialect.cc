#include "controllers/dialect.h"

#include "controllers/opensandbox/batch_controller.h"
#include "controllers/opensandbox/pool_controller.h"
#include "controllers/opensandbox/recycler.h"
#include "controllers/opensandbox/snapshot_controller.h"

namespace sandbar::opensandbox {
namespace {

constexpr size_t kPoolWorkers = 16;
constexpr size_t kBatchWorkers = 32;

class OpenSandboxDialect final : public Dialect {
 public:
  explicit OpenSandboxDialect(const Context& context)
      : queues_{{context.executor, "pool", context.settings.workers_for(pool_kind(), kPoolWorkers),
                 std::bind_front(&PoolController::reconcile, &pools_)},
                {context.executor, "batch",
                 context.settings.workers_for(batch_kind(), kBatchWorkers),
                 std::bind_front(&BatchController::reconcile, &batches_)},
                {context.executor, "used pods",
                 context.settings.workers_for(batch_kind(), kBatchWorkers),
                 std::bind_front(&Recycler::reconcile, &recycler_)}},
        books_(context, queues_),
        pools_(context, books_),
        batches_(context, books_),
        recycler_(context, books_),
        snapshots_(context) {}

  void start() override {
    queues_.pools.start();
    queues_.batches.start();
    queues_.holdings.start();
    snapshots_.start();
  }

 private:
  // Their tasks are cancelled last, which touches nothing below.
  Queues queues_;
  Books books_;
  PoolController pools_;
  BatchController batches_;
  Recycler recycler_;
  SnapshotController snapshots_;
};

}  // namespace

std::unique_ptr<Dialect> make_dialect(const Context& context) {
  return std::make_unique<OpenSandboxDialect>(context);
}

}  // namespace sandbar::opensandbox
