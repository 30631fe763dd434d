#include "store/kube/cluster_events.h"

#include "base/metrics.h"
#include "store/work_queue.h"

namespace sandbar::kube {
namespace {

constexpr size_t kMostEventsWaiting = 1024;
constexpr size_t kMostEventsRemembered = 1024;
constexpr size_t kLongestEventMessage = 1024;
constexpr int kMostEventTries = 5;
constexpr Duration kRepeatInterval = 10s;
constexpr Duration kRemembered = 10min;

class ClusterEvents final : public Events {
 public:
  ClusterEvents(Executor& executor, Store& store, std::string component)
      : executor_(executor),
        store_(store),
        component_(std::move(component)),
        queue_(executor, "events", 1, std::bind_front(&ClusterEvents::reconcile, this)) {
    queue_.start();
  }

  void record(const Object& object, Type type, std::string_view reason,
              std::string_view message) override {
    message = message.substr(0, kLongestEventMessage);
    const Key key{object.key().to_string(),
                  fmt::format("{} {} {:x}", object.uid(), reason,
                              std::hash<std::string_view>()(message) + static_cast<size_t>(type))};
    auto found = notes_.find(key);
    if (found == notes_.end() || !found->second.waits()) {
      if (waiting_ >= kMostEventsWaiting) return dropped_.add();
      ++waiting_;
    }
    if (found == notes_.end()) {
      found = notes_.emplace(key, note_of(object, type, reason, message)).first;
    }
    Note& note = found->second;
    ++note.count;
    note.last = executor_.now();
    queue_.add_at(key, note.next_write);
  }

 private:
  struct Note {
    Key event;
    std::string text;  // The Event as JSON, which takes less room so.
    int64_t count = 0;
    int64_t settled = 0;  // How much of the count has been written, or given up.
    bool exists = false;
    int failures = 0;
    Time last;
    Time next_write;

    [[nodiscard]] bool waits() const { return count > settled; }
  };

  Note note_of(const Object& object, Type type, std::string_view reason, std::string_view message) {
    std::string_view stem = object.name().substr(0, 200);
    while (stem.ends_with('.') || stem.ends_with('-')) stem.remove_suffix(1);
    const Key key{object.ns().empty() ? "default" : std::string(object.ns()),
                  fmt::format("{}.{}", stem, random_name(executor_, 12))};
    Json event = kind_.make(key).json();
    place(event, {"involvedObject"}) = JsonObject{{"apiVersion", object["apiVersion"].text()},
                                                  {"kind", object["kind"].text()},
                                                  {"namespace", object.ns()},
                                                  {"name", object.name()},
                                                  {"uid", object.uid()}};
    place(event, {"type"}) = type == Type::kWarning ? "Warning" : "Normal";
    place(event, {"reason"}) = reason;
    place(event, {"message"}) = message;
    place(event, {"source", "component"}) = component_;
    place(event, {"reportingComponent"}) = component_;
    place(event, {"firstTimestamp"}) = format_time(executor_.now());
    return {.event = key, .text = to_json(event), .next_write = executor_.now()};
  }

  Task<Result<ObjectPtr>> write(const Note& note) {
    const Json repeats =
        JsonObject{{"count", note.count}, {"lastTimestamp", format_time(note.last)}};
    if (note.exists) {
      Result<ObjectPtr> patched = co_await store_.patch(kind_, note.event, repeats);
      if (!patched.failed_with(Code::kNotFound)) co_return patched;
    }
    CO_TRY_ASSIGN(Json event, parse_json(note.text));
    for (const auto& [name, value] : repeats.get_object()) place(event, {name}) = value;
    co_return co_await store_.create(kind_, Object(std::move(event)));
  }

  Task<Result<>> reconcile(Key key) {
    const auto found = notes_.find(key);
    if (found == notes_.end()) co_return {};
    Note& note = found->second;
    if (note.waits() && executor_.now() >= note.next_write) co_await flush(note);
    if (note.waits()) {
      queue_.add_at(key, note.next_write);
    } else if (notes_.size() - waiting_ > kMostEventsRemembered ||
               executor_.now() >= note.last + kRemembered) {
      notes_.erase(found);
    } else {
      queue_.add_at(key, note.last + kRemembered);
    }
    co_return {};
  }

  Task<> flush(Note& note) {
    const int64_t count = note.count;
    const Result<ObjectPtr> written = co_await write(note);
    note.next_write = executor_.now() + kRepeatInterval;
    if (written || written.failed_with(Code::kAlreadyExists)) note.exists = true;
    if (!written) {
      const Code code = written.error().code;
      const bool passing = code == Code::kUnavailable || code == Code::kTimeout ||
                           code == Code::kExhausted || code == Code::kAlreadyExists;
      if (passing && ++note.failures < kMostEventTries) co_return;
      log::debug("dropped an Event: {}", written.error().message);
      dropped_.add();
    }
    note.failures = 0;
    note.settled = count;
    if (!note.waits()) --waiting_;
  }

  Executor& executor_;
  Store& store_;
  const Kind& kind_ = kinds::at("", "events");
  std::string component_;
  std::map<Key, Note> notes_;
  size_t waiting_ = 0;
  metrics::Counter dropped_{"sandbar_events_dropped_total", "Events that were never written."};
  WorkQueue queue_;
};

}  // namespace

std::unique_ptr<Events> open_events(Executor& executor, Store& store, std::string component) {
  return std::make_unique<ClusterEvents>(executor, store, std::move(component));
}

}  // namespace sandbar::kube
