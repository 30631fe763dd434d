#include "controllers/kruise/claim_controller.h"

#include "controllers/catch_up.h"
#include "objects/admission.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/names.h"
#include "objects/volume_mounts.h"

namespace sandbar::kruise {
namespace {

constexpr size_t kClaimWorkers = 500;
constexpr int64_t kMostAtOnce = 50;
constexpr Duration kRestAfterFailure = 2s;
// A claim that waits for stock would otherwise write its status once for each sandbox.
constexpr Duration kBetweenReports = 2s;

bool is_completed(const Object& claim) { return claim.status()["phase"].text() == "Completed"; }

Key set_key_of(const Object& claim) {
  return {std::string(claim.ns()), claim.spec()["templateName"].string()};
}

Duration duration_of(const Object& claim, std::string_view field, Duration fallback) {
  const Result<Duration> given = parse_duration(claim.spec()[field].text());
  return given ? *given : fallback;
}

// On a cluster a claim may not have passed admission.
Result<> check_unadmitted(Object claim) {
  const JsonView spec = claim.spec();
  for (const std::string_view field : {"claimTimeout", "waitReadyTimeout", "ttlAfterCompleted"}) {
    if (const auto given = parse_duration(spec[field].text()); !given) {
      return given.error().within(fmt::format("spec.{}", field));
    }
  }
  if (spec["shutdownTime"].present() && !time_of(spec["shutdownTime"])) {
    return fail(Code::kInvalid, "spec.shutdownTime: must be a time in RFC 3339 form");
  }
  return kruise::admit(kinds::sandbox_claim(), claim, nullptr);
}

// They may be written as numbers.
StringMap quantities_of(JsonView amounts) {
  StringMap texts;
  for (const auto& [name, amount] : amounts.fields()) {
    texts.emplace(name, amount.is_string() ? JsonView(amount).string() : to_json(amount));
  }
  return texts;
}

Order order_of(const Object& claim, ObjectPtr set) {
  const JsonView spec = claim.spec();
  Order order{.source = std::move(set),
              .owner = std::string(claim.uid()),
              .labels = spec["labels"].string_map(),
              .annotations = spec["annotations"].string_map(),
              .pod_labels = spec["labels"].string_map(),
              .pod_annotations = spec["annotations"].string_map(),
              .env = spec["envVars"].string_map(),
              .shutdown_time = time_of(spec["shutdownTime"]),
              .create_on_no_stock = spec["createOnNoStock"].flag(),
              .keep_failed = spec["reserveFailedSandbox"].flag()};
  const JsonView change = spec["inplaceUpdate"];
  order.image = change["image"].text();
  order.requests = quantities_of(change["resources"]["requests"]);
  order.limits = quantities_of(change["resources"]["limits"]);
  order.labels[std::string(kClaimNameLabel)] = claim.name();
  if (spec["skipInitRuntime"].flag()) order.annotations[std::string(kSkipInitAnnotation)] = "true";
  if (const JsonView mounts = spec["dynamicVolumesMount"]; !mounts.items().empty()) {
    order.annotations[std::string(kMountsAnnotation)] = to_json(mounts.json());
  }
  return order;
}

// Sandboxes that are being got side by side.
struct Round {
  Round(Executor& executor, int64_t& total) : claimed(total), progressed(executor) {}

  Task<> track(Task<Result<ObjectPtr>> attempt) {
    const Result<ObjectPtr> sandbox = co_await attempt;
    if (sandbox) {
      ++claimed;
    } else {
      outcome = sandbox.error();
    }
    progressed.notify();
  }

  int64_t& claimed;
  Result<> outcome;
  Signal progressed;
  TaskGroup attempts;
};

}  // namespace

ClaimController::ClaimController(const Context& context, Allocator& allocator, Rush& rush)
    : context_(context),
      allocator_(allocator),
      rush_(rush),
      claims_(context.caches.of(kinds::sandbox_claim())),
      sets_(context.caches.of(kinds::sandbox_set())),
      sandboxes_(context.caches.of(kinds::sandbox())),
      sandboxes_by_owner_(sandboxes_,
                          [](const Object& sandbox) {
                            const bool counts = !sandbox.label(kClaimNameLabel).empty() &&
                                                sandbox.label(kReservedLabel).empty() &&
                                                !sandbox.deleting();
                            return std::string(counts ? sandbox.annotation(kOwnerAnnotation) : "");
                          }),
      open_claims_by_set_(claims_,
                          [](const Object& claim) {
                            return is_completed(claim) ? "" : set_key_of(claim).to_string();
                          }),
      queue_(context.executor, "sandbox claim",
             context.settings.workers_for(kinds::sandbox_claim(), kClaimWorkers),
             std::bind_front(&ClaimController::reconcile, this)) {
  listening_.push_back(claims_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    queue_.add((after ? after : before)->key());
  }));
  listening_.push_back(sandboxes_.listen([this](const ObjectPtr&, const ObjectPtr& after) {
    if (!after || state_of(*after, context_.executor.now()) != State::kAvailable) return;
    wake_claims_on({std::string(after->ns()), after->controller()["name"].string()});
  }));
  listening_.push_back(sets_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (!after) wake_claims_on(before->key());
  }));
}

void ClaimController::wake_claims_on(const Key& set) {
  for (const auto& [key, claim] : open_claims_by_set_.find(set.to_string())) queue_.add(key);
}

Task<Result<>> ClaimController::reconcile(Key key) {
  ObjectPtr claim = claims_.find(key);
  if (!claim || claim->deleting() || is_completed(*claim)) {
    progress_.erase(key);
    if (claim && !claim->deleting()) co_return co_await expire(claim);
    co_return Result<>();
  }
  if (const Result<> valid = check_unadmitted(*claim); !valid) {
    co_return co_await complete(claim, "InvalidSpec", valid.error().message);
  }
  const Subscription in_rush = claim->status().present() ? Subscription() : rush_.join();
  Json status = claim->status().json();
  place(status, {"observedGeneration"}) = claim->generation();
  if (!claim->status()["claimStartTime"].present()) {
    place(status, {"phase"}) = "Claiming";
    place(status, {"claimedReplicas"}) = 0;
    place(status, {"claimStartTime"}) = format_time(context_.executor.now(), 3);
    CO_TRY_ASSIGN(claim, co_await claims_.set_status(claim, status));
  } else if (!progress_.contains(key)) {
    CO_TRY(co_await learn_of_earlier_claims(claim));
  }
  const Time deadline = time_of(claim->status()["claimStartTime"]).value_or(claim->created()) +
                        duration_of(*claim, "claimTimeout", 1min);
  ObjectPtr set = sets_.find(set_key_of(*claim));
  if (!set && is_dns_subdomain(set_key_of(*claim).name)) {
    // The two are often applied together, and this ends the claim for good.
    const auto stored = co_await sets_.refresh(set_key_of(*claim));
    if (stored) set = *stored;
    if (stored.failed_with(Code::kUnavailable) || stored.failed_with(Code::kTimeout)) {
      co_return stored.error();
    }
  }
  Progress& progress = progress_of(*claim);
  if (const Time resume = std::min(progress.resting_until, deadline);
      context_.executor.now() < resume) {
    queue_.add_at(key, resume);
    co_return Result<>();
  }
  // A write that failed may have claimed one all the same.
  if (progress.resting_until != Time()) {
    CO_TRY(co_await learn_of_earlier_claims(claim));
    progress_of(*claim).resting_until = Time();
  }
  // Even if it is too late or the set has gone, since a restart may have left some half claimed.
  const Result<> filled = co_await fill(claim, set, deadline, progress);

  const int64_t wanted = claim->spec()["replicas"].integer();
  const std::string count = fmt::format("claimed {} of {} sandboxes", progress.claimed, wanted);
  if (progress.claimed >= wanted) co_return co_await complete(claim, "AllReplicasClaimed", count);
  if (!set) {
    co_return co_await complete(claim, "SandboxSetNotFound",
                                fmt::format("there is no SandboxSet {} in namespace {}",
                                            quote(set_key_of(*claim).name), key.ns));
  }
  const std::string message = filled ? std::string(claim->status()["message"].text(count))
                                     : fmt::format("{}: {}", count, filled.error().message);
  if (context_.executor.now() >= deadline) {
    co_return co_await complete(claim, "TimeoutReached", message);
  }
  // An empty pool needs no retry: a member that becomes ready is an event.
  if (filled.failed_with(Code::kExhausted)) {
    queue_.add_at(key, deadline);
    if (const Time due = progress.reported + kBetweenReports; context_.executor.now() < due) {
      queue_.add_at(key, due);
      co_return Result<>();
    }
  } else {
    progress.resting_until = context_.executor.now() + kRestAfterFailure;
    queue_.add(key);
  }
  place(status, {"claimedReplicas"}) = progress.claimed;
  place(status, {"message"}) = message;
  if (status == claim->status().json()) co_return Result<>();
  progress.reported = context_.executor.now();
  CO_TRY(co_await claims_.set_status(claim, std::move(status)));
  co_return Result<>();
}

// The cache of a new leader may not yet show what the last one claimed.
Task<Result<>> ClaimController::learn_of_earlier_claims(ObjectPtr claim) {
  const auto named = Selector::parse(fmt::format("{}={}", kClaimNameLabel, claim->name()));
  if (!named || !is_label_value(claim->name())) co_return Result<>();  // None has such a label.
  const ListOptions own{.ns = std::string(claim->ns()), .labels = *named};
  co_return co_await catch_up_with(context_.caches.store(), sandboxes_, own);
}

Task<Result<>> ClaimController::fill(ObjectPtr claim, ObjectPtr set, Time deadline,
                                     Progress& progress) {
  Order order = order_of(*claim, std::move(set));
  const Duration ready_time = duration_of(*claim, "waitReadyTimeout", 30s);
  const auto bound_wait = [&] {
    order.ready_by = std::min(context_.executor.now() + ready_time, deadline);
  };
  const auto still_wanted = [&] {
    const ObjectPtr now = claims_.find(claim->key());
    return order.source && now && now->uid() == claim->uid() && context_.executor.now() < deadline;
  };
  bound_wait();
  Round round(context_.executor, progress.claimed);
  int64_t missing = claim->spec()["replicas"].integer() - progress.claimed;
  // A restart may have left some between their claim and their start.
  const Index::Objects own = sandboxes_by_owner_.find(claim->uid());
  for (const auto& [key, sandbox] : own) {
    if (is_delivered(*sandbox) || is_being_recycled(*sandbox)) continue;
    round.attempts.spawn(round.track(allocator_.finish(sandbox, order)));
    --missing;
  }
  for (; missing > 0 && round.outcome && still_wanted(); --missing) {
    bound_wait();
    round.attempts.spawn(round.track(allocator_.claim(order)));
    while (std::ssize(round.attempts) >= kMostAtOnce) co_await round.progressed.wait();
  }
  while (round.attempts.size() > 0) co_await round.progressed.wait();
  co_return round.outcome;
}

// After a restart, the status and the sandboxes that still exist are all there is to go by.
ClaimController::Progress& ClaimController::progress_of(const Object& claim) {
  Progress& progress = progress_[claim.key()];
  if (progress.uid != claim.uid()) progress = {.uid = std::string(claim.uid())};
  const int64_t started =
      std::ranges::count_if(sandboxes_by_owner_.find(claim.uid()),
                            [](const auto& own) { return is_delivered(*own.second); });
  progress.claimed =
      std::max({progress.claimed, started, claim.status()["claimedReplicas"].integer()});
  return progress;
}

Task<Result<>> ClaimController::complete(ObjectPtr claim, std::string reason, std::string message) {
  const Time now = context_.executor.now();
  Json status = claim->status().json();
  place(status, {"observedGeneration"}) = claim->generation();
  place(status, {"phase"}) = "Completed";
  place(status, {"claimedReplicas"}) = progress_of(*claim).claimed;
  place(status, {"completionTime"}) = format_time(now, 3);
  place(status, {"message"}) = message;
  if (reason == "TimeoutReached") {
    set_condition(status, {"TimedOut", true, "ClaimTimeoutReached", message}, now);
  }
  set_condition(status, {"Completed", true, std::move(reason), std::move(message)}, now);
  CO_TRY(co_await claims_.set_status(claim, std::move(status)));
  co_return Result<>();
}

Task<Result<>> ClaimController::expire(ObjectPtr claim) {
  const Duration keep = duration_of(*claim, "ttlAfterCompleted", 60min);
  if (keep < 0s) co_return Result<>();
  const Time end = time_of(claim->status()["completionTime"]).value_or(claim->created()) + keep;
  if (end <= context_.executor.now()) co_return co_await claims_.remove(claim);
  queue_.add_at(claim->key(), end);
  co_return Result<>();
}

}  // namespace sandbar::kruise
