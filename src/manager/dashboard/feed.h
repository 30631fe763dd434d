#pragma once

#include <map>
#include <string>
#include <vector>

#include "manager/dashboard/board.h"

namespace sandbar::manager {

// What one open dashboard has yet to be told: at first all that its key may see, and then what has
// changed. It holds only the newest state of each object, so a slow client costs no more than that.
class BoardFeed {
 public:
  static constexpr size_t kMostRowsInAMessage = 500;

  // Both must outlive it.
  BoardFeed(const Board& board, const Request& request);

  [[nodiscard]] bool has_rows() const { return !unsent_.empty(); }
  // Empty if there is no news.
  JsonObject take_news();

 private:
  struct Change {
    const ShownKind* shown = nullptr;
    ObjectPtr object;  // Null for one that has gone, or can no longer be seen.
  };

  void note(const ShownKind* shown, const ObjectPtr& before, const ObjectPtr& after);
  JsonArray take_levels(const Object& pool);
  JsonArray take_claims();

  const Board& board_;
  const Request& request_;
  std::map<std::string, Change> unsent_;        // By uid.
  std::map<std::string, int64_t> levels_sent_;  // The second of each pool's last.
  uint64_t claims_sent_ = 0;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::manager
