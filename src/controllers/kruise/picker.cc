#include "controllers/kruise/picker.h"

#include <algorithm>

#include "objects/kruise.h"

namespace sandbar::kruise {
namespace {

uint32_t point_on_ring(std::string_view text) {
  return static_cast<uint32_t>(std::hash<std::string_view>()(text));
}

bool is_free_member(const ObjectPtr& sandbox) {
  // OpenKruise locks the members that it is about to remove.
  return sandbox && is_pooled(*sandbox) && sandbox->annotation(kLockAnnotation).empty() &&
         state_of(*sandbox, Time::min()) == State::kAvailable;
}

}  // namespace

Picker::Picker(const Context& context)
    : executor_(context.executor),
      sandboxes_(context.caches.of(kinds::sandbox())),
      name_(random_name(executor_, 8)),
      chance_(point_on_ring(name_)),
      restocked_(executor_),
      listening_(sandboxes_.listen(std::bind_front(&Picker::sandbox_changed, this))) {}

ObjectPtr Picker::take(const Object& set, std::string_view revision, std::string_view token) {
  const auto revisions = rings_.find(set.uid());
  if (revisions == rings_.end()) return nullptr;
  for (const bool current : {true, false}) {
    for (auto& [own, ring] : revisions->second) {
      if ((own == revision) != current || ring.empty()) continue;
      return sandboxes_.find(
          {std::string(set.ns()), std::move(ring.extract(choose(ring, token)).value().second)});
    }
  }
  return nullptr;
}

void Picker::put_back(const Key& member) { sandbox_changed(nullptr, sandboxes_.find(member)); }

Picker::Ring::const_iterator Picker::choose(const Ring& ring, std::string_view token) {
  const auto first_from = [&ring](uint64_t point) {
    const auto found = ring.lower_bound({static_cast<uint32_t>(point), ""});
    return found == ring.end() ? ring.begin() : found;
  };
  if (!token.empty()) return first_from(point_on_ring(token));

  const Time oldest = executor_.now() - kPeerMemory;
  std::erase_if(peers_, [oldest](const auto& peer) { return peer.second < oldest; });
  const uint64_t width = (uint64_t{1} << 32U) / (peers_.size() + 1);
  const auto rank = static_cast<uint64_t>(std::distance(peers_.begin(), peers_.lower_bound(name_)));
  const uint64_t start = rank * width;
  // By chance, since there may be peers that have yet to show themselves.
  for (const uint64_t point : {start + chance_() % width, start}) {
    const auto member = first_from(point);
    if (member->first >= start && member->first < start + width) return member;
  }
  return first_from(chance_());
}

void Picker::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (is_free_member(before)) {
    const auto revisions = rings_.try_emplace(before->controller()["uid"].string()).first;
    const auto ring =
        revisions->second.try_emplace(std::string(before->label(kRevisionLabel))).first;
    ring->second.erase({point_on_ring(before->name()), std::string(before->name())});
    if (ring->second.empty()) revisions->second.erase(ring);
    if (revisions->second.empty()) rings_.erase(revisions);
  }
  if (is_free_member(after)) {
    rings_[after->controller()["uid"].string()][std::string(after->label(kRevisionLabel))].emplace(
        point_on_ring(after->name()), after->name());
    restocked_.notify();
  } else if (after && (!before || before->annotation(kClaimerAnnotation).empty())) {
    note_peer(*after);
  }
}

void Picker::note_peer(const Object& sandbox) {
  const std::string_view peer = sandbox.annotation(kClaimerAnnotation);
  if (peer.empty() || peer == name_) return;
  const auto claimed = parse_time(sandbox.annotation(kClaimTimeAnnotation));
  if (!claimed) return;
  Time& last = peers_[std::string(peer)];
  last = std::max(last, std::min(*claimed, executor_.now()));
  if (peers_.size() <= kMostPeers) return;
  peers_.erase(std::ranges::min_element(peers_, {}, [](const auto& one) { return one.second; }));
}

}  // namespace sandbar::kruise
