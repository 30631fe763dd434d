#include "node/uplink/guest.h"

#include <unistd.h>

namespace sandbar::node::uplink {

void Commons::emit(std::string_view packet) const {
  std::ignore = ::write(tunnel.get(), packet.data(), packet.size());
}

void Guest::review() {
  commons.flows -=
      std::erase_if(flows_, [](const auto& entry) { return !entry.second.flow->allowed(); });
}

bool Guest::has_share(size_t taken, size_t most) const {
  return taken < most && flows_.size() < (taken < most / 2 ? kMostFlows : kFairFlows);
}

Flow* Guest::find(const Ends& ends) {
  const auto entry = flows_.find(ends);
  return entry == flows_.end() || entry->second.ended ? nullptr : entry->second.flow.get();
}

void Guest::start(const Ends& ends, std::unique_ptr<Flow> flow) {
  remove(ends);
  Entry& entry = flows_[ends];
  ++commons.flows;
  entry.flow = std::move(flow);
  entry.task.spawn(tend(ends, entry));
}

Task<> Guest::tend(Ends ends, Entry& entry) {
  co_await entry.flow->run();
  entry.ended = true;
  // A task must not destroy itself.
  entry.removal = commons.loop.call_after(0s, [this, ends] { remove(ends); });
}

}  // namespace sandbar::node::uplink
