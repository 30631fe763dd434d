#pragma once

#include <array>
#include <map>
#include <string>

#include "controllers/context.h"
#include "plan/pool.h"
#include "plan/shelf.h"

namespace sandbar::kruise {

// The members of every SandboxSet, sorted onto shelves as their changes arrive, so that neither a
// claim nor a refill looks through a pool. Make it before any listener that uses it.
class Stock {
 public:
  enum Grade : uint8_t { kReady, kStarting, kDead };
  enum class Age : uint8_t { kCurrent, kOutdated };

  explicit Stock(const Context& context);

  // Members are current if they have `revision`.
  [[nodiscard]] plan::Tally count(const Object& set, std::string_view revision, Age age) const;
  // Takes the longest-waiting such member off its shelf, so that nobody else here picks it. Null if
  // there is none. The taker writes it or removes it, and otherwise calls put_back().
  ObjectPtr take(const Object& set, std::string_view revision, Age age, Grade grade);
  void put_back(const Key& member);

 private:
  using Shelves = std::array<plan::Shelf, 3>;
  struct Spot {
    std::string set_uid;
    std::string revision;
    Grade grade = kReady;
    bool operator==(const Spot&) const = default;
  };

  static std::optional<Spot> spot_of(const ObjectPtr& sandbox);
  void sort(const ObjectPtr& before, const ObjectPtr& after);

  Cache& sandboxes_;
  std::map<std::string, std::map<std::string, Shelves>, std::less<>> sets_;  // By uid, revision.
  Subscription listening_;
};

}  // namespace sandbar::kruise
