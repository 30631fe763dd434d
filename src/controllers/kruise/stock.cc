#include "controllers/kruise/stock.h"

#include "objects/kruise.h"

namespace sandbar::kruise {

Stock::Stock(const Context& context)
    : sandboxes_(context.caches.of(kinds::sandbox())),
      listening_(sandboxes_.listen(std::bind_front(&Stock::sort, this))) {}

plan::Tally Stock::count(const Object& set, std::string_view revision, Age age) const {
  plan::Tally tally;
  const auto found = sets_.find(set.uid());
  if (found == sets_.end()) return tally;
  for (const auto& [own, shelves] : found->second) {
    if ((own == revision) != (age == Age::kCurrent)) continue;
    tally.ready += std::ssize(shelves[kReady]);
    tally.starting += std::ssize(shelves[kStarting]);
  }
  return tally;
}

ObjectPtr Stock::take(const Object& set, std::string_view revision, Age age, Grade grade) {
  const auto found = sets_.find(set.uid());
  if (found == sets_.end()) return nullptr;
  for (auto& [own, shelves] : found->second) {
    if ((own == revision) != (age == Age::kCurrent)) continue;
    if (auto name = shelves.at(grade).take_oldest()) {
      return sandboxes_.find({std::string(set.ns()), std::move(*name)});
    }
  }
  return nullptr;
}

void Stock::put_back(const Key& member) { sort(nullptr, sandboxes_.find(member)); }

std::optional<Stock::Spot> Stock::spot_of(const ObjectPtr& sandbox) {
  if (!sandbox || sandbox->deleting() || !is_pooled(*sandbox)) return std::nullopt;
  // A spot depends on the object alone. The Sandbox controller removes what is past its time.
  const State state = state_of(*sandbox, Time::min());
  Spot spot{sandbox->controller()["uid"].string(), std::string(sandbox->label(kRevisionLabel))};
  if (state != State::kAvailable) spot.grade = state == State::kDead ? kDead : kStarting;
  return spot;
}

void Stock::sort(const ObjectPtr& before, const ObjectPtr& after) {
  const auto from = spot_of(before);
  const auto to = spot_of(after);
  if (from && from != to) {
    auto& revisions = sets_[from->set_uid];
    Shelves& shelves = revisions[from->revision];
    shelves.at(from->grade).remove(before->name());
    if (std::ranges::none_of(shelves, &plan::Shelf::size)) revisions.erase(from->revision);
    if (revisions.empty()) sets_.erase(from->set_uid);
  }
  if (to) sets_[to->set_uid][to->revision].at(to->grade).add(after->name());
}

}  // namespace sandbar::kruise
