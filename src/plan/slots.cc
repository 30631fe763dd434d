#include "plan/slots.h"

#include <algorithm>
#include <unordered_set>

namespace sandbar::plan {
namespace {

using opensandbox::Allocation;
using opensandbox::kRetired;
using opensandbox::kVacant;

void give_up(Allocation& allocation, const SlotChanges& changes) {
  for (size_t index = 0; index < allocation.pods.size(); ++index) {
    std::string& pod = allocation.pods[index];
    const bool surplus = index >= changes.wanted && !changes.busy.contains(index);
    if (surplus || changes.lost.contains(index)) pod = kVacant;
    if (surplus || !changes.finished.contains(index)) continue;
    if (pod == kVacant) pod = kRetired;
    if (allocation.keeps(pod)) allocation.release.insert(pod);
  }
  allocation.released.insert(changes.recycled.begin(), changes.recycled.end());
}

void take_up(Allocation& allocation, const SlotChanges& changes) {
  std::vector<std::string>& pods = allocation.pods;
  const std::unordered_set<std::string> listed(pods.begin(), pods.end());
  size_t index = 0;
  for (const std::string& pod : changes.fresh) {
    const bool again = listed.contains(pod);
    if (again && !allocation.released.contains(pod)) continue;
    while (index < pods.size() && pods[index] != kVacant) ++index;
    if (index >= changes.wanted) return;
    // A recycled pod has come round again, and a name must stand at one index alone.
    if (again) std::ranges::replace(pods, pod, std::string(kRetired));
    allocation.release.erase(pod);
    allocation.released.erase(pod);
    pods.resize(std::max(pods.size(), index + 1));
    pods[index] = pod;
  }
}

}  // namespace

Standing standing_of(const Grant& grant, bool kept, std::optional<uint64_t> read) {
  if (grant.serial > read.value_or(0)) return Standing::kFresh;
  return kept || !read ? Standing::kKept : Standing::kReturning;
}

int64_t vacancies(const Allocation& allocation, size_t wanted) {
  const auto known = std::span(allocation.pods).first(std::min(wanted, allocation.pods.size()));
  return static_cast<int64_t>(wanted - known.size()) + std::ranges::count(known, kVacant);
}

Allocation rebind(Allocation allocation, const SlotChanges& changes) {
  give_up(allocation, changes);
  take_up(allocation, changes);
  std::vector<std::string>& pods = allocation.pods;
  while (!pods.empty() && pods.back() == kVacant) pods.pop_back();
  if (!allocation.release.empty() || !allocation.released.empty()) {
    const std::unordered_set<std::string_view> listed(pods.begin(), pods.end());
    const auto unlisted = [&listed](const std::string& pod) { return !listed.contains(pod); };
    std::erase_if(allocation.release, unlisted);
    std::erase_if(allocation.released, unlisted);
  }
  return allocation;
}

}  // namespace sandbar::plan
