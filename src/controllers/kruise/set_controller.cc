#include "controllers/kruise/set_controller.h"

#include <algorithm>

#include "controllers/kruise/blueprint.h"
#include "controllers/waves.h"
#include "objects/admission.h"
#include "objects/kruise.h"

namespace sandbar::kruise {
namespace {

constexpr size_t kSetWorkers = 3;
// A large change goes in rounds, each planned afresh, so that an edit takes effect midway.
constexpr int64_t kMostPerRound = 64;
constexpr std::string_view kFailureCondition = "ReplicaFailure";

constexpr size_t kKeptRevisions = 10;
constexpr std::string_view kSetGenerationAnnotation = "sandbar.dev/set-generation";

using Age = Stock::Age;

// Short enough for a label.
std::string revision_name(const Object& set, std::string_view revision) {
  std::string_view stem = set.name().substr(0, 62 - std::min<size_t>(revision.size(), 61));
  while (stem.ends_with('.')) stem.remove_suffix(1);
  return fmt::format("{}-{}", stem, revision);
}

std::string selector_of_members(const Object& set) {
  return fmt::format("{}={},{}=false", kPoolLabel, set.name(), kClaimedLabel);
}

}  // namespace

std::string referred_template(const Object& set) {
  const JsonView name = set.spec()["templateRef"]["name"];
  return name.present() ? Key{std::string(set.ns()), name.string()}.to_string() : "";
}

SetController::SetController(const Context& context, Stock& stock, Rush& rush)
    : context_(context),
      stock_(stock),
      rush_(rush),
      sets_(context.caches.of(kinds::sandbox_set())),
      sandboxes_(context.caches.of(kinds::sandbox())),
      templates_(context.caches.of(kinds::sandbox_template())),
      pledges_(context, sets_),
      sets_by_template_(sets_, referred_template),
      revisions_by_set_(templates_,
                        [](const Object& one) { return one.controller()["uid"].string(); }),
      queue_(context.executor, "sandbox set",
             context.settings.workers_for(kinds::sandbox_set(), kSetWorkers),
             std::bind_front(&SetController::reconcile, this)) {
  listening_.push_back(sets_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    const Key key = (after ? after : before)->key();
    if (before && after && before->generation() == after->generation()) {
      if (after->status().json() != reported_[key]) {
        queue_.add_at(key, context_.executor.now() + kStatusRecheck);
      }
      return;
    }
    if (!after) reported_.erase(key);
    if (!after) last_claims_.erase(key);
    forget_failures(key);
    queue_.add(key);
  }));
  listening_.push_back(sandboxes_.listen(std::bind_front(&SetController::member_changed, this)));
  listening_.push_back(templates_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    for (const auto& [key, set] :
         sets_by_template_.find((after ? after : before)->key().to_string())) {
      forget_failures(key);
      queue_.add(key);
    }
  }));
}

void SetController::member_changed(const ObjectPtr& before, const ObjectPtr& after) {
  for (const ObjectPtr& sandbox : {before, after}) {
    if (!sandbox || !is_pooled(*sandbox)) continue;
    const Key set{std::string(sandbox->ns()), sandbox->controller()["name"].string()};
    rush_.add_after(queue_, set, kAfterTheAnswer);
    if (after && !is_pooled(*after) && sets_.find(set)) last_claims_[set] = context_.executor.now();
    if (sandbox != after || sandbox->deleting() || !sets_.find(set)) continue;
    const JsonView message = sandbox->status()["message"];
    if (message.present() || is_finished(*sandbox)) {
      troubles_[set] = message.text("its containers ended");
    } else if (condition_holds(sandbox->status(), "Ready")) {
      troubles_.erase(set);
    }
  }
}

void SetController::forget_failures(const Key& key) {
  losses_.erase(key);
  troubles_.erase(key);
}

Task<Result<>> SetController::reconcile(Key key) {
  ObjectPtr set = sets_.find(key);
  if (!set || set->deleting()) co_return Result<>();
  Result<Json> blueprint = blueprint_of(*set, templates_);
  if (auto sized = check_set_sizes(set->spec()); !sized) blueprint = sized.error();
  if (const std::string alias = blueprint ? missing_revision_alias(*set, *blueprint) : "";
      !alias.empty()) {
    Object marked = *set;
    marked.set_annotation(kRevisionAliasAnnotation, alias);
    CO_TRY_ASSIGN(set, co_await sets_.update(std::move(marked)));
  }
  const std::string revision =
      blueprint ? revision_for(*set, *blueprint) : set->status()["updateRevision"].string();
  Result<> outcome;
  if (blueprint) {
    outcome = co_await converge(set, *blueprint, revision);
  } else {
    outcome = blueprint.error();
  }
  Json status = status_of(*set, revision, outcome);
  if (sets_.find(key)) reported_[key] = status;
  CO_TRY(co_await sets_.set_status(set, std::move(status)));
  if (blueprint && outcome) outcome = co_await record_revision(set, *blueprint, revision);
  // A missing template or a bad spec needs no retry: its mending is an event.
  co_return blueprint ? outcome : Result<>();
}

Task<Result<>> SetController::converge(ObjectPtr& set, const Json& blueprint,
                                       const std::string& revision) {
  for (const Age age : {Age::kOutdated, Age::kCurrent}) {
    CO_TRY_ASSIGN(const int64_t dead,
                  co_await remove_members(set, revision, age, Stock::kDead, kMostPerRound));
    if (dead > 0 && age == Age::kCurrent) note_loss(set->key());
  }
  CO_TRY_ASSIGN(plan::PoolActions actions, plan_for(*set, revision));
  if (actions.remove_outdated.ready + actions.remove_current.ready > 0) {
    CO_TRY_ASSIGN(Selector own, Selector::parse(selector_of_members(*set)));
    const ListOptions members{.ns = std::string(set->ns()), .labels = std::move(own)};
    CO_TRY(co_await pledges_.catch_up(set, members));
    CO_TRY_ASSIGN(actions, plan_for(*set, revision));
    CO_TRY(co_await remove_ready(set, revision, actions));
  }
  // Each write is an event, which brings the next round.
  for (const Age age : {Age::kOutdated, Age::kCurrent}) {
    const plan::Tally tally =
        age == Age::kCurrent ? actions.remove_current : actions.remove_outdated;
    CO_TRY(co_await remove_members(set, revision, age, Stock::kStarting, tally.starting));
  }
  if (const auto losses = losses_.find(set->key());
      losses != losses_.end() && losses->second.resume > context_.executor.now()) {
    queue_.add_at(set->key(), losses->second.resume);
    co_return Result<>();
  }
  if (actions.create == 0) co_return Result<>();
  // While it is over half full, a refill would only slow the claims that keep coming.
  if (const auto claimed = last_claims_.find(set->key());
      claimed != last_claims_.end() &&
      context_.executor.now() < claimed->second + kAfterTheAnswer &&
      stock_.count(*set, revision, Age::kCurrent).ready * 2 > set->spec()["replicas"].integer()) {
    queue_.add_at(set->key(), claimed->second + kAfterTheAnswer);
    co_return Result<>();
  }
  Object member = make_sandbox(*set, blueprint);
  member.set_controller(*set);
  std::vector<Task<Result<>>> creates;
  while (std::ssize(creates) < std::min(actions.create, kMostPerRound)) {
    creates.push_back(without_value(sandboxes_.create(member)));
  }
  co_return co_await run_in_waves(context_.executor, std::move(creates));
}

Result<plan::PoolActions> SetController::plan_for(const Object& set,
                                                  const std::string& revision) const {
  const JsonView spec = set.spec();
  plan::PoolState pool{.wanted = spec["replicas"].integer(),
                       .current = stock_.count(set, revision, Age::kCurrent),
                       .outdated = stock_.count(set, revision, Age::kOutdated)};
  if (const JsonView limit = spec["scaleStrategy"]["maxUnavailable"]; limit.present()) {
    TRY_ASSIGN(pool.start_budget, count_or_percent(limit, pool.wanted));
  }
  const JsonView budget = spec["updateStrategy"]["maxUnavailable"];
  TRY_ASSIGN(
      pool.update_budget,
      count_or_percent(budget.present() ? budget.json() : Json(kDefaultUpdateBudget), pool.wanted));
  return plan::plan_pool(pool);
}

Task<Result<>> SetController::remove_ready(ObjectPtr& set, const std::string& revision,
                                           const plan::PoolActions& actions) {
  const int64_t outdated = actions.remove_outdated.ready;
  const int64_t most = std::min(outdated + actions.remove_current.ready, kMostPerRound);
  if (most == 0) co_return Result<>();
  std::vector<ObjectPtr> chosen = pledges_.open(*set);
  std::vector<Key> taken;
  while (std::ssize(chosen) < most) {
    const Age age = std::ssize(taken) < outdated ? Age::kOutdated : Age::kCurrent;
    const ObjectPtr member = stock_.take(*set, revision, age, Stock::kReady);
    if (!member) break;
    taken.push_back(member->key());
    if (std::ranges::count(chosen, member) == 0) chosen.push_back(member);
  }
  for (const Key& key : taken) stock_.put_back(key);
  CO_TRY_ASSIGN(set, co_await pledges_.make(set, chosen));
  chosen.resize(std::min<size_t>(most, chosen.size()));
  for (const ObjectPtr& member : chosen) CO_TRY(co_await remove_member(member));
  co_return Result<>();
}

Task<Result<int64_t>> SetController::remove_members(ObjectPtr set, const std::string& revision,
                                                    Age age, Stock::Grade grade, int64_t most) {
  int64_t removed = 0;
  for (; removed < std::min(most, kMostPerRound); ++removed) {
    const ObjectPtr member = stock_.peek(*set, revision, age, grade, plan::End::kOldest);
    if (!member) break;
    CO_TRY(co_await remove_member(member));
  }
  co_return removed;
}

Task<Result<>> SetController::remove_member(ObjectPtr member) {
  // At this version alone: a claim may have won it since.
  const DeleteOptions unclaimed{.version = member->version()};
  co_return co_await sandboxes_.remove(member, unclaimed);
}

// Keeps each template that the set has had as a SandboxTemplate, to go back to.
Task<Result<>> SetController::record_revision(ObjectPtr set, const Json& blueprint,
                                              const std::string& revision) {
  const Key key{std::string(set->ns()), revision_name(*set, revision)};
  if (!set->spec()["templateRef"].present() && !templates_.find(key)) {
    Object record = kinds::sandbox_template().make(key);
    record.set_controller(*set);
    record.set_label(kRevisionLabel, revision);
    record.set_annotation(kSetGenerationAnnotation, std::to_string(set->generation()));
    place(record.json(), {"spec"}) = blueprint;
    const Result<ObjectPtr> made = co_await templates_.create(std::move(record));
    if (!made.failed_with(Code::kAlreadyExists)) CO_TRY(made);
  }
  std::vector<ObjectPtr> past;
  for (const auto& [name, record] : revisions_by_set_.find(set->uid())) {
    if (name != key && !record->deleting() && sets_by_template_.find(name.to_string()).empty())
      past.push_back(record);
  }
  if (past.size() < kKeptRevisions) co_return Result<>();
  std::ranges::sort(past, std::greater(), [](const ObjectPtr& record) {
    return std::pair(parse_number<int64_t>(record->annotation(kSetGenerationAnnotation)),
                     record->created());
  });
  for (size_t old = kKeptRevisions - 1; old < past.size(); ++old)
    CO_TRY(co_await templates_.remove(past[old]));
  co_return Result<>();
}

void SetController::note_loss(const Key& key) {
  const Time now = context_.executor.now();
  Losses& losses = losses_[key];
  losses.resume = now + backoff(context_.executor, losses.rounds.note(now));
}

Json SetController::status_of(const Object& set, const std::string& revision,
                              const Result<>& outcome) const {
  const plan::Tally current = stock_.count(set, revision, Age::kCurrent);
  const plan::Tally outdated = stock_.count(set, revision, Age::kOutdated);
  Json status = JsonObject{
      {"observedGeneration", set.generation()},
      {"replicas", current.total() + outdated.total()},
      {"availableReplicas", current.ready + outdated.ready},
      {"updatedReplicas", current.total()},
      {"updatedAvailableReplicas", current.ready},
      {"updateRevision", revision},
      {"currentRevision", set.spec()["templateRef"]["name"].text(revision_name(set, revision))},
      {"selector", selector_of_members(set)}};
  Condition failure{std::string(kFailureCondition), true};
  if (!outcome && !outcome.failed_with(Code::kConflict)) {
    failure.reason = "FailedCreate";
    failure.message = outcome.error().message;
  } else if (const auto trouble = troubles_.find(set.key());
             trouble != troubles_.end() && current.ready < set.spec()["replicas"].integer()) {
    failure.reason = "FailedStart";
    failure.message = trouble->second;
  }
  if (!failure.reason.empty()) {
    place(status, {"conditions"}) = set.status()["conditions"].json();
    set_condition(status, failure, context_.executor.now());
  }
  return status;
}

}  // namespace sandbar::kruise
