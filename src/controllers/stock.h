#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "plan/stock.h"
#include "store/cache.h"

namespace sandbar {

// When a pool is looked at after a status other than the one last reported, which landed late or
// came from another leader.
inline constexpr Duration kStatusRecheck = 1s;

// The members of every pool of a kind, sorted onto shelves as their changes arrive, so that neither
// a claim nor a refill looks through a pool. Make it before any listener that uses it.
class Stock {
 public:
  using Age = plan::Age;
  using Grade = plan::Grade;
  using enum plan::Grade;

  // Where a member belongs, beside its controller, which is its pool.
  struct Spot {
    std::string revision;
    Grade grade = kReady;
  };
  // It must depend on the object alone. Nothing for one that is in no pool.
  using SpotOf = std::function<std::optional<Spot>(const Object&)>;

  Stock(Cache& members, SpotOf spot_of);

  // Members are current if they have `revision`.
  [[nodiscard]] plan::Tally count(const Object& pool, std::string_view revision, Age age) const;
  // Null if there is none.
  [[nodiscard]] ObjectPtr peek(const Object& pool, std::string_view revision, Age age, Grade grade,
                               plan::End end) const;
  // Takes such a member off its shelf, so that nobody else here picks it. Null if there is none.
  // The taker writes it or removes it, and otherwise calls put_back().
  ObjectPtr take(const Object& pool, std::string_view revision, Age age, Grade grade,
                 plan::End end = plan::End::kOldest);
  void put_back(const Key& member);
  // Removes up to `most` such members, the latest first, and gives how many.
  Task<Result<int64_t>> discard(ObjectPtr pool, std::string revision, Age age, Grade grade,
                                int64_t most);

 private:
  void sort(const ObjectPtr& before, const ObjectPtr& after);

  Cache& members_;
  SpotOf spot_of_;
  std::map<std::string, plan::Stock, std::less<>> pools_;  // By uid.
  Subscription listening_;
};

}  // namespace sandbar
