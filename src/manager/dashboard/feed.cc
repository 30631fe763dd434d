#include "manager/dashboard/feed.h"

#include "manager/own_sandboxes.h"

namespace sandbar::manager {

BoardFeed::BoardFeed(const Board& board, const Request& request)
    : board_(board), request_(request) {
  for (const Board::Source& source : board.sources()) {
    listening_.push_back(
        source.cache.listen(std::bind_front(&BoardFeed::note, this, &source.shown)));
  }
}

void BoardFeed::note(const ShownKind* shown, const ObjectPtr& before, const ObjectPtr& after) {
  if (after && is_askers(*after, request_)) {
    unsent_[std::string(after->uid())] = {shown, after};
  } else if (before && is_askers(*before, request_)) {
    unsent_[std::string(before->uid())] = {shown, nullptr};
  }
}

JsonObject BoardFeed::take_news() {
  Json news = JsonObject();
  for (size_t rows = 0; rows < kMostRowsInAMessage && !unsent_.empty(); ++rows) {
    const auto entry = unsent_.extract(unsent_.begin());
    const auto& [shown, object] = entry.mapped();
    Json& row = place(news, {shown->section, entry.key()});
    if (!object) {
      levels_sent_.erase(entry.key());
      continue;
    }
    row = shown->row_of(*object);
    if (shown->section == kPoolsSection) place(row, {"levels"}) = take_levels(*object);
  }
  if (JsonArray claims = take_claims(); !claims.empty())
    place(news, {"claims"}) = std::move(claims);
  return std::move(news.get_object());
}

// The last one that was sent is sent again, since its second may not have been over.
JsonArray BoardFeed::take_levels(const Object& pool) {
  int64_t& sent = levels_sent_[std::string(pool.uid())];
  JsonArray levels;
  for (const Board::Level& level : board_.levels_of(pool)) {
    if (level.second < sent) continue;
    levels.emplace_back(JsonArray{level.second * 1000, level.least, level.last});
    sent = level.second;
  }
  return levels;
}

JsonArray BoardFeed::take_claims() {
  const Principal& asker = request_.principal;
  JsonArray claims;
  for (const Board::Claim& claim : board_.claims()) {
    if (claim.number <= claims_sent_) continue;
    claims_sent_ = claim.number;
    if (!asker.admin && claim.team != asker.team) continue;
    claims.emplace_back(
        JsonObject{{"time", unix_millis(claim.time)}, {"micros", claim.taken / 1us}});
  }
  return claims;
}

}  // namespace sandbar::manager
