#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/times.h"

// Which images and layers make way, so that the rest fit a budget.
namespace sandbar::plan {

struct CachedImage {
  std::string name;
  std::vector<std::string> layers;  // Lowest first.
  Time last_used;
  bool permanent = false;  // It is never evicted, and its layers do not count.
};

struct ImageStock {
  std::vector<CachedImage> images;
  std::map<std::string, uint64_t> layer_bytes;  // Of those that may be removed.
  std::set<std::string> in_use;                 // Layers and names.
};

struct Eviction {
  std::vector<std::string> names;
  std::vector<std::string> layers;
  uint64_t bytes_left = 0;
  bool operator==(const Eviction&) const = default;
};

// What counts against the budget.
uint64_t counted_bytes(const ImageStock& stock);

// Layers that nothing needs always go. Then images do, the least recently used first, until what
// is left fits or is all in use.
Eviction plan_eviction(const ImageStock& stock, uint64_t budget);

}  // namespace sandbar::plan
