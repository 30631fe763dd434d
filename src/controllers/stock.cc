#include "controllers/stock.h"

namespace sandbar {

Stock::Stock(Cache& members, SpotOf spot_of)
    : members_(members),
      spot_of_(std::move(spot_of)),
      listening_(members.listen(std::bind_front(&Stock::sort, this))) {}

plan::Tally Stock::count(const Object& pool, std::string_view revision, Age age) const {
  const auto found = pools_.find(pool.uid());
  return found == pools_.end() ? plan::Tally() : found->second.count(revision, age);
}

ObjectPtr Stock::peek(const Object& pool, std::string_view revision, Age age, Grade grade,
                      plan::End end) const {
  const auto found = pools_.find(pool.uid());
  if (found == pools_.end()) return nullptr;
  auto name = found->second.peek(revision, age, grade, end);
  return name ? members_.find({std::string(pool.ns()), std::move(*name)}) : nullptr;
}

ObjectPtr Stock::take(const Object& pool, std::string_view revision, Age age, Grade grade,
                      plan::End end) {
  ObjectPtr member = peek(pool, revision, age, grade, end);
  if (member) pools_.find(pool.uid())->second.remove(member->name());
  return member;
}

void Stock::put_back(const Key& member) { sort(nullptr, members_.find(member)); }

Task<Result<int64_t>> Stock::discard(ObjectPtr pool, std::string revision, Age age, Grade grade,
                                     int64_t most) {
  int64_t removed = 0;
  for (; removed < most; ++removed) {
    const ObjectPtr member = take(*pool, revision, age, grade, plan::End::kNewest);
    if (!member) break;
    // At this version alone: a claim may have won it since.
    const DeleteOptions unclaimed{.version = member->version()};
    if (const Result<> done = co_await members_.remove(member, unclaimed); !done) {
      put_back(member->key());
      co_return done.error();
    }
  }
  co_return removed;
}

void Stock::sort(const ObjectPtr& before, const ObjectPtr& after) {
  const auto spot = after && !after->deleting() ? spot_of_(*after) : std::nullopt;
  const std::string_view to = spot ? after->controller()["uid"].text() : "";
  if (const auto from = before ? pools_.find(before->controller()["uid"].text()) : pools_.end();
      from != pools_.end() && from->first != to) {
    from->second.remove(before->name());
    if (from->second.empty()) pools_.erase(from);
  }
  if (spot) pools_[std::string(to)].put(after->name(), spot->revision, spot->grade);
}

}  // namespace sandbar
