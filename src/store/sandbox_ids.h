#pragma once

#include <string_view>

#include "store/index.h"

namespace sandbar {

// Finds a Sandbox that has left its pool by its E2B id, or by "<namespace>--<name>".
class SandboxIds {
 public:
  explicit SandboxIds(Cache& sandboxes);

  // Null if there is none.
  [[nodiscard]] ObjectPtr find(std::string_view id) const;

 private:
  Cache& sandboxes_;
  Index by_label_;
};

}  // namespace sandbar
