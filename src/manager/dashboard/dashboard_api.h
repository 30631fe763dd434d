#pragma once

#include "manager/dashboard/board.h"
#include "manager/dashboard/feed.h"

namespace sandbar::manager {

// The dashboard's pages, and the two routes that it needs beyond E2B's.
class DashboardApi {
 public:
  static constexpr size_t kMostFeeds = 256;
  static constexpr Duration kNewsInterval = 500ms;
  // A feed is silent for no longer, and checks this often that its key is still good.
  static constexpr Duration kHeartbeat = 5s;
  static constexpr Duration kWriteTime = 30s;
  static constexpr size_t kMostEventLists = 16;
  static constexpr size_t kMostEvents = 200;

  DashboardApi(const Context& context, const std::set<std::string, std::less<>>& dialects,
               Router& router);

 private:
  Task<Reply> open_feed(Request& request);
  Task<Result<>> send_news(Request& request);
  Task<Reply> list_events(Request& request);

  Context context_;
  KeyRing& keys_;
  Board board_;
  Shares feeds_{kMostFeeds, "open dashboards"};
  Shares event_lists_{kMostEventLists, "requests for events"};
};

}  // namespace sandbar::manager
