#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "plan/pool.h"
#include "plan/shelf.h"

namespace sandbar::plan {

enum class Grade : uint8_t { kReady, kStarting, kDead };
enum class Age : uint8_t { kCurrent, kOutdated };

// One pool's unclaimed members, by name. No operation looks through them.
class Stock {
 public:
  // Adds or moves it. A member that stays on its shelf keeps its place there.
  void put(std::string_view name, std::string_view revision, Grade grade);
  void remove(std::string_view name);
  [[nodiscard]] bool empty() const { return places_.empty(); }

  // Members are current if they have `revision`. The dead are not counted.
  [[nodiscard]] Tally count(std::string_view revision, Age age) const;
  [[nodiscard]] std::optional<std::string> peek(std::string_view revision, Age age, Grade grade,
                                                End end) const;
  // Removes what peek() gives.
  std::optional<std::string> take(std::string_view revision, Age age, Grade grade,
                                  End end = End::kOldest);

 private:
  using Revisions = std::map<std::string, std::array<Shelf, 3>, std::less<>>;
  struct Place {
    Revisions::iterator revision;
    Grade grade = Grade::kReady;
  };

  Revisions revisions_;
  std::map<std::string, Place, std::less<>> places_;
};

}  // namespace sandbar::plan
