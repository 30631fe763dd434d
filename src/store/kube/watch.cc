#include "store/kube/watch.h"

#include <variant>

#include "base/async.h"
#include "base/log.h"
#include "base/metrics.h"
#include "store/kube/answers.h"
#include "store/quiet_log.h"
#include "store/work_queue.h"

namespace sandbar::kube {
namespace {

constexpr size_t kMostEventBytes = size_t{16} << 20U;
// A watch that lasts this long has worked, though it brought nothing.
constexpr Duration kSteadyWatch = 5s;

class Follower {
 public:
  Follower(Executor& executor, Client& client, Collection collection, Watcher watcher)
      : executor_(executor),
        client_(client),
        collection_(std::move(collection)),
        watcher_(std::make_shared<Watcher>(std::move(watcher))),
        log_(executor, 5min) {
    task_.spawn(run());
  }

 private:
  struct MustList {};
  struct MayResume {
    uint64_t version;  // Every change up to this one has been passed on.
  };
  struct Streaming {
    uint64_t version;
    std::unique_ptr<OpenCall> open;
  };
  using State = std::variant<MustList, MayResume, Streaming>;

  Task<> run() {
    State state;
    while (true) {
      Task<State> step = std::visit([this](auto& from) { return advance(std::move(from)); }, state);
      state = co_await step;
    }
  }

  Task<State> advance(MustList /*from*/) {
    Result<Listing> listing = co_await collection_.list(client_);
    if (!listing) {
      // The client has logged the other causes.
      for (const Code code : {Code::kInvalid, Code::kTooLarge, Code::kExhausted, Code::kInternal}) {
        if (listing.failed_with(code)) complain(listing.error());
      }
      if (listing.failed_with(Code::kUnsupported) && collection_.may_be_missing &&
          !std::exchange(reported_, true)) {
        deliver(&Watcher::replaced, Listing());
      }
      unlisted_ = true;
      co_await pause();
      co_return MustList();
    }
    if (std::exchange(unlisted_, false)) {
      log::info("now following {}", collection_.kind->resource());
    }
    reported_ = true;
    const uint64_t version = listing->version;
    deliver(&Watcher::replaced, std::move(*listing));
    co_return MayResume{version};
  }

  Task<State> advance(MayResume from) {
    const auto chance = static_cast<unsigned char>(executor_.random_bytes(1)[0]);
    const Duration time = client_.options().watch_time * (256 + chance) / 256;
    Request request = collection_.request("watch");
    request.target +=
        fmt::format("watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
                    from.version, std::chrono::ceil<std::chrono::seconds>(time).count());
    Streaming next{from.version, std::make_unique<OpenCall>()};
    const Reply reply = co_await client_.open(std::move(request), *next.open);
    if (reply.body) co_return std::move(next);
    co_await pause();
    // Only a refusal of ourselves leaves the version good. A server that was away may have been
    // restored from a backup, and would wait in silence for a version that it has not reached.
    if (reply.status == 401 || reply.status == 403 || reply.status == 429) co_return from;
    co_return MustList();
  }

  Task<State> advance(Streaming from) {
    const Time began = executor_.now();
    const uint64_t first = from.version;
    const bool resumable = co_await stream(from);
    from.open.reset();
    if (from.version != first || executor_.now() - began >= kSteadyWatch) {
      failures_ = 0;
    } else {
      co_await pause();
    }
    if (resumable) co_return MayResume{from.version};
    co_return MustList();
  }

  // Until the stream ends, breaks or falls silent. False if its version is of no more use.
  Task<bool> stream(Streaming& state) {
    std::string line;
    while (true) {
      const Result<std::string_view> piece = co_await with_timeout(
          executor_, client_.options().watch_silence, "watch", state.open->call->read());
      if (!piece || piece->empty()) co_return true;
      std::string_view rest = *piece;
      for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
        const std::string whole = std::exchange(line, {}).append(rest.substr(0, end));
        rest.remove_prefix(end + 1);
        if (!trim(whole).empty() && !take_event(whole, state.version)) co_return false;
      }
      line += rest;
      if (line.size() > kMostEventBytes) {
        complain(fail(Code::kTooLarge, "an event is larger than 16 MiB"));
        co_return false;
      }
    }
  }

  bool take_event(std::string_view text, uint64_t& version) {
    Result<Json> event = parse_answer(text);
    if (!event) {
      complain(event.error());
      return false;
    }
    const std::string type = JsonView(*event)["type"].string();
    const ObjectPtr object = to_object(*collection_.kind, std::move(place(*event, {"object"})));
    if (type == "ERROR" || object->version() == 0) {
      if ((*object)["code"].integer() == 410) {
        expiries_.add();
      } else {
        complain(fail(Code::kUnavailable, "the API server ended the watch: {}",
                      quote((*object)["message"].text("an event has no version"))));
      }
      return false;
    }
    version = object->version();
    if (type == "ADDED" || type == "MODIFIED") deliver(&Watcher::written, object);
    if (type == "DELETED") deliver(&Watcher::removed, object);
    return true;
  }

  // On a later turn, since a watcher may end this watch.
  template <class Member, class Value>
  void deliver(Member member, Value value) {
    executor_.post([weak = std::weak_ptr(watcher_), member, value = std::move(value)] {
      if (const auto alive = weak.lock()) ((*alive).*member)(value);
    });
  }

  // From 20 ms to 5 s.
  Task<> pause() { return sleep_for(executor_, backoff(executor_, std::min(++failures_ + 1, 10))); }

  void complain(const Error& error) {
    log_.warn("", fmt::format("cannot follow {}: {}", collection_.kind->resource(), error.message));
  }

  Executor& executor_;
  Client& client_;
  Collection collection_;
  std::shared_ptr<Watcher> watcher_;
  int failures_ = 0;  // In a row.
  bool unlisted_ = false;
  bool reported_ = false;  // The watcher has had a listing.
  QuietLog log_;
  metrics::Counter expiries_{"sandbar_kube_expired_watches_total",
                             "Watches whose version the API server no longer had."};
  TaskGroup task_;
};

}  // namespace

Subscription start_watch(Executor& executor, Client& client, Collection collection,
                         Watcher watcher) {
  auto follower =
      std::make_shared<Follower>(executor, client, std::move(collection), std::move(watcher));
  return Subscription([follower = std::move(follower)]() mutable { follower.reset(); });
}

}  // namespace sandbar::kube
