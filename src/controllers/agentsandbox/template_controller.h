#pragma once

#include <vector>

#include "controllers/context.h"
#include "store/work_queue.h"

namespace sandbar::agentsandbox {

// Labels each SandboxTemplate, and keeps the NetworkPolicy of its pods.
class TemplateController {
 public:
  explicit TemplateController(const Context& context);
  void start() { queue_.start(); }

 private:
  Task<Result<>> reconcile(Key key);
  Task<Result<>> keep_policy(ObjectPtr source);

  Context context_;
  Cache& templates_;
  Cache& policies_;
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::agentsandbox
