#pragma once

#include <functional>
#include <set>

#include "base/async.h"
#include "node/images/record.h"
#include "plan/eviction.h"

namespace sandbar::node::images {

struct Inventory {
  std::vector<Record> records;
  plan::ImageStock stock;  // Its images are in the order of `records`.
  bool complete = true;    // Not if a record cannot be read.
};
// Blocks.
Inventory take_inventory(const Path& folder);

uint64_t free_bytes_at(const Path& folder);

// Gives the layers that pods and checkpoints rest on. It may block, and is called on any thread.
using FindPins = std::function<Result<std::set<std::string>>()>;

// Keeps a folder of images within its budget. For the executor's thread alone.
class Collector {
 public:
  Collector(Executor& executor, Path folder, FindPins pins);

  // Keeps layers and names, for those whom `pins` cannot know of yet. It must not outlive this.
  Subscription lease(std::vector<std::string> what);
  // Only its holder may collect.
  Task<Subscription> turn();
  // Removes the layers that nothing needs. If evicting images brings the rest within `budget` it
  // does so; if not, it evicts none and fails with kNoSpace.
  Task<Result<>> collect(uint64_t budget);

  // A new name, below a folder that the next server clears.
  [[nodiscard]] Path scratch();

 private:
  Result<> carry_out(const plan::Eviction& eviction, const Path& trash);

  Executor& executor_;
  Path folder_;
  FindPins pins_;
  std::multiset<std::string> leased_;
  // Leased at any time since the survey under way began, which may have missed their pins.
  std::optional<std::set<std::string>> leased_lately_;
  bool busy_ = false;
  Signal idle_;
};

}  // namespace sandbar::node::images
