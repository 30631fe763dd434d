#include "plan/shelf.h"

namespace sandbar::plan {

void Shelf::add(std::string_view name) {
  if (places_.contains(name)) return;
  const auto place = order_.emplace(order_.end(), name);
  places_.emplace(*place, place);
}

void Shelf::remove(std::string_view name) {
  if (const auto entry = places_.extract(name)) order_.erase(entry.mapped());
}

std::optional<std::string> Shelf::at(End end) const {
  if (order_.empty()) return std::nullopt;
  return end == End::kOldest ? order_.front() : order_.back();
}

}  // namespace sandbar::plan
