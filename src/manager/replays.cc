#include "manager/replays.h"

#include "objects/kruise.h"

namespace sandbar::manager {

Replays::Replays(const Context& context, const SandboxViews& views)
    : context_(context),
      views_(views),
      listening_(context.caches.of(kinds::sandbox())
                     .listen(std::bind_front(&Replays::sandbox_changed, this))) {}

std::string Replays::stamp(std::string_view key, std::string_view request) {
  return fmt::format("{}:{}", key, request);
}

const Replays::Record* Replays::find(std::string_view key) {
  forget_old();
  const auto found = records_.find(key);
  return found == records_.end() ? nullptr : &found->second;
}

Subscription Replays::begin(const std::string& key, std::string request) {
  Record& record = records_[key];
  record.request = std::move(request);
  record.in_progress = true;
  return Subscription([this, key] {
    Record& ended = records_[key];
    ended.in_progress = false;
    if (!ended.sandbox) records_.erase(key);
  });
}

void Replays::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  // One that is given up loses its stamp.
  const bool stamped = after && !kruise::repeat_key_of(*after).empty();
  const ObjectPtr& sandbox = stamped || !before ? after : before;
  const auto [key, request] = cut(sandbox->annotation(kruise::kIdempotencyAnnotation), ':');
  if (key.empty()) return;
  if (stamped && !after->deleting()) {
    Record& record = records_[std::string(key)];
    // If two replicas did each make one, all come to answer with the earlier.
    if (record.sandbox && record.sandbox->uid() != after->uid() &&
        position_of(*record.sandbox) < position_of(*after)) {
      return;
    }
    record.request = request;
    record.sandbox = after;
    return;
  }
  const auto found = records_.find(key);
  if (found == records_.end()) return;
  Record& record = found->second;
  if (!record.sandbox || record.sandbox->uid() != sandbox->uid()) return;
  record.sandbox = nullptr;
  if (record.in_progress) return;
  if ((after && !stamped) || !kruise::has_started(*sandbox)) {
    records_.erase(found);
    return;
  }
  record.reply = to_json(views_.connection(*sandbox, Manner::kE2b));
  ended_.emplace_back(context_.executor.now(), key);
  forget_old();
}

void Replays::forget_old() {
  const Time oldest = context_.executor.now() - kKeepEnded;
  while (!ended_.empty() && (ended_.size() > kMostEnded || ended_.front().first < oldest)) {
    const auto found = records_.find(ended_.front().second);
    if (found != records_.end() && !found->second.sandbox && !found->second.in_progress) {
      records_.erase(found);
    }
    ended_.pop_front();
  }
}

}  // namespace sandbar::manager
