#pragma once

#include <map>
#include <vector>

#include "controllers/context.h"
#include "controllers/rush.h"
#include "controllers/stock.h"
#include "plan/losses.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::agentsandbox {

// Keeps each SandboxWarmPool at its number of unclaimed members.
class PoolController {
 public:
  PoolController(const Context& context, Stock& stock, Rush& rush);
  void start() { queue_.start(); }

 private:
  struct Mourning {
    plan::Losses losses;
    Time until;
  };

  Task<Result<>> reconcile(Key key);
  // `model` is null while the template is missing.
  Task<Result<>> converge(ObjectPtr pool, const Object* model, const std::string& revision);
  Task<Result<>> add_members(const Object& pool, const Object& model, int64_t count);

  Context context_;
  Stock& stock_;
  Cache& pools_;
  Cache& sandboxes_;
  Cache& templates_;
  Index pools_by_template_;
  Index leaving_by_pool_;
  std::map<Key, Json> reported_;  // The status last written.
  std::map<Key, Mourning> mourning_;
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::agentsandbox
