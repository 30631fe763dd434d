#pragma once

#include <vector>

#include "controllers/opensandbox/books.h"

namespace sandbar::opensandbox {

// Where pods start bare, gives those of pools and batches the files of their checkpoints. Until
// then such a pod is not ready, and takes no task.
class Restorer {
 public:
  Restorer(const Context& context, Books& books);
  void start() { queue_.start(); }

 private:
  Task<Result<>> reconcile(Key key);

  Context context_;
  Books& books_;
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::opensandbox
