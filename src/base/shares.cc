#include "base/shares.h"

#include "base/text.h"

namespace sandbar {

Shares::Shares(size_t limit, std::string what, Callback changed)
    : limit_(limit), what_(std::move(what)), changed_(std::move(changed)) {}

Result<Subscription> Shares::enter(std::string_view user, size_t amount) {
  if (amount == 0) return Subscription();
  const size_t unused = limit_ - used_;
  if (amount > unused) {
    return fail(Code::kExhausted, "the server is at its limit of {} {}", limit_, what_);
  }
  auto own = by_user_.find(user);
  if (own == by_user_.end()) {
    own = by_user_.emplace(user, 0).first;
  } else if (!user.empty() && own->second + amount > unused) {
    return fail(Code::kExhausted, "{} has used its share of {} {}", quote(user), limit_, what_);
  }
  own->second += amount;
  used_ += amount;
  if (changed_) changed_();
  return Subscription([this, own, amount] {
    used_ -= amount;
    own->second -= amount;
    if (own->second == 0) by_user_.erase(own);
    if (changed_) changed_();
  });
}

}  // namespace sandbar
