#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace sandbar::plan {

// One tenure of one pod.
struct Grant {
  std::string pod;
  // The ledger's, when it was granted. 0 for a pod that its holder had before there was a ledger.
  uint64_t serial = 0;

  auto operator<=>(const Grant&) const = default;
};

struct Holding {
  std::string batch;          // Its name.
  std::vector<Grant> grants;  // Oldest first.

  bool operator==(const Holding&) const = default;
};

// Which of a pool's pods are not idle, and who holds each. It is stored on the pool and changed
// only by conditional writes, so writers cannot both give out one pod. A pod stays in it until it
// has been recycled.
class Ledger {
 public:
  using Holdings = std::map<std::string, Holding, std::less<>>;

  // Holds the idle pods that are to be deleted, so that nobody is given one meanwhile.
  static constexpr std::string_view kDiscards = "-";

  // The text leaves out the pool's name where a pod's starts with it.
  static Result<Ledger> parse(std::string_view text, std::string_view pool);
  [[nodiscard]] std::string text(std::string_view pool) const;

  // Tells it from any earlier ledger of a pool of that name. Empty until its first change.
  [[nodiscard]] const std::string& epoch() const { return epoch_; }
  // Counts its changes.
  [[nodiscard]] uint64_t serial() const { return serial_; }
  [[nodiscard]] const Holdings& holdings() const { return holdings_; }
  [[nodiscard]] size_t size() const { return holders_.size(); }
  // An empty one if there is none.
  [[nodiscard]] const Holding& holding(std::string_view holder) const;
  // Empty for a pod that is not here.
  [[nodiscard]] std::string_view holder_of(std::string_view pod) const;

  // The copy in which to make the next change.
  [[nodiscard]] Ledger next(std::string_view epoch_if_first) const;
  // False, and no change, if the pod is here already.
  bool add(const std::string& holder, std::string_view batch, Grant grant);
  void revoke(std::string_view holder, const std::vector<Grant>& grants);

 private:
  std::string epoch_;
  uint64_t serial_ = 0;
  Holdings holdings_;
  StringMap holders_;  // By pod.
};

}  // namespace sandbar::plan
