#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "objects/kinds.h"
#include "objects/kruise_changes.h"

namespace sandbar::cli {
namespace {

struct RolloutOptions {
  std::string kind;
  std::string name;
  std::string ns = "default";
  bool watch = true;
  Duration timeout{};
};

struct Rollout {
  enum class State : uint8_t { kUnderWay, kDone, kFailed };
  State state = State::kUnderWay;
  std::string text;
};

Rollout rollout_of_set(const Object& set) {
  const JsonView status = set.status();
  const int64_t wanted = set.spec()["replicas"].integer();
  const int64_t ready = status["updatedAvailableReplicas"].integer();
  const int64_t old = status["replicas"].integer() - status["updatedReplicas"].integer();
  Rollout rollout{.text = fmt::format("revision {}: {} of {} ready, {} old left",
                                      status["updateRevision"].text(), ready, wanted, old)};
  if (const JsonView failure = find_condition(status, "ReplicaFailure"); failure.present()) {
    rollout.text += "; stalled: " + quote(failure["message"].text(), 2048);
  } else if (ready >= wanted && old == 0) {
    rollout.state = Rollout::State::kDone;
  }
  return rollout;
}

Rollout rollout_of_operation(const Object& operation) {
  const JsonView status = operation.status();
  const std::string_view phase = status["phase"].text();
  Rollout rollout{.text = fmt::format(
                      "{}{}: {} of {} updated, {} updating, {} failed", phase,
                      operation.spec()["paused"].flag() ? " (paused)" : "",
                      status["updatedReplicas"].integer(), status["replicas"].integer(),
                      status["updatingReplicas"].integer(), status["failedReplicas"].integer())};
  if (const JsonView failure = find_condition(status, "Failed");
      failure["reason"].text() == "Refused") {
    rollout.text += "; refused: " + quote(failure["message"].text(), 2048);
  }
  if (phase == "Completed") rollout.state = Rollout::State::kDone;
  if (phase == "Failed") rollout.state = Rollout::State::kFailed;
  return rollout;
}

// Prints each change of one object's progress.
class RolloutWatcher {
 public:
  RolloutWatcher(ApiClient& client, const Kind& kind, Key key)
      : client_(client), kind_(kind), key_(std::move(key)) {}

  Task<Result<>> show(bool watch) {
    const std::string path = object_path(kind_.resource(), key_.ns, key_.name);
    CO_TRY_ASSIGN(const Json first, co_await client_.call("GET", path));
    CO_TRY(note(Object(first)));
    if (!watch || last_.state != Rollout::State::kUnderWay) co_return Result<>();
    const std::function<Result<>(JsonView)> each =
        std::bind_front(&RolloutWatcher::take_event, this);
    const Result<> followed = co_await client_.follow(list_path(kind_) + "&watch=true", each);
    if (last_.state != Rollout::State::kUnderWay) co_return Result<>();
    CO_TRY(followed);
    co_return fail(Code::kUnavailable, "the server ended the watch");
  }

  Task<Result<>> show_failures() {
    if (&kind_ == &kinds::sandbox_set()) co_return Result<>();
    const std::string selector = fmt::format("{}={}", kruise::kUpdateOpsLabel, key_.name);
    const std::string path =
        list_path(kinds::sandbox()) + "&labelSelector=" + net::percent_encode(selector);
    CO_TRY_ASSIGN(const Json listing, co_await client_.call("GET", path));
    for (const Json& item : JsonView(listing)["items"].items()) {
      const Object sandbox(item);
      const std::string_view failure = kruise::upgrade_failure_of(sandbox);
      if (failure.empty()) continue;
      const JsonView stage = find_condition(sandbox.status(), kruise::kUpgradingPhase)["reason"];
      CO_TRY(
          print(fmt::format("  {}: {}: {}\n", sandbox.name(), stage.text(), quote(failure, 2048))));
    }
    co_return Result<>();
  }

  [[nodiscard]] bool failed() const { return last_.state == Rollout::State::kFailed; }

 private:
  [[nodiscard]] std::string list_path(const Kind& kind) const {
    return fmt::format("{}/{}?namespace={}", kObjectsPath, kind.resource(),
                       net::percent_encode(key_.ns));
  }

  Result<> note(const Object& object) {
    Rollout now{.text = "waiting for the controller"};
    if (object.status()["observedGeneration"].integer() >= object.generation() ||
        !kruise::is_active(object)) {
      now = &kind_ == &kinds::sandbox_set() ? rollout_of_set(object) : rollout_of_operation(object);
    }
    const bool news = now.text != last_.text;
    last_ = std::move(now);
    return news ? print(last_.text + "\n") : Result<>();
  }

  // An error is the one way to end a watch.
  Result<> take_event(JsonView event) {
    if (event["type"].text() == "ERROR") return Error{Code::kExhausted, event["message"].string()};
    const Object object(event["object"].json());
    if (object.name() != key_.name) return {};
    if (event["type"].text() == "DELETED")
      return fail(Code::kNotFound, "{} was deleted", quote(key_.name));
    TRY(note(object));
    return last_.state == Rollout::State::kUnderWay ? Result<>() : Error{};
  }

  ApiClient& client_;
  const Kind& kind_;
  Key key_;
  Rollout last_;
};

Task<Result<>> show_rollout(net::Loop& loop, const RolloutOptions& options) {
  auto [kind_name, name] = cut(options.kind, '/');
  if (name.empty()) name = options.name;
  const auto kind = kinds::named(kind_name);
  if (name.empty() || !kind ||
      (*kind != &kinds::sandbox_set() && (*kind)->name != "SandboxUpdateOps")) {
    co_return fail(Code::kInvalid, "give sandboxset/NAME or sandboxupdateops/NAME");
  }
  CO_TRY_ASSIGN(ApiClient client, ApiClient::from_environment(loop));
  RolloutWatcher watcher(client, **kind, {options.ns, std::string(name)});
  Task<Result<>> showing = watcher.show(options.watch);
  if (options.timeout > 0s)
    showing = with_timeout(loop, options.timeout, "wait for the rollout", std::move(showing));
  const Result<> shown = co_await showing;
  if (shown || shown.failed_with(Code::kTimeout)) CO_TRY(co_await watcher.show_failures());
  if (watcher.failed()) co_return fail(Code::kInternal, "{} has failed", quote(name));
  co_return shown;
}

}  // namespace

Command rollout_command() {
  auto options = std::make_shared<RolloutOptions>();
  return {
      "rollout status",
      "Follow a SandboxSet's or a SandboxUpdateOps's progress",
      {flag("kind", "sandboxset or sandboxupdateops, or KIND/NAME", options->kind),
       flag("name", "Its name", options->name), flag("-n,--namespace", "Namespace", options->ns),
       flag("-w,--watch", "Go on until it is over", options->watch),
       flag("--timeout", "Give up after this long, such as 5m", options->timeout)},
      [options] {
        net::Loop loop;
        return run_to_end(loop, show_rollout(loop, *options));
      }};
}

}  // namespace sandbar::cli
