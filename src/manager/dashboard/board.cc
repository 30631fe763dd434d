#include "manager/dashboard/board.h"

#include <algorithm>

namespace sandbar::manager {

Board::Board(const Context& context, const std::set<std::string, std::less<>>& dialects)
    : executor_(context.executor) {
  for (const ShownKind& shown : shown_kinds()) {
    if (!dialects.contains(shown.dialect)) continue;
    Cache& cache = shown.cached
                       ? context.caches.of(shown.kind)
                       : own_caches_.emplace_back(executor_, context.caches.store(), shown.kind);
    sources_.push_back({shown, cache});
    if (shown.section != kPoolsSection) continue;
    listening_.push_back(cache.listen(std::bind_front(&Board::pool_changed, this, shown)));
  }
}

void Board::note_request(const Request& request, const Answered& answered) {
  if (answered.status != 201 ||
      (answered.route != "POST /v2/sandboxes" && answered.route != "POST /sandboxes")) {
    return;
  }
  claims_.push_back({claims_.empty() ? 1 : claims_.back().number + 1, executor_.now(),
                     answered.taken, request.principal.team});
  if (claims_.size() > kMostClaims) claims_.pop_front();
}

const std::deque<Board::Level>& Board::levels_of(const Object& pool) const {
  static const std::deque<Level> kNone;
  const auto found = levels_.find(pool.uid());
  return found == levels_.end() ? kNone : found->second;
}

void Board::pool_changed(const ShownKind& shown, const ObjectPtr& before, const ObjectPtr& after) {
  if (!after) {
    levels_.erase(std::string(before->uid()));
    return;
  }
  const auto ready = static_cast<int32_t>(JsonView(shown.fields_of(*after).at("ready")).integer());
  const int64_t second = executor_.now().time_since_epoch() / 1s;
  std::deque<Level>& levels = levels_[std::string(after->uid())];
  if (!levels.empty() && levels.back().last == ready) return;
  if (levels.empty() || levels.back().second < second) levels.push_back({second, ready});
  levels.back().least = std::min(levels.back().least, ready);
  levels.back().last = ready;
  if (levels.size() > kMostLevelsOfAPool) levels.pop_front();
}

}  // namespace sandbar::manager
