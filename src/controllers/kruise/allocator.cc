#include "controllers/kruise/allocator.h"

#include "base/log.h"
#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/checkpoints.h"
#include "controllers/kruise/egress.h"
#include "controllers/kruise/mounts.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/names.h"
#include "objects/volume_mounts.h"
#include "store/work_queue.h"

namespace sandbar::kruise {
namespace {

// Members that turn out to be broken, before a claim stops looking in the pool.
constexpr int kMostBrokenMembers = 8;
constexpr int kMostRemovalTries = 6;

// Why a sandbox that is not ready is not worth waiting for, if it is not.
Result<> check_hope(const Object& sandbox) {
  const JsonView ready = find_condition(sandbox.status(), "Ready");
  const std::string_view reason = ready["reason"].text();
  if (is_mount_failure(ready["message"].text()))
    return Error{Code::kInternal, ready["message"].string()};
  if (!is_finished(sandbox) && reason != "PodCreateFailed" && reason != "StartContainerFailed") {
    return {};
  }
  return fail(Code::kInternal, "the sandbox did not start: {}",
              sandbox.status()["message"].text("its containers ended"));
}

// On a cluster our writes pass no webhook, and a change that cannot be made would cost a member.
Result<> tailor_in_place(Object& member, const Order& order) {
  if (!order.is_bespoke()) return {};
  const Json before = member.spec()["template"]["spec"].json();
  tailor(place(member.json(), {"spec"}), order);
  return check_same_class(before, member.spec()["template"]["spec"]);
}

metrics::Counter claim_counter(const std::string& source) {
  return {"sandbar_claims_total", "Sandboxes that were given an owner", {{"source", source}}};
}

}  // namespace

Allocator::Allocator(const Context& context, AgentInit& agents, ClaimLimits limits)
    : context_(context),
      agents_(agents),
      sandboxes_(context.caches.of(kinds::sandbox())),
      templates_(context.caches.of(kinds::sandbox_template())),
      picker_(context),
      quotas_(context),
      writes_(context.executor, limits.writes_at_once),
      warm_(claim_counter("pool")),
      cold_(claim_counter("new")),
      lost_races_("sandbar_claim_conflicts_total", "Pool members that another writer got to first"),
      given_up_("sandbar_claim_failures_total", "Claimed sandboxes that did not become ready") {
  if (limits.creates_per_second > 0) {
    creates_.emplace(limits.creates_per_second, limits.creates_per_second);
  }
  listening_ = sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    auto [waiter, end] = waiting_.equal_range((after ? after : before)->key());
    for (; waiter != end; ++waiter) waiter->second->notify();
  });
}

Task<Result<ObjectPtr>> Allocator::claim(Order order) {
  CO_TRY_ASSIGN(Json blueprint, blueprint_of(*order.source, templates_));
  if (order.ns.empty()) order.ns = order.source->ns();
  if (!order.env.empty() && !has_agent(blueprint, context_.pods)) {
    co_return fail(Code::kInvalid, "envVars: {} runs no agent, which would take them",
                   quote(order.source->name()));
  }
  CO_TRY(check_egress(context_.pods, blueprint, order));
  if (const auto mounts = order.annotations.find(kMountsAnnotation);
      mounts != order.annotations.end()) {
    CO_TRY(co_await check_mounts(context_, order.ns, blueprint, mounts->second));
  }
  CO_TRY_ASSIGN(const Subscription within_quota, co_await quotas_.admit(order, blueprint));
  if (std::optional<Order> loan = borrowing_order(context_, order, blueprint)) {
    CO_TRY_ASSIGN(const Json bare, blueprint_of(*loan->source, templates_));
    auto borrowed = co_await claim_from_pool(*loan, bare);
    if (!borrowed || *borrowed) co_return borrowed;
  }
  if (!order.anew && order.ns == order.source->ns()) {
    auto pooled = co_await claim_from_pool(order, blueprint);
    if (!pooled || *pooled) co_return pooled;
    if (!order.create_on_no_stock) {
      co_return fail(Code::kExhausted, "the pool {} has no sandbox ready",
                     quote(order.source->name()));
    }
  }
  CO_TRY_ASSIGN(const ObjectPtr created, co_await create(order, std::move(blueprint)));
  cold_.add();
  co_return co_await finish(created, order);
}

Task<Result<ObjectPtr>> Allocator::claim_from_pool(const Order& order, const Json& blueprint) {
  const std::string revision = revision_for(*order.source, blueprint);
  for (int broken = 0; broken < kMostBrokenMembers;) {
    CO_TRY_ASSIGN(const ObjectPtr won, co_await win_member(order, blueprint, revision));
    if (won) {
      warm_.add();
      auto ready = co_await finish(won, order);
      // A change that failed would fail on the next member too.
      if (ready || order.is_bespoke() || context_.executor.now() >= order.ready_by) co_return ready;
      if (is_mount_failure(ready.error().message)) co_return ready;
      if (is_egress_failure(ready.error())) co_return ready;
      log::warn("pool member {}: {}", won->key().to_string(), ready.error().message);
      ++broken;
      continue;
    }
    if (order.create_on_no_stock || !order.wait_for_stock) break;
    const Result<> restocked = co_await with_timeout(
        context_.executor, order.ready_by - context_.executor.now(), "", await_restock());
    if (!restocked) break;
  }
  co_return ObjectPtr();
}

Task<Result<>> Allocator::await_restock() {
  co_await picker_.restocked();
  co_return Result<>();
}

// Each lost race takes a member off the ring, so the pool's size bounds them.
Task<Result<ObjectPtr>> Allocator::win_member(const Order& order, const Json& blueprint,
                                              const std::string& revision) {
  const Subscription turn = co_await writes_.enter();
  while (context_.executor.now() < order.ready_by) {
    const ObjectPtr member = picker_.take(*order.source, revision, order.repeat_key());
    if (!member) co_return member;
    if (order.restores && member->label(kRevisionLabel) != revision) {
      picker_.put_back(member->key());
      co_return ObjectPtr();
    }
    Object taken = *member;
    // OpenKruise's members may only refer to their template.
    if (!taken.spec()["template"].present() &&
        (order.is_bespoke() || !order.pod_labels.empty() || !order.pod_annotations.empty())) {
      place(taken.json(), {"spec", "template"}) = JsonView(blueprint)["template"].json();
      erase(taken.json(), {"spec", "templateRef"});
    }
    Result<> prepared = tailor_in_place(taken, order);
    if (prepared) prepared = sign_over(taken, order, context_, picker_.name());
    if (!prepared) {
      picker_.put_back(member->key());
      co_return prepared.error();
    }
    const std::string lock(taken.annotation(kLockAnnotation));
    Result<ObjectPtr> written = co_await sandboxes_.update(taken);
    if (written) co_return written;
    if (written.failed_with(Code::kConflict) || written.failed_with(Code::kNotFound)) {
      lost_races_.add();
      CO_TRY(co_await check_for_repeat(member->key(), order));
      continue;
    }
    if (leaves_doubt(written.error())) {
      Result<ObjectPtr> stored = co_await sandboxes_.refresh(member->key());
      if (stored && (*stored)->annotation(kLockAnnotation) == lock) co_return stored;
    }
    quotas_.note_failure(taken, written.error());
    picker_.put_back(member->key());
    co_return written;
  }
  co_return fail(Code::kTimeout, "no sandbox could be claimed from {} in time",
                 quote(order.source->name()));
}

Task<Result<ObjectPtr>> Allocator::create(const Order& order, Json blueprint) {
  if (creates_) {
    const Time now = context_.executor.now();
    // A turn so late that the sandbox has no time to start is of no use.
    const std::optional<Duration> wait = creates_->book(now, (order.ready_by - now) / 2);
    if (!wait) co_return fail(Code::kExhausted, "too many sandboxes are waiting to be created");
    if (*wait > 0s) co_await sleep_for(context_.executor, *wait);
  }
  if (order.is_bespoke()) tailor(blueprint, order);
  Object fresh = make_sandbox(*order.source, blueprint);
  if (order.ns != fresh.ns()) {
    place(fresh.json(), {"metadata", "namespace"}) = order.ns;
    erase(fresh.json(), {"metadata", "labels", kPoolLabel});
  }
  CO_TRY(sign_over(fresh, order, context_, picker_.name()));
  const Subscription turn = co_await writes_.enter();
  if (!order.name.empty()) {
    place(fresh.json(), {"metadata", order.name.ends_with('-') ? "generateName" : "name"}) =
        order.name;
  } else if (const std::string_view key = order.repeat_key(); !key.empty()) {
    // Under a name that a repeat on another replica would choose too.
    Object named = fresh;
    place(named.json(), {"metadata", "name"}) =
        fmt::format("{}-{}", order.source->name().substr(0, 50), key.substr(0, 12));
    const Key place_of_repeat = named.key();
    if (is_dns_subdomain(place_of_repeat.name)) {
      Result<ObjectPtr> created = co_await write_new(std::move(named));
      if (!created.failed_with(Code::kAlreadyExists)) co_return created;
      CO_TRY(co_await check_for_repeat(place_of_repeat, order));
    }
  }
  co_return co_await write_new(std::move(fresh));
}

Task<Result<ObjectPtr>> Allocator::write_new(Object sandbox) {
  Result<ObjectPtr> created = co_await sandboxes_.create(sandbox);
  if (!created) quotas_.note_failure(sandbox, created.error());
  co_return created;
}

Task<Result<>> Allocator::check_for_repeat(Key key, const Order& order) {
  if (order.repeat_key().empty()) co_return Result<>();
  const Result<ObjectPtr> rival = co_await sandboxes_.refresh(std::move(key));
  if (rival.failed_with(Code::kNotFound)) co_return Result<>();
  if (!rival) co_return rival.error();
  if ((*rival)->deleting() || repeat_key_of(**rival) != order.repeat_key()) co_return Result<>();
  co_return fail(Code::kAlreadyExists, "another replica has served this request");
}

Task<Result<ObjectPtr>> Allocator::finish(ObjectPtr sandbox, const Order& order) {
  const Duration limit = std::min(order.ready_by - context_.executor.now(), order.ready_time);
  auto ready = co_await with_timeout(context_.executor, limit, "wait for the sandbox to be ready",
                                     prepare(sandbox, order.is_bespoke()));
  if (ready.failed_with(Code::kTimeout) && !has_started(*sandbox)) {
    // It may be the watch that is late, and another replica may have delivered this sandbox.
    const Result<ObjectPtr> stored = co_await sandboxes_.refresh(sandbox->key());
    if (stored && (*stored)->uid() == sandbox->uid() && has_started(**stored) &&
        !(*stored)->deleting()) {
      ready = stored;
    }
  }
  if (ready) {
    ready = co_await settle(*ready, order);
    // If it was settled after all, another replica answers a repeat of the request with it.
    if (ready || (!order.repeat_key().empty() && leaves_doubt(ready.error()) &&
                  !is_egress_failure(ready.error()))) {
      co_return ready;
    }
  }
  Error error = ready.error();
  if (const ObjectPtr last = sandboxes_.find(sandbox->key());
      error.code == Code::kTimeout && last && last->status()["message"].present()) {
    error.message += fmt::format(" ({})", last->status()["message"].text());
  }
  co_await give_up(sandbox, order);
  co_return error;
}

Task<Result<ObjectPtr>> Allocator::resume(ObjectPtr sandbox, const Order& order) {
  if (!is_delivered(*sandbox)) {
    // Its claimer may have finished since the cache last heard.
    const Result<ObjectPtr> stored = co_await sandboxes_.refresh(sandbox->key());
    if (stored && (*stored)->uid() == sandbox->uid()) sandbox = *stored;
  }
  if (!has_started(*sandbox)) co_return co_await finish(sandbox, order);
  if (state_of(*sandbox, context_.executor.now()) == State::kDead) co_return sandbox;
  if (order.is_bespoke() && !is_delivered(*sandbox)) {
    CO_TRY_ASSIGN(
        sandbox, co_await with_timeout(context_.executor, order.ready_by - context_.executor.now(),
                                       "wait for the sandbox to be ready", prepare(sandbox, true)));
  }
  CO_TRY(co_await init_if_warm(sandbox));
  co_return co_await settle(sandbox, order);
}

Task<Result<ObjectPtr>> Allocator::prepare(ObjectPtr sandbox, bool changed_in_place) {
  Signal changed(context_.executor);
  const auto entry = waiting_.emplace(sandbox->key(), &changed);
  const Subscription withdraw([this, entry] { waiting_.erase(entry); });
  for (;;) {
    const ObjectPtr now = sandboxes_.find(sandbox->key());
    if (!now || now->uid() != sandbox->uid() || now->deleting()) {
      co_return fail(Code::kConflict, "the sandbox was removed before it was ready");
    }
    if (changed_in_place && now->status()["observedGeneration"].integer() < sandbox->generation()) {
      co_await changed.wait();
      continue;
    }
    if (const JsonView change = find_condition(now->status(), kInPlaceCondition);
        change["reason"].text() == "Failed") {
      co_return fail(Code::kInternal, "the sandbox could not be changed in place: {}",
                     change["message"].text());
    }
    if (condition_holds(now->status(), "Ready")) {
      CO_TRY(co_await init_if_warm(now));
      co_return now;
    }
    CO_TRY(check_hope(*now));
    co_await changed.wait();
  }
}

// The controller initialises an agent before it calls a claimed sandbox ready, but a pool's member
// was ready before it was claimed.
Task<Result<>> Allocator::init_if_warm(ObjectPtr sandbox) {
  if (!wants_init(*sandbox) || condition_holds(sandbox->status(), "RuntimeInitialized")) {
    co_return Result<>();
  }
  if (sandbox->spec()["template"].present()) {
    if (!has_agent(sandbox->spec(), context_.pods)) co_return Result<>();
  } else {
    CO_TRY_ASSIGN(const Json blueprint, blueprint_of(*sandbox, templates_));
    if (!has_agent(blueprint, context_.pods)) co_return Result<>();
  }
  co_return co_await agents_.ensure(sandbox, pod_address_of(*sandbox, context_.vault), 0);
}

Task<Result<ObjectPtr>> Allocator::settle(ObjectPtr sandbox, const Order& order) {
  CO_TRY(co_await await_egress(context_, sandbox));
  if (sandbox->annotation(kProvisionalAnnotation).empty()) co_return sandbox;
  co_return co_await sandboxes_.patch(sandbox->key(),
                                      settling_patch(*sandbox, order, context_.executor.now()));
}

Task<> Allocator::give_up(ObjectPtr sandbox, const Order& order) {
  given_up_.add();
  Result<> done;
  if (order.keep_failed || !order.repeat_key().empty()) {
    const auto marked =
        co_await sandboxes_.patch(sandbox->key(), failure_patch(order, context_.executor.now()));
    if (!marked && !marked.failed_with(Code::kNotFound)) done = marked.error();
  }
  // One that stayed would look delivered, and count toward its claim.
  for (int tries = 1; !order.keep_failed; ++tries) {
    done = co_await sandboxes_.remove(sandbox);
    if (done || tries == kMostRemovalTries) break;
    co_await sleep_for(context_.executor, backoff(context_.executor, tries));
  }
  if (!done) log::warn("give up sandbox {}: {}", sandbox->key().to_string(), done.error().message);
}

}  // namespace sandbar::kruise
