#include "agent/audience.h"

#include <algorithm>

#include "agent/bounds.h"

namespace sandbar::agent {
namespace {

bool is_behind(const Outbox* outbox) { return outbox->backlog() >= kOutputBacklogBytes; }

}  // namespace

Task<Result<>> Audience::join(Outbox& outbox) {
  if (members_.size() >= kMaxSubscribers) {
    co_return fail(Code::kExhausted, "the command already has {} readers", kMaxSubscribers);
  }
  members_.push_back(&outbox);
  const Subscription membership([this, &outbox] {
    std::erase(members_, &outbox);
    changed_.notify();
  });
  while (!outbox.outcome()) {
    changed_.notify();
    co_await outbox.changed();
  }
  co_return {};
}

Task<> Audience::room() {
  const auto drop_the_stalled = [this] {
    for (Outbox* member : members_) {
      if (!is_behind(member)) continue;
      member->close(fail(Code::kExhausted, "this stream was not read for {} s while others waited",
                         kStallTime / 1s));
    }
  };
  std::optional<Subscription> patience;
  while (std::ranges::any_of(members_, is_behind)) {
    if (std::ranges::all_of(members_, is_behind)) {
      patience.reset();
    } else if (!patience) {
      patience = executor_.call_after(kStallTime, drop_the_stalled);
    }
    co_await changed_.wait();
  }
}

void Audience::send(std::string_view frame) {
  for (Outbox* member : members_) member->push(frame);
}

void Audience::dismiss() {
  for (Outbox* member : members_) member->close({});
}

}  // namespace sandbar::agent
