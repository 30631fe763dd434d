#include "controllers/kruise/allocator.h"

#include "base/log.h"
#include "controllers/kruise/blueprint.h"
#include "objects/kruise.h"

namespace sandbar::kruise {
namespace {

// Members that turn out to be taken or broken, before a claim stops looking in the pool.
constexpr int kMostPicks = 8;

void put_all(Json& root, std::initializer_list<std::string_view> path, const StringMap& entries) {
  for (const auto& [name, value] : entries) place(place(root, path), {name}) = value;
}

// Why a sandbox that is not ready is not worth waiting for, if it is not.
Result<> check_hope(const Object& sandbox) {
  const JsonView ready = find_condition(sandbox.status(), "Ready");
  const std::string_view reason = ready["reason"].text();
  if (!is_finished(sandbox) && reason != "PodCreateFailed" && reason != "StartContainerFailed") {
    return {};
  }
  return fail(Code::kInternal, "the sandbox did not start: {}",
              sandbox.status()["message"].text("its containers ended"));
}

}  // namespace

Allocator::Allocator(const Context& context, Stock& stock, AgentInit& agents)
    : context_(context),
      stock_(stock),
      agents_(agents),
      sandboxes_(context.caches.of(kinds::sandbox())),
      templates_(context.caches.of(kinds::sandbox_template())) {
  listening_ = sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    auto [waiter, end] = waiting_.equal_range((after ? after : before)->key());
    for (; waiter != end; ++waiter) waiter->second->notify();
  });
}

Task<Result<ObjectPtr>> Allocator::claim(Order order) {
  CO_TRY_ASSIGN(Json blueprint, blueprint_of(*order.source, templates_));
  if (!order.env.empty() && agent_container_of(blueprint).empty()) {
    co_return fail(Code::kInvalid, "envVars: {} runs no agent, which would take them",
                   quote(order.source->name()));
  }
  if (order.limits.empty()) {
    auto pooled = co_await claim_from_pool(order, revision_of(blueprint));
    if (!pooled.failed_with(Code::kExhausted) || !order.create_on_no_stock) co_return pooled;
  } else {
    Json& container = place_array(blueprint, {"template", "spec", "containers"}).at(0);
    put_all(container, {"resources", "limits"}, order.limits);
    // A request may not exceed its limit, and is the limit where it is absent.
    for (const auto& [name, limit] : order.limits)
      erase(container, {"resources", "requests", name});
  }
  Object fresh = make_sandbox(*order.source, blueprint);
  CO_TRY(sign_over(fresh, order));
  CO_TRY_ASSIGN(const ObjectPtr created, co_await sandboxes_.create(std::move(fresh)));
  co_return co_await finish(created, order);
}

Task<Result<ObjectPtr>> Allocator::claim_from_pool(const Order& order, std::string revision) {
  for (int pick = 0; pick < kMostPicks; ++pick) {
    ObjectPtr member = stock_.take(*order.source, revision, Stock::Age::kCurrent, Stock::kReady);
    if (!member)
      member = stock_.take(*order.source, revision, Stock::Age::kOutdated, Stock::kReady);
    if (!member) break;

    Object taken = *member;
    Result<ObjectPtr> written;
    if (auto signed_over = sign_over(taken, order); signed_over) {
      written = co_await sandboxes_.update(std::move(taken));
    } else {
      written = signed_over.error();
    }
    // Whoever won wrote to it, and that write shelves it again if it is still free.
    if (written.failed_with(Code::kConflict) || written.failed_with(Code::kNotFound)) continue;
    if (!written) {
      stock_.put_back(member->key());
      co_return written;
    }
    auto ready = co_await finish(*written, order);
    if (ready || context_.executor.now() >= order.ready_by) co_return ready;
    log::warn("pool member {}: {}", member->key().to_string(), ready.error().message);
  }
  co_return fail(Code::kExhausted, "the pool {} has no sandbox ready", quote(order.source->name()));
}

Result<> Allocator::sign_over(Object& sandbox, const Order& order) {
  Json& json = sandbox.json();
  erase(json, {"metadata", "ownerReferences"});
  put_all(json, {"metadata", "labels"}, order.labels);
  put_all(json, {"metadata", "annotations"}, order.annotations);
  put_all(json, {"spec", "template", "metadata", "labels"}, order.pod_labels);
  put_all(json, {"spec", "template", "metadata", "annotations"}, order.pod_annotations);
  std::optional<Time> end = order.shutdown_time;
  // One that has yet to start gets the latest end that it could have, until start_lifetime().
  if (order.lifetime) {
    end = (has_started(sandbox) ? context_.executor.now() : order.ready_by) + *order.lifetime;
  }
  if (end) {
    place(json, {"spec", "shutdownTime"}) = format_deadline(*end);
  }
  const std::string lock = random_uuid(context_.executor);
  sandbox.set_label(kClaimedLabel, "true");
  sandbox.set_annotation(kLockAnnotation, lock);
  sandbox.set_annotation(kOwnerAnnotation, order.owner);
  sandbox.set_annotation(kClaimTimeAnnotation, format_time(context_.executor.now(), 6));
  if (!order.env.empty()) {
    TRY_ASSIGN(const std::string sealed,
               context_.vault.seal(context_.executor, to_json(json_of(order.env)), lock));
    sandbox.set_annotation(kEnvAnnotation, sealed);
  }
  return {};
}

Task<Result<ObjectPtr>> Allocator::finish(ObjectPtr sandbox, const Order& order) {
  auto ready = co_await with_timeout(context_.executor, order.ready_by - context_.executor.now(),
                                     "wait for the sandbox to be ready", prepare(sandbox));
  if (ready && order.lifetime && !has_started(*sandbox)) {
    ready = co_await start_lifetime(*ready, *order.lifetime);
  }
  if (ready) co_return ready;
  Error error = ready.error();
  if (const ObjectPtr last = sandboxes_.find(sandbox->key());
      error.code == Code::kTimeout && last && last->status()["message"].present()) {
    error.message += fmt::format(" ({})", last->status()["message"].text());
  }
  co_await give_up(sandbox, order.keep_failed);
  co_return error;
}

Task<Result<ObjectPtr>> Allocator::prepare(ObjectPtr sandbox) {
  Signal changed(context_.executor);
  const auto entry = waiting_.emplace(sandbox->key(), &changed);
  const Subscription withdraw([this, entry] { waiting_.erase(entry); });
  for (;;) {
    const ObjectPtr now = sandboxes_.find(sandbox->key());
    if (!now || now->uid() != sandbox->uid() || now->deleting()) {
      co_return fail(Code::kConflict, "the sandbox was removed before it was ready");
    }
    if (condition_holds(now->status(), "Ready")) {
      // The controller initialises an agent before it calls a claimed sandbox ready, but a pool's
      // member was ready before it was claimed.
      if (wants_init(*now) && !agent_container_of(now->spec()).empty() &&
          !condition_holds(now->status(), "RuntimeInitialized")) {
        CO_TRY(co_await agents_.ensure(now, pod_address_of(*now, context_.vault), 0));
      }
      co_return now;
    }
    CO_TRY(check_hope(*now));
    co_await changed.wait();
  }
}

Task<Result<ObjectPtr>> Allocator::start_lifetime(ObjectPtr sandbox, Duration lifetime) {
  Json patch;
  place(patch, {"spec", "shutdownTime"}) = format_deadline(context_.executor.now() + lifetime);
  co_return co_await sandboxes_.patch(sandbox->key(), std::move(patch));
}

Task<> Allocator::give_up(ObjectPtr sandbox, bool keep) {
  Result<> done;
  if (keep) {
    Json patch;
    place(patch, {"metadata", "labels", kReservedLabel}) = "true";
    if (auto marked = co_await sandboxes_.patch(sandbox->key(), patch); !marked) {
      done = marked.error();
    }
  } else {
    done = co_await sandboxes_.remove(sandbox);
  }
  if (!done) log::warn("give up sandbox {}: {}", sandbox->key().to_string(), done.error().message);
}

}  // namespace sandbar::kruise
