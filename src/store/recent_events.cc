#include "store/recent_events.h"

#include <algorithm>

namespace sandbar {

void RecentEvents::record(const Object& object, Type type, std::string_view reason,
                          std::string_view message) {
  log_.record(object, type, reason, message);
  auto found = subjects_.find(object.uid());
  if (found == subjects_.end()) {
    const Result<const Kind*> kind = kinds::of(object);
    if (!kind) return;
    if (subjects_.size() >= sweep_at_) forget_the_gone();
    found = subjects_.emplace(object.uid(), Subject{*kind, object.key()}).first;
  }
  std::vector<Note>& notes = found->second.notes;
  Note note{type, std::string(reason), std::string(message.substr(0, kLongestMessage)),
            executor_.now()};
  const auto same = std::ranges::find_if(notes, [&](const Note& old) {
    return old.reason == note.reason && old.message == note.message;
  });
  if (same != notes.end()) {
    note.count += same->count;
    notes.erase(same);
  }
  if (notes.size() == kMostOfAnObject) notes.erase(notes.begin());
  notes.push_back(std::move(note));
}

JsonArray RecentEvents::about(std::string_view uid) const {
  JsonArray events;
  const auto found = subjects_.find(uid);
  if (found == subjects_.end()) return events;
  for (const Note& note : found->second.notes) {
    events.emplace_back(JsonObject{{"type", note.type == Type::kWarning ? "Warning" : "Normal"},
                                   {"reason", note.reason},
                                   {"message", note.message},
                                   {"count", note.count},
                                   {"lastTimestamp", format_time(note.last)}});
  }
  return events;
}

// Only when their number has doubled, so that an event costs the same however many there are.
void RecentEvents::forget_the_gone() {
  std::erase_if(subjects_, [this](const auto& entry) {
    const ObjectPtr object = caches_.of(*entry.second.kind).find(entry.second.key);
    return !object || object->uid() != entry.first;
  });
  sweep_at_ = 2 * subjects_.size() + 64;
}

}  // namespace sandbar
