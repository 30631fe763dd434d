#include "controllers/agentsandbox/binder.h"

#include <array>

#include "controllers/agentsandbox/blueprint.h"
#include "controllers/agentsandbox/claim_rules.h"
#include "objects/agentsandbox.h"
#include "objects/names.h"

namespace sandbar::agentsandbox {
namespace {

// Members that turn out to be taken, before a claim lets others have a turn.
constexpr int kMostChoices = 8;

// Upstream once kept it in a label.
std::string_view chosen_by(const Object& claim) {
  const std::string_view name = claim.annotation(kAssignedAnnotation);
  return name.empty() ? claim.label(kAssignedAnnotation) : name;
}

std::string_view reported_by(const Object& claim) {
  return claim.status()["sandbox"]["name"].text();
}

Key beside(const Object& claim, std::string_view name) {
  return {std::string(claim.ns()), std::string(name)};
}

// Null if there is none. Anyone may have written the name.
Task<Result<ObjectPtr>> read_named(Cache& sandboxes, Key key) {
  if (!is_dns_subdomain(key.name)) co_return ObjectPtr();
  auto stored = co_await sandboxes.refresh(std::move(key));
  if (stored.failed_with(Code::kNotFound)) co_return ObjectPtr();
  co_return stored;
}

Binder::Binding name_is_taken(const Object& claim) {
  return {.refusal = Refusal::of(fail(Code::kAlreadyExists,
                                      "sandbox {0} is not controlled by claim {0}. Give the claim "
                                      "another name, or delete that sandbox",
                                      quote(claim.name())))};
}

}  // namespace

Binder::Binder(const Context& context, Stock& stock, HandedEnv& env)
    : context_(context),
      stock_(stock),
      env_(env),
      claims_(context.caches.of(claim_kind())),
      sandboxes_(context.caches.of(sandbox_kind())) {}

ObjectPtr Binder::find(const Object& claim) const {
  for (const std::string_view name : {reported_by(claim), chosen_by(claim), claim.name()}) {
    ObjectPtr sandbox = sandboxes_.find(beside(claim, name));
    if (sandbox && sandbox->controlled_by(claim)) return sandbox;
  }
  return nullptr;
}

Task<Result<ObjectPtr>> Binder::recall(ObjectPtr claim) {
  if (ObjectPtr sandbox = find(*claim)) co_return sandbox;
  const std::array names{reported_by(*claim), chosen_by(*claim)};
  for (const std::string_view name : names) {
    CO_TRY_ASSIGN(ObjectPtr sandbox, co_await read_named(sandboxes_, beside(*claim, name)));
    if (sandbox && sandbox->controlled_by(*claim)) co_return sandbox;
  }
  co_return ObjectPtr();
}

Task<Result<Binder::Binding>> Binder::bind(ObjectPtr& claim, Supply supply, Object cold,
                                           bool may_wait) {
  if (sandboxes_.find(claim->key())) co_return name_is_taken(*claim);
  if (!can_start_warm(*claim, *supply.source, context_.pods.agent_by_default())) {
    supply.pools.clear();
  }
  for (int choice = 0; choice < kMostChoices; ++choice) {
    if (chosen_by(*claim) == claim->name()) co_return co_await start_cold(claim, std::move(cold));
    CO_TRY_ASSIGN(ObjectPtr member, co_await reopen(claim, supply));
    if (member && member->controlled_by(*claim)) co_return Binding{member};

    if (!member) {
      member = pick(*claim, supply);
      if (!member && may_wait && has_starting(supply)) co_return Binding();
      const std::string_view name = (member ? member : claim)->name();
      const auto chosen = co_await choose(*claim, name);
      if (!chosen && member) stock_.put_back(member->key());
      CO_TRY_ASSIGN(claim, chosen);
      if (!member) continue;
    }
    auto written = co_await sandboxes_.update(sign_over(*member, *claim, cold));
    // Whoever won wrote to it, and that write shelves it again if it is still free.
    if (written.failed_with(Code::kConflict) || written.failed_with(Code::kNotFound)) continue;
    if (!written) stock_.put_back(member->key());
    CO_TRY(written);
    context_.events.record(*claim, Events::Type::kNormal, "SandboxAdopted",
                           fmt::format("Adopted warm pool Sandbox {}", quote(member->name())));
    co_return Binding{*written};
  }
  co_return Binding{
      .refusal = Refusal{"AdoptionConflict", "other claims took each member that this one chose"}};
}

bool Binder::suits(const Object& member, const Object& claim, const Supply& supply) const {
  const auto owns = [&](const ObjectPtr& pool) { return member.controlled_by(*pool); };
  if (!std::ranges::any_of(supply.pools, owns) || !condition_holds(member.status(), "Ready") ||
      is_suspended(member)) {
    return false;
  }
  const bool by_default = context_.pods.agent_by_default();
  return claim.spec()["env"].items().empty() ||
         env_.can_reach(member, agent_container_of(*supply.source, by_default));
}

ObjectPtr Binder::pick(const Object& claim, const Supply& supply) {
  if (supply.pools.empty()) return nullptr;
  const std::string revision = revision_of(make_sandbox(*supply.source));
  for (const ObjectPtr& pool : supply.pools) {
    ObjectPtr member;
    // Outdated members go first, since that is how their pool is renewed. A claim's variables were
    // checked against the present template alone.
    if (!recreates_outdated(*pool) && claim.spec()["env"].items().empty()) {
      member = stock_.take(*pool, revision, Stock::Age::kOutdated, Stock::kReady);
    }
    if (!member) member = stock_.take(*pool, revision, Stock::Age::kCurrent, Stock::kReady);
    if (!member) continue;
    if (suits(*member, claim, supply)) return member;
    stock_.put_back(member->key());
  }
  return nullptr;
}

bool Binder::has_starting(const Supply& supply) const {
  // No member has the empty revision, so all count as outdated.
  return std::ranges::any_of(supply.pools, [this](const ObjectPtr& pool) {
    return stock_.count(*pool, "", Stock::Age::kOutdated).starting > 0;
  });
}

Task<Result<ObjectPtr>> Binder::reopen(ObjectPtr claim, const Supply& supply) {
  const Key key = beside(*claim, chosen_by(*claim));
  CO_TRY_ASSIGN(const ObjectPtr chosen, co_await read_named(sandboxes_, key));
  if (!chosen || chosen->controlled_by(*claim)) co_return chosen;
  if (!is_pooled(*chosen) || chosen->deleting()) co_return ObjectPtr();
  if (suits(*chosen, *claim, supply)) co_return chosen;
  // Another controller may yet take it for this claim, unless it goes.
  const DeleteOptions unclaimed{.version = chosen->version()};
  CO_TRY(co_await sandboxes_.remove(chosen, unclaimed));
  co_return ObjectPtr();
}

Task<Result<ObjectPtr>> Binder::choose(const Object& claim, std::string_view name) {
  Object changed = claim;
  changed.set_annotation(kAssignedAnnotation, name);
  erase(changed.json(), {"metadata", "labels", kAssignedAnnotation});
  if (changed.annotation(kObservedAnnotation).empty()) {
    changed.set_annotation(kObservedAnnotation, format_time(context_.executor.now(), 6));
  }
  return claims_.update(std::move(changed));
}

Task<Result<Binder::Binding>> Binder::start_cold(ObjectPtr claim, Object cold) {
  auto created = co_await sandboxes_.create(std::move(cold));
  if (created.failed_with(Code::kAlreadyExists)) {
    CO_TRY_ASSIGN(const ObjectPtr present, co_await sandboxes_.refresh(claim->key()));
    if (present->controlled_by(*claim)) co_return Binding{present};
    co_return name_is_taken(*claim);
  }
  CO_TRY(created);
  context_.events.record(*claim, Events::Type::kNormal, "SandboxProvisioned",
                         fmt::format("Created Sandbox {}", quote(claim->name())));
  co_return Binding{*created};
}

}  // namespace sandbar::agentsandbox
