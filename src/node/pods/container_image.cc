#include "node/pods/container_image.h"

#include <algorithm>

#include "node/images/image_cache.h"

namespace sandbar::node {
namespace {

constexpr Duration kFirstPullBackoff = 5s;
constexpr Duration kLongestPullBackoff = 5min;

Task<> tell_of_end(TicketPtr ticket, Signal& changed) {
  std::ignore = co_await ticket->wait();
  changed.notify();
}

}  // namespace

Result<Image> ContainerImage::get(const Object& pod, JsonView container, std::string_view& reason) {
  if (container["image"].text() != name_) {
    release();
    name_ = container["image"].text();
  }
  reason = "ErrImagePull";
  if (!ticket_) {
    PullOrder order = cache_.order_for(pod, container);
    const bool backing_off = executor_.now() < next_pull_;
    if (backing_off && order.policy == PullPolicy::kAlways) return failure_;
    if (backing_off) order.policy = PullPolicy::kNever;  // It may have been imported since.
    TicketPtr ticket = cache_.acquire(std::move(order));
    if (backing_off && ticket->outcome && !*ticket->outcome) return failure_;
    ticket_ = std::move(ticket);
    awaited_ = !ticket_->outcome;
    if (awaited_) watcher_.spawn(tell_of_end(ticket_, changed_));
  }
  if (!ticket_->outcome) {
    reason = "ContainerCreating";
    return fail(Code::kUnavailable, "pulling image {}: {}", name_, ticket_->progress.to_string());
  }
  awaited_ = false;
  if (*ticket_->outcome) return *ticket_->outcome;
  failure_ = std::exchange(ticket_, nullptr)->outcome->error();
  backoff_ = std::clamp(backoff_ * 2, kFirstPullBackoff, kLongestPullBackoff);
  next_pull_ = executor_.now() + backoff_;
  return failure_;
}

bool ContainerImage::is_pulling() const { return awaited_ && !ticket_->outcome; }

bool ContainerImage::has_news() const { return awaited_ && ticket_->outcome; }

void ContainerImage::release() {
  watcher_.cancel();
  ticket_.reset();
  awaited_ = false;
  backoff_ = {};
  next_pull_ = {};
}

}  // namespace sandbar::node
