#include "agent/journal.h"

#include "base/history_protocol.h"
#include "base/json.h"

namespace sandbar::agent {

void Journal::note(std::string_view level, std::string_view logger, std::string_view message,
                   StringMap fields) {
  for (auto& [name, text] : fields) text = text.substr(0, history_protocol::kLongestText);
  std::string entry = to_json(JsonObject{{"time", executor_.now().time_since_epoch().count()},
                                         {"level", level},
                                         {"logger", logger},
                                         {"message", message},
                                         {"fields", json_of(fields)}});
  if (entries_.size() < history_protocol::kMostEntries) {
    entries_.push_back(std::move(entry));
  } else {
    entries_[oldest_] = std::move(entry);
    oldest_ = (oldest_ + 1) % entries_.size();
  }
}

void Journal::forget() {
  entries_ = {};
  oldest_ = 0;
}

std::string Journal::report() const {
  std::string text = "[";
  for (size_t at = 0; at < entries_.size(); ++at) {
    text.append(at == 0 ? "" : ",").append(entries_[(oldest_ + at) % entries_.size()]);
  }
  return text + "]";
}

}  // namespace sandbar::agent
