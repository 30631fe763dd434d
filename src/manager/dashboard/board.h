#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "controllers/context.h"
#include "manager/dashboard/rows.h"
#include "manager/router.h"

namespace sandbar::manager {

// What the dashboard shows: the caches of its kinds, and the little history that no object keeps.
class Board {
 public:
  static constexpr size_t kMostLevelsOfAPool = 900;
  static constexpr size_t kMostClaims = 2'000;

  struct Source {
    const ShownKind& shown;
    Cache& cache;
  };
  // A second in which the number of a pool's ready members changed.
  struct Level {
    int64_t second = 0;
    int32_t least = 0;
    int32_t last = 0;
  };
  struct Claim {
    uint64_t number = 0;  // From 1.
    Time time;
    Duration taken{};
    std::string team;
  };

  Board(const Context& context, const std::set<std::string, std::less<>>& dialects);

  // Takes note of each create that has succeeded.
  void note_request(const Request& request, const Answered& answered);

  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }
  // Oldest first, as are the claims.
  [[nodiscard]] const std::deque<Level>& levels_of(const Object& pool) const;
  [[nodiscard]] const std::deque<Claim>& claims() const { return claims_; }

 private:
  void pool_changed(const ShownKind& shown, const ObjectPtr& before, const ObjectPtr& after);

  Executor& executor_;
  // Not among the context's, so that the API starts even if these cannot be watched.
  std::list<Cache> own_caches_;
  std::vector<Source> sources_;
  std::map<std::string, std::deque<Level>, std::less<>> levels_;  // By uid.
  std::deque<Claim> claims_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::manager
