#include "controllers/agentsandbox/pool_controller.h"

#include <set>

#include "controllers/agentsandbox/blueprint.h"
#include "controllers/waves.h"
#include "objects/agentsandbox.h"

namespace sandbar::agentsandbox {
namespace {

constexpr size_t kPoolWorkers = 3;
// A large change goes in rounds, each planned afresh, so that an edit takes effect midway.
constexpr int64_t kMostMembersPerRound = 64;
constexpr size_t kSuffixLength = 5;

std::string pool_being_left(const Object& sandbox) {
  return sandbox.deleting() ? sandbox.controller()["uid"].string() : "";
}

}  // namespace

PoolController::PoolController(const Context& context, Stock& stock, Rush& rush)
    : context_(context),
      stock_(stock),
      pools_(context.caches.of(pool_kind())),
      sandboxes_(context.caches.of(sandbox_kind())),
      templates_(context.caches.of(template_kind())),
      pools_by_template_(pools_, template_term_of),
      leaving_by_pool_(sandboxes_, pool_being_left),
      queue_(context.executor, "agentsandbox warm pool",
             context.settings.workers_for(pool_kind(), kPoolWorkers),
             std::bind_front(&PoolController::reconcile, this)) {
  listening_.push_back(pools_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    const Key key = (after ? after : before)->key();
    if (before && after && before->generation() == after->generation()) {
      if (after->status().json() != reported_[key]) {
        queue_.add_at(key, context_.executor.now() + kStatusRecheck);
      }
      return;
    }
    if (!after) reported_.erase(key);
    mourning_.erase(key);
    queue_.add(key);
  }));
  listening_.push_back(templates_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    for (const auto& entry : pools_by_template_.find((after ? after : before)->key().to_string())) {
      mourning_.erase(entry.first);
      queue_.add(entry.first);
    }
  }));
  listening_.push_back(
      sandboxes_.listen([this, &rush](const ObjectPtr& before, const ObjectPtr& after) {
        const Duration delay = was_just_taken(before, after) ? kMostAnswerTime : kAfterTheAnswer;
        for (const ObjectPtr& sandbox : {before, after}) {
          if (!sandbox || !is_pooled(*sandbox)) continue;
          const Key pool{std::string(sandbox->ns()), sandbox->controller()["name"].string()};
          rush.add_after(queue_, pool, delay);
        }
      }));
  Cache& claims = context.caches.of(claim_kind());
  listening_.push_back(
      claims.listen([this, &rush](const ObjectPtr& before, const ObjectPtr& after) {
        if (!was_just_answered(before, after)) return;
        const Key pool{std::string(after->ns()), after->spec()["warmPoolRef"]["name"].string()};
        rush.add_after(queue_, pool, kAfterTheAnswer);
      }));
}

Task<Result<>> PoolController::reconcile(Key key) {
  const ObjectPtr pool = pools_.find(key);
  if (!pool || pool->deleting()) co_return Result<>();
  // A pool has no conditions, so what is wrong is told in events.
  const auto warn = [&](std::string_view reason, const std::string& message) {
    context_.events.record(*pool, Events::Type::kWarning, reason, message);
  };
  std::optional<Object> model;
  if (const ObjectPtr source = templates_.find(template_key_of(*pool))) {
    model = make_member(*pool, *source, context_.settings);
  } else {
    warn("TemplateNotFound",
         fmt::format("SandboxTemplate {} not found", quote(template_key_of(*pool).name)));
  }
  if (pool->spec()["replicas"].integer() > kMostMembers) {
    warn("TooManyReplicas", fmt::format("a pool holds at most {} members", kMostMembers));
  }
  const std::string revision(model ? model->label(kRevisionLabel) : "");
  const Object* usable = model ? &*model : nullptr;
  const Result<> outcome = co_await converge(pool, usable, revision);
  if (!outcome && !outcome.failed_with(Code::kConflict)) {
    warn("FailedScale", outcome.error().message);
  }

  const plan::Tally current = stock_.count(*pool, revision, Stock::Age::kCurrent);
  const plan::Tally outdated = stock_.count(*pool, revision, Stock::Age::kOutdated);
  Json status = JsonObject{{"observedGeneration", pool->generation()},
                           {"replicas", current.total() + outdated.total()},
                           {"readyReplicas", current.ready + outdated.ready},
                           {"selector", fmt::format("{}={}", kPoolLabel, name_hash(key.name))}};
  if (pools_.find(key)) reported_[key] = status;
  CO_TRY(co_await pools_.set_status(pool, std::move(status)));
  co_return outcome;
}

// Each write here is an event, which brings the next round.
Task<Result<>> PoolController::converge(ObjectPtr pool, const Object* model,
                                        const std::string& revision) {
  using Age = Stock::Age;
  Executor& executor = context_.executor;
  for (const Age age : {Age::kOutdated, Age::kCurrent}) {
    CO_TRY_ASSIGN(const int64_t dead,
                  co_await stock_.discard(pool, revision, age, Stock::kDead, kMostMembersPerRound));
    if (dead == 0 || age == Age::kOutdated) continue;
    Mourning& mourning = mourning_[pool->key()];
    mourning.until = executor.now() + backoff(executor, mourning.losses.note(executor.now()));
  }
  plan::PoolState state{.wanted = std::min(pool->spec()["replicas"].integer(1), kMostMembers),
                        .current = stock_.count(*pool, revision, Age::kCurrent),
                        .outdated = stock_.count(*pool, revision, Age::kOutdated)};
  if (model != nullptr && recreates_outdated(*pool)) state.update_budget = 2 * kMostMembers;
  const plan::PoolActions actions = plan::plan_pool(state);
  // Those on their way out still hold what the next would need.
  const int64_t room = actions.create - std::ssize(leaving_by_pool_.find(pool->uid()));

  for (const Age age : {Age::kOutdated, Age::kCurrent}) {
    const plan::Tally tally =
        age == Age::kCurrent ? actions.remove_current : actions.remove_outdated;
    for (const Stock::Grade grade : {Stock::kStarting, Stock::kReady}) {
      const int64_t count = grade == Stock::kReady ? tally.ready : tally.starting;
      const int64_t most = std::min(count, kMostMembersPerRound);
      CO_TRY(co_await stock_.discard(pool, revision, age, grade, most));
    }
  }
  if (model == nullptr || room <= 0) co_return Result<>();
  if (const auto mourning = mourning_.find(pool->key());
      mourning != mourning_.end() && mourning->second.until > executor.now()) {
    queue_.add_at(pool->key(), mourning->second.until);
    co_return Result<>();
  }
  const int64_t count = std::min(room, kMostMembersPerRound);
  co_return co_await add_members(*pool, *model, count);
}

// The names are chosen here, so that each member is made with its pod's name and saves a write.
Task<Result<>> PoolController::add_members(const Object& pool, const Object& model, int64_t count) {
  const std::string prefix = fmt::format("{}-", pool.name());
  std::set<std::string> names;
  while (std::ssize(names) < count) {
    std::string name =
        prefix.substr(0, 63 - kSuffixLength) + random_name(context_.executor, kSuffixLength);
    if (!sandboxes_.find({std::string(pool.ns()), name})) names.insert(std::move(name));
  }
  std::vector<Task<Result<>>> creates;
  for (const std::string& name : names) {
    Object member = model;
    place(member.json(), {"metadata", "generateName"}) = prefix;
    place(member.json(), {"metadata", "name"}) = name;
    member.set_annotation(kPodNameAnnotation, name);
    creates.push_back(without_value(sandboxes_.create(std::move(member))));
  }
  return run_in_waves(context_.executor, std::move(creates));
}

}  // namespace sandbar::agentsandbox
