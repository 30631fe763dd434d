#pragma once

#include <memory>

#include "base/executor.h"

namespace sandbar::net {

// Threads for work that blocks. They start as they are needed, and take no signals.
class BlockingPool {
 public:
  static constexpr size_t kMaxThreads = 16;

  // Destruction waits up to `grace` for the work in hand, and then abandons it.
  explicit BlockingPool(Duration grace);
  BlockingPool(const BlockingPool&) = delete;
  BlockingPool& operator=(const BlockingPool&) = delete;
  ~BlockingPool();

  void submit(Callback work);

 private:
  struct Shared;
  static void serve(const std::shared_ptr<Shared>& shared);

  Duration grace_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace sandbar::net
