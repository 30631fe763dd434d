#include "plan/eviction.h"

#include <algorithm>

namespace sandbar::plan {
namespace {

std::set<std::string> permanent_layers(const ImageStock& stock) {
  std::set<std::string> layers;
  for (const CachedImage& image : stock.images) {
    if (image.permanent) layers.insert(image.layers.begin(), image.layers.end());
  }
  return layers;
}

}  // namespace

uint64_t counted_bytes(const ImageStock& stock) {
  const std::set<std::string> permanent = permanent_layers(stock);
  uint64_t total = 0;
  for (const auto& [layer, bytes] : stock.layer_bytes) {
    if (!permanent.contains(layer)) total += bytes;
  }
  return total;
}

Eviction plan_eviction(const ImageStock& stock, uint64_t budget) {
  std::map<std::string, size_t> users;
  const std::set<std::string> permanent = permanent_layers(stock);
  std::vector<const CachedImage*> oldest_first;
  for (const CachedImage& image : stock.images) {
    for (const std::string& layer : image.layers) ++users[layer];
    if (!image.permanent && !image.layers.empty()) oldest_first.push_back(&image);
  }
  std::ranges::sort(oldest_first, {}, [](const CachedImage* image) {
    return std::tie(image->last_used, image->name);
  });

  Eviction eviction{.bytes_left = counted_bytes(stock)};
  const auto drop_if_unused = [&](const std::string& layer) {
    const auto known = stock.layer_bytes.find(layer);
    if (known == stock.layer_bytes.end() || users[layer] > 0 || stock.in_use.contains(layer))
      return;
    eviction.layers.push_back(layer);
    eviction.bytes_left -= known->second;
  };
  for (const auto& [layer, bytes] : stock.layer_bytes) drop_if_unused(layer);
  for (const CachedImage* image : oldest_first) {
    if (eviction.bytes_left <= budget) break;
    // Whatever keeps the top layer keeps those below it, so nothing would be won.
    const std::string& top = image->layers.back();
    if (stock.in_use.contains(image->name) || stock.in_use.contains(top) ||
        permanent.contains(top)) {
      continue;
    }
    eviction.names.push_back(image->name);
    for (const std::string& layer : image->layers) {
      --users[layer];
      drop_if_unused(layer);
    }
  }
  return eviction;
}

}  // namespace sandbar::plan
