#pragma once

#include "controllers/opensandbox/books.h"

namespace sandbar::opensandbox {

// Whether a pod that is on its way back needs nothing more before its holder lets go of it.
bool is_recycled(const PoolBook& book, std::string_view holder, const plan::Grant& grant);
// Whether the pool's pods serve more than one batch.
bool reuses_pods(const Object& pool);

// Applies a pool's recycle strategy to the pods that a holder gives back, and tells the pool's
// controller which may then leave the ledger.
class Recycler {
 public:
  Recycler(const Context& context, Books& books) : context_(context), books_(books) {}

  // For a key of Queues::holdings.
  Task<Result<>> reconcile(Key key);

 private:
  struct Job;

  // Null once the batch has gone, or moved to another pool.
  Task<Result<BatchViewPtr>> batch_behind(Key pool, std::string holder, Key batch);
  Task<Result<>> carry_out(const PoolBook& book, std::string holder, Job& job, Result<>& failure);
  // Rids a pod that is to be used again of its last batch's token and task.
  Task<Result<>> disown(ObjectPtr pod, std::string holder);
  Task<Result<>> restart(const Job& job);

  Context context_;
  Books& books_;
};

}  // namespace sandbar::opensandbox
