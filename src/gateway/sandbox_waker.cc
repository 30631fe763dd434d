#include "gateway/sandbox_waker.h"

#include <algorithm>

#include "base/log.h"
#include "controllers/agentsandbox/children.h"
#include "controllers/pods.h"
#include "controllers/restore.h"
#include "objects/agentsandbox.h"

namespace sandbar::gateway {
namespace {

namespace asb = agentsandbox;

// When the Sandbox needs its next stamp. Nothing if it never suspends.
std::optional<Time> stamp_due(const Object& sandbox) {
  const auto limit = asb::idle_limit_of(sandbox);
  if (!limit) return std::nullopt;
  const auto used = last_use_of(sandbox);
  return used.value_or(Time()) + asb::stamp_period(*limit);
}

// Whether no pod will come of waiting.
bool is_beyond_waking(const Object& sandbox) {
  const std::string_view reason = find_condition(sandbox.status(), "Ready")["reason"].text();
  return reason == "SandboxExpired" || reason == "InvalidConfiguration" ||
         condition_holds(sandbox.status(), "Finished");
}

}  // namespace

SandboxWaker::SandboxWaker(const Context& context)
    : executor_(context.executor),
      sandboxes_(context.caches.of(asb::sandbox_kind())),
      pods_(asb::children_of_kind(context.caches, kinds::pod())),
      held_("held requests", kMostHeld) {
  listening_.push_back(sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    notify((after ? after : before)->key());
  }));
  listening_.push_back(pods_.listen([this](const ObjectPtr&, const ObjectPtr& after) {
    if (after) notify({std::string(after->ns()), after->controller()["name"].string()});
  }));
}

Task<Result<SandboxWaker::Visit>> SandboxWaker::visit(RouterRequest request) {
  const Key key = request.sandbox;
  Visitors& visitors = visitors_.try_emplace(key, executor_).first->second;
  ++visitors.count;
  Subscription in_use([this, key, &visitors] {
    if (--visitors.count == 0) visitors_.erase(key);
  });
  const Time began = executor_.now();
  std::optional<Subscription> held;
  for (bool stamped = false;;) {
    const Result<ObjectPtr> sandbox = sandbox_for(request);
    const Result<ObjectPtr> pod = sandbox ? pod_of(**sandbox) : sandbox;
    const auto due = sandbox && !is_beyond_waking(**sandbox) ? stamp_due(**sandbox) : std::nullopt;
    const bool asleep = due && asb::is_suspended(**sandbox);
    const bool needs_stamp = asleep || (due && !stamped && *due <= executor_.now());
    if (due && !needs_stamp && visitors.keeper.size() == 0)
      visitors.keeper.spawn(keep_stamped(key));
    if (pod && !needs_stamp) co_return Visit{*sandbox, *pod, std::move(in_use)};

    const Duration patience = std::min(request.timeout, due ? kWakeTime : kCatchUpTime);
    if (executor_.now() >= began + patience) {
      if (!due) co_return pod.error();
      co_return timed_out(fmt::format("wake sandbox {}", key.to_string()), patience);
    }
    if (!held) {
      CO_TRY_ASSIGN(held, held_.enter(key.to_string()));
    }
    if (needs_stamp && !visitors.stamping) {
      visitors.stamping = true;
      const Subscription done([&visitors] {
        visitors.stamping = false;
        visitors.changed.notify();
      });
      // A pod that is there is still worth serving if the store is not.
      const Result<> written = co_await stamp(key, true);
      if (!written && asleep) co_return written.error().within("wake the sandbox");
      stamped = true;
      continue;
    }
    const Subscription timer = executor_.call_after(began + patience - executor_.now(),
                                                    [&visitors] { visitors.changed.notify(); });
    co_await visitors.changed.wait();
  }
}

Result<ObjectPtr> SandboxWaker::sandbox_for(const RouterRequest& request) const {
  ObjectPtr sandbox = sandboxes_.find(request.sandbox);
  const std::string name = request.sandbox.to_string();
  if (!sandbox || sandbox->deleting()) return fail(Code::kNotFound, "there is no sandbox {}", name);
  if (!request.uid.empty() && request.uid != sandbox->uid()) {
    return fail(Code::kNotFound, "sandbox {} does not have that X-Sandbox-UID", name);
  }
  // Its next owner must get it as it was made.
  if (asb::is_pooled(*sandbox)) return fail(Code::kNotFound, "sandbox {} is unclaimed", name);
  return sandbox;
}

Result<ObjectPtr> SandboxWaker::pod_of(const Object& sandbox) const {
  ObjectPtr pod = pods_.find(asb::pod_key_of(sandbox));
  bool usable = pod && pod->controlled_by(sandbox) && !pod->deleting() &&
                phase_of(*pod) == plan::Phase::kRunning && !asb::is_suspended(sandbox) &&
                pause_stage_of(sandbox) == PauseStage::kAwake && !awaits_restore(*pod);
  // Only the controller knows that such a pod is to stay, and has its variables.
  if (usable &&
      (asb::idle_limit_of(sandbox) || !sandbox.annotation(asb::kHandedEnvAnnotation).empty())) {
    usable = asb::is_ready_now(sandbox) && std::ranges::count(sandbox.status()["podIPs"].items(),
                                                              pod->status()["podIP"].json()) > 0;
  }
  if (usable) return pod;
  return fail(Code::kNotFound, "sandbox {} has no pod to reach: {}", sandbox.key().to_string(),
              find_condition(sandbox.status(), "Ready")["message"].text("it is new"));
}

void SandboxWaker::notify(const Key& key) {
  if (const auto found = visitors_.find(key); found != visitors_.end()) {
    found->second.changed.notify();
  }
}

// The wake is sent whatever the cache shows, since the Sandbox may just have been suspended.
Task<Result<>> SandboxWaker::stamp(Key key, bool wake) {
  Json patch;
  place(patch, {"metadata", "annotations", kLastUsedAnnotation}) = format_time(executor_.now(), 3);
  if (wake) place(patch, {"spec", "operatingMode"}) = "Running";
  const auto written = co_await sandboxes_.patch(key, std::move(patch));
  if (written) co_return Result<>();
  log::warn("note the use of sandbox {}: {}", key.to_string(), written.error().message);
  co_return written.error();
}

Task<> SandboxWaker::keep_stamped(Key key) {
  constexpr Duration kLeastPause = 100ms;
  for (Duration pause = kLeastPause;;) {
    const ObjectPtr sandbox = sandboxes_.find(key);
    const auto due = sandbox ? stamp_due(*sandbox) : std::nullopt;
    if (!due) co_return;
    if (*due > executor_.now()) {
      co_await sleep_for(executor_, *due - executor_.now());
      continue;
    }
    const Result<> written = co_await stamp(key, false);
    pause = written ? kLeastPause : std::min<Duration>(2 * pause, 30s);
    co_await sleep_for(executor_, pause);
  }
}

}  // namespace sandbar::gateway
