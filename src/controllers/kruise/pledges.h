#pragma once

#include <string>
#include <vector>

#include "controllers/context.h"

namespace sandbar::kruise {

// A budget limits what many writes add up to, which none of them can check. So each is first
// pledged: its sandbox and version are put, by a conditional write, on the object that has the
// budget. A write that may yet land, be it late or another leader's, is then known to whoever plans
// the next.
class Pledges {
 public:
  // `holders` has the objects with a budget.
  Pledges(const Context& context, Cache& holders);

  // Ends when the cache shows what other leaders have done to the `chosen` sandboxes. It costs
  // nothing while the last pledge is ours.
  Task<Result<>> catch_up(ObjectPtr holder, ListOptions chosen);
  // The pledged sandboxes that have not changed since. They come first, and count as spent.
  [[nodiscard]] std::vector<ObjectPtr> open(const Object& holder) const;
  // Replaces the last pledge, so `sandboxes` must hold the open ones. Gives the holder as written.
  Task<Result<ObjectPtr>> make(ObjectPtr holder, std::vector<ObjectPtr> sandboxes);

 private:
  Store& store_;
  Cache& holders_;
  Cache& sandboxes_;
  std::string signature_;
};

}  // namespace sandbar::kruise
