#include "plan/stock.h"

#include <algorithm>

namespace sandbar::plan {
namespace {

constexpr size_t shelf_of(Grade grade) { return static_cast<size_t>(grade); }

}  // namespace

void Stock::put(std::string_view name, std::string_view revision, Grade grade) {
  if (const auto held = places_.find(name); held != places_.end()) {
    if (held->second.revision->first == revision && held->second.grade == grade) return;
    remove(name);
  }
  const auto shelves = revisions_.try_emplace(std::string(revision)).first;
  shelves->second.at(shelf_of(grade)).add(name);
  places_.emplace(name, Place{shelves, grade});
}

void Stock::remove(std::string_view name) {
  const auto held = places_.find(name);
  if (held == places_.end()) return;
  const auto [shelves, grade] = held->second;
  shelves->second.at(shelf_of(grade)).remove(name);
  if (std::ranges::none_of(shelves->second, &Shelf::size)) revisions_.erase(shelves);
  places_.erase(held);
}

Tally Stock::count(std::string_view revision, Age age) const {
  Tally tally;
  for (const auto& [own, shelves] : revisions_) {
    if ((own == revision) != (age == Age::kCurrent)) continue;
    tally.ready += std::ssize(shelves[shelf_of(Grade::kReady)]);
    tally.starting += std::ssize(shelves[shelf_of(Grade::kStarting)]);
  }
  return tally;
}

std::optional<std::string> Stock::peek(std::string_view revision, Age age, Grade grade,
                                       End end) const {
  for (const auto& [own, shelves] : revisions_) {
    if ((own == revision) != (age == Age::kCurrent)) continue;
    if (auto name = shelves.at(shelf_of(grade)).at(end)) return name;
  }
  return std::nullopt;
}

std::optional<std::string> Stock::take(std::string_view revision, Age age, Grade grade, End end) {
  auto name = peek(revision, age, grade, end);
  if (name) remove(*name);
  return name;
}

}  // namespace sandbar::plan
