#pragma once

#include <string>

#include "controllers/context.h"
#include "store/work_queue.h"

namespace sandbar::manager {

// A pod cannot change its namespace, so a public template's pool serves its own team alone. Each
// other team that uses the template gets a small hidden pool of it, for as long as it goes on.
class TeamPools {
 public:
  static constexpr Duration kIdleTime = 15min;

  // With a `size` of 0 it makes none.
  TeamPools(const Context& context, size_t size);

  // What `team` should claim from in place of `source`: its own pool, or else `source`.
  Task<ObjectPtr> for_team(ObjectPtr source, std::string team);

 private:
  Task<Result<>> remove_if_idle(Key key);

  Context context_;
  size_t size_;
  Cache& sets_;
  Cache& templates_;
  WorkQueue queue_;
  Subscription listening_;
};

}  // namespace sandbar::manager
