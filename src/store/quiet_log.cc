#include "store/quiet_log.h"

#include "base/log.h"

namespace sandbar {

bool QuietLog::warn(std::string_view topic, std::string_view text) {
  constexpr size_t kMostTopics = 256;
  const Time now = executor_.now();
  const auto recent = [&](const Topic& known) {
    return std::chrono::abs(now - known.written) < interval_;
  };
  auto found = topics_.find(topic);
  if (found == topics_.end()) {
    if (topics_.size() >= kMostTopics) {
      std::erase_if(topics_, [&](const auto& entry) { return !recent(entry.second); });
    }
    if (topics_.size() >= kMostTopics) return false;
    found = topics_.emplace(topic, Topic()).first;
  } else if (recent(found->second)) {
    ++found->second.withheld;
    return false;
  }
  if (const size_t withheld = std::exchange(found->second, {now}).withheld; withheld > 0) {
    log::warn("{} (and {} more like it)", text, withheld);
  } else {
    log::warn("{}", text);
  }
  return true;
}

}  // namespace sandbar
