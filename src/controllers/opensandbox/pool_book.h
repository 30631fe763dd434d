#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "controllers/opensandbox/member_pod.h"
#include "plan/ledger.h"
#include "plan/losses.h"
#include "plan/stock.h"

namespace sandbar::opensandbox {

// The batches that await pods, oldest first.
class WaitingLine {
 public:
  using Place = std::tuple<Time, uint64_t, Key>;

  // With no need, the batch leaves.
  void set(const Place& place, int64_t need);
  void remove(const Key& batch);
  [[nodiscard]] const std::map<Place, int64_t>& needs() const { return needs_; }
  [[nodiscard]] int64_t demand() const { return demand_; }

 private:
  std::map<Place, int64_t> needs_;
  std::map<Key, Place> places_;
  int64_t demand_ = 0;
};

// What this process knows of one pool, kept current one change at a time.
class PoolBook {
 public:
  PoolBook(ObjectPtr object, const Cache& pods) : pool(std::move(object)), pods_(pods) {}

  // Null unless it exists and is this pool's.
  [[nodiscard]] ObjectPtr pod(const std::string& name) const;
  // Puts a pod where it now belongs, after a change to it or to the ledger.
  void sort(const std::string& name);
  // Whether, since the last call, an idle pod has ended by itself.
  bool take_deaths() { return std::exchange(died_, false); }

  // Of its pods that are not being deleted.
  [[nodiscard]] int64_t total() const { return std::ssize(counted_); }
  [[nodiscard]] int64_t allocated() const { return allocated_; }
  [[nodiscard]] int64_t count_of(const std::string& revision) const;
  // Why some idle pod fails to start, if any does.
  [[nodiscard]] Trouble trouble() const;

  ObjectPtr pool;
  plan::Ledger ledger;  // That of `pool`.
  Result<> ledger_check;
  // Whether the pod cache is known to be no older than the ledger. It is not after another process
  // has written the ledger, until the pods have been listed.
  bool trusted = false;
  // That list. A pod that is no newer and not in it has gone, whatever a lagging watch may show.
  struct Census {
    uint64_t version = 0;
    std::set<std::string, std::less<>> uids;
  } census;
  std::string own_ledger;  // The text that this process last sent.
  plan::Stock stock;       // The pods that are not in the ledger.

  // For the allocator's next pass.
  std::map<Key, uint64_t> unread_batches;  // With the count of changes at which each was marked.
  uint64_t changes = 0;
  std::map<std::string, std::vector<plan::Grant>> recycled;  // By holder.
  WaitingLine line;
  // To be woken after it.
  std::set<Key> deferred_batches;
  std::set<std::string> deferred_holders;
  std::string failure;  // Of the last one.

  std::set<std::string, std::less<>> recycling;  // Holders with pods on their way back.

  // Of the spec's generation.
  struct Spec {
    int64_t generation = 0;
    Result<> check;
    std::string template_hash;
  } spec;

  struct Sizing {
    int64_t owed = 0;
    bool creating = false;
    std::string create_failure;
    plan::Losses losses;
    Time resume;  // No pod is made before this.
    std::optional<Time> surplus_since;
    std::optional<Time> quiet_until;  // A delivery is under way, and all else yields to it.
    Time next_status;
  } sizing;

 private:
  struct Counted {
    std::string revision;
    bool allocated = false;
  };

  const Cache& pods_;
  std::map<std::string, Counted> counted_;
  std::map<std::string, int64_t> by_revision_;
  int64_t allocated_ = 0;
  std::map<std::string, Trouble> troubles_;
  Trouble last_death_;  // Until a pod is ready.
  bool died_ = false;
};

using PoolBookPtr = std::shared_ptr<PoolBook>;

}  // namespace sandbar::opensandbox
