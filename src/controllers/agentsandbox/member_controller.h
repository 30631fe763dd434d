#pragma once

#include <map>
#include <set>
#include <vector>

#include "controllers/context.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::agentsandbox {

// Looks after pool members one by one: removes one that does not become ready, so that its pool
// makes another, and gives one that has lost its pool to the next pool of that name.
class MemberController {
 public:
  explicit MemberController(const Context& context);
  void start() { queue_.start(); }

 private:
  void sandbox_changed(const ObjectPtr& before, const ObjectPtr& after);
  Task<Result<>> reconcile(Key key);
  Task<Result<>> adopt(ObjectPtr orphan);
  // True too while the pool's template is missing.
  [[nodiscard]] bool is_current(const Object& member, const Object& pool) const;
  void note_held(const Object& member, bool held);

  Context context_;
  Cache& sandboxes_;
  Cache& pools_;
  Cache& templates_;
  Cache& pods_;
  Index pools_by_hash_;
  Index orphans_by_hash_;
  std::map<Key, std::set<std::string>> held_;  // By pool: members kept past their time.
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::agentsandbox
