#pragma once

#include <map>

#include "controllers/kruise/pledges.h"
#include "controllers/kruise/stock.h"
#include "controllers/rush.h"
#include "plan/losses.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Keeps each SandboxSet at its number of unclaimed members, made from its present template.
class SetController {
 public:
  SetController(const Context& context, Stock& stock, Rush& rush);
  void start() { queue_.start(); }

 private:
  // Members that keep dying are replaced more and more slowly.
  struct Losses {
    plan::Losses rounds;
    Time resume;
  };

  void member_changed(const ObjectPtr& before, const ObjectPtr& after);
  Task<Result<>> reconcile(Key key);
  // These two leave in `set` what they wrote to it.
  Task<Result<>> converge(ObjectPtr& set, const Json& blueprint, const std::string& revision);
  Task<Result<>> remove_ready(ObjectPtr& set, const std::string& revision,
                              const plan::PoolActions& actions);
  [[nodiscard]] Result<plan::PoolActions> plan_for(const Object& set,
                                                   const std::string& revision) const;
  Task<Result<>> remove_member(ObjectPtr member);
  // Gives how many it removed.
  Task<Result<int64_t>> remove_members(ObjectPtr set, const std::string& revision, Stock::Age age,
                                       Stock::Grade grade, int64_t most);
  Task<Result<>> record_revision(ObjectPtr set, const Json& blueprint, const std::string& revision);
  void note_loss(const Key& key);
  void forget_failures(const Key& key);
  [[nodiscard]] Json status_of(const Object& set, const std::string& revision,
                               const Result<>& outcome) const;

  Context context_;
  Stock& stock_;
  Rush& rush_;
  Cache& sets_;
  Cache& sandboxes_;
  Cache& templates_;
  Pledges pledges_;
  Index sets_by_template_;
  Index revisions_by_set_;  // By its uid.
  std::map<Key, Losses> losses_;
  std::map<Key, Time> last_claims_;
  std::map<Key, Json> reported_;         // The status last written.
  std::map<Key, std::string> troubles_;  // Of the last member that failed, until one is ready.
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

// For an Index of SandboxSets: "<namespace>/<name>" of the SandboxTemplate referred to.
std::string referred_template(const Object& set);

}  // namespace sandbar::kruise
