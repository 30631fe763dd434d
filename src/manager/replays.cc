#include "manager/replays.h"

#include "manager/sandbox_view.h"

namespace sandbar::manager {

Replays::Replays(const Context& context)
    : context_(context),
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
  const ObjectPtr& sandbox = after ? after : before;
  const auto [key, request] = cut(sandbox->annotation(kAnnotation), ':');
  if (key.empty()) return;
  if (after && !after->deleting()) {
    Record& record = records_[std::string(key)];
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
  record.reply = to_json(connection_view(*sandbox, context_.vault));
  ended_.emplace_back(context_.executor.now(), key);
  forget_old();
}

void Replays::forget_old() {
  const Time oldest = context_.executor.now() - kKeepEnded;
  while (!ended_.empty() && (ended_.size() > kMostEnded || ended_.front().first < oldest)) {
    records_.erase(ended_.front().second);
    ended_.pop_front();
  }
}

}  // namespace sandbar::manager
