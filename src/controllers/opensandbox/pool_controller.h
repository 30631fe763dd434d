#pragma once

#include "controllers/opensandbox/books.h"

namespace sandbar::opensandbox {

// The only writer of a pool. Each pass makes at most one write, to its status, which grants pods to
// every waiting batch that can have them, takes back those that were recycled, and marks those to
// be deleted. New pods are made beside it, so that no grant waits for them.
class PoolController {
 public:
  PoolController(const Context& context, Books& books) : context_(context), books_(books) {}

  Task<Result<>> reconcile(Key key);

 private:
  struct Pass;

  Task<Result<>> attend(PoolBookPtr book);
  Task<Result<>> catch_up(PoolBookPtr book);
  void read_batches(Pass& pass);
  void serve(Pass& pass);
  [[nodiscard]] bool yields(Pass& pass);
  void resize(Pass& pass);
  Task<Result<>> commit(Pass& pass);
  Task<> create_pods(PoolBookPtr book, std::string revision, int64_t count);

  Context context_;
  Books& books_;
  TaskGroup creations_;
};

}  // namespace sandbar::opensandbox
