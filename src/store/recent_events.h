#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/cache.h"
#include "store/events.h"

namespace sandbar {

// Logs events, and keeps each object's last few in memory for as long as the object is there.
class RecentEvents final : public Events {
 public:
  static constexpr size_t kMostOfAnObject = 20;
  static constexpr size_t kLongestMessage = 1024;

  RecentEvents(Executor& executor, Caches& caches) : executor_(executor), caches_(caches) {}

  void record(const Object& object, Type type, std::string_view reason,
              std::string_view message) override;
  // Repeats are one, with a count.
  [[nodiscard]] JsonArray about(std::string_view uid) const override;

 private:
  struct Note {
    Type type;
    std::string reason;
    std::string message;
    Time last;
    int64_t count = 1;
  };
  struct Subject {
    const Kind* kind;
    Key key;
    std::vector<Note> notes;
  };

  void forget_the_gone();

  Executor& executor_;
  Caches& caches_;
  LoggedEvents log_;
  std::map<std::string, Subject, std::less<>> subjects_;  // By uid.
  size_t sweep_at_ = 0;
};

}  // namespace sandbar
