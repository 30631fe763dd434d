#include "controllers/kruise/stock.h"

#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::kruise {
namespace {

std::optional<Stock::Spot> spot_of(const Object& sandbox) {
  // One that is coming back would count as starting, and be the first that a full pool sheds.
  if (!is_pooled(sandbox) || is_being_recycled(sandbox)) return std::nullopt;
  Stock::Spot spot{std::string(sandbox.label(kRevisionLabel))};
  // The Sandbox controller removes what is past its time.
  const State state = state_of(sandbox, Time::min());
  if (state != State::kAvailable) spot.grade = Stock::kStarting;
  // OpenKruise locks a member that it is about to remove.
  if (state == State::kDead || !sandbox.annotation(kLockAnnotation).empty()) {
    spot.grade = Stock::kDead;
  }
  return spot;
}

}  // namespace

Stock::Stock(const Context& context)
    : sandbar::Stock(context.caches.of(kinds::sandbox()), spot_of) {}

}  // namespace sandbar::kruise
