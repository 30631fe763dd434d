#pragma once

#include <set>
#include <vector>

#include "base/metrics.h"
#include "controllers/agentsandbox/binder.h"
#include "controllers/rush.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::agentsandbox {

// Binds each SandboxClaim, passes its metadata on, reports on its Sandbox, and ends it on time.
class ClaimController {
 public:
  ClaimController(const Context& context, Stock& stock, HandedEnv& env, Rush& rush);
  void start() { queue_.start(); }

 private:
  using Binding = Binder::Binding;

  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);
  void wake(std::set<Key>& claims, std::string_view ns);
  Task<Result<>> reconcile(Key key);
  Task<Result<>> expire(ObjectPtr claim);
  // `claim` follows the writes made to it.
  Task<Result<Binding>> obtain(ObjectPtr& claim);
  // Changes `binding` to match.
  Task<Result<>> follow(ObjectPtr claim, Binding& binding);
  [[nodiscard]] Checked<Supply> supply_of(const Object& claim) const;
  // Clients give up at a missing pool or template, so the store is asked before one is reported.
  Task<> look_again(ObjectPtr claim);
  void note_ready(const Object& claim, const Object& sandbox) const;

  Context context_;
  HandedEnv& env_;
  Rush& rush_;
  Binder binder_;
  Cache& claims_;
  Cache& sandboxes_;
  Cache& pools_;
  Cache& templates_;
  Index pools_by_template_;
  std::set<Key> awaiting_member_;
  std::set<Key> refused_;
  std::set<Key> untimed_;  // New claims that have yet to be Ready.
  metrics::Timing warm_time_;
  metrics::Timing cold_time_;
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::agentsandbox
