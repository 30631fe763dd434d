#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "objects/object.h"

// Which pool a batch with `poolRef: "*"` gets.
namespace sandbar::plan {

struct PoolProfile {
  std::vector<std::string> filters{"image", "resource", "nodeselector"};
  std::vector<std::string> label_keys;  // Those that the filter `labelselector` compares.
  int64_t weight = 1;  // Of the share of a pool that is free; with 0, names decide.
  bool prefers_full = false;

  // Reads the one called "default" from a JSON list of profiles. Empty text has none.
  static Result<PoolProfile> parse(std::string_view text);
};

// The name of the best pool that passes every filter. The error says what each of them failed.
Result<std::string> choose_pool(const Object& batch, std::span<const ObjectPtr> pools,
                                const PoolProfile& profile);

}  // namespace sandbar::plan
