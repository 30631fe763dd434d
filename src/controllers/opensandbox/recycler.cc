#include "controllers/opensandbox/recycler.h"

#include "controllers/agent.h"
#include "controllers/opensandbox/executor_client.h"
#include "controllers/waves.h"
#include "plan/recycling.h"

namespace sandbar::opensandbox {
namespace {

constexpr Duration kRestartCommandTime = 10s;
constexpr size_t kRecycledAtOnce = 64;

plan::Recycling recycling_of(const Object& pool, std::string_view holder) {
  const std::string_view type = pool.spec()["recycleStrategy"]["type"].text();
  if (holder == plan::Ledger::kDiscards) return {};
  if (type == "Noop") return {.reuse = true};
  if (type != "Restart") return {};
  auto config = restart_config_of(pool);
  if (!config) return {};
  return {.reuse = true, .restart = std::move(*config)};
}

std::string tenure_of(std::string_view holder, const plan::Grant& grant) {
  return fmt::format("{}/{}", holder, grant.serial);
}

}  // namespace

struct Recycler::Job {
  plan::Grant grant;
  ObjectPtr pod;
  plan::RecycleStep step;
  std::vector<std::string> command;
  bool leaves = false;  // It is recycled, and its batch knows.
};

bool is_recycled(const PoolBook& book, std::string_view holder, const plan::Grant& grant) {
  return plan::plan_recycling(recycling_of(*book.pool, holder), book.pod(grant.pod).get(),
                              tenure_of(holder, grant), Time())
             .action == plan::RecycleAction::kDone;
}

bool reuses_pods(const Object& pool) { return recycling_of(pool, "").reuse; }

Task<Result<>> Recycler::reconcile(Key key) {
  const auto [pool_name, holder_name] = cut(key.name, '/');
  const std::string holder(holder_name);
  const Key pool{key.ns, std::string(pool_name)};
  const PoolBookPtr book = books_.pool(pool);
  if (!book) co_return Result<>();
  const plan::Holding holding = book->ledger.holding(holder);
  BatchViewPtr view;
  if (!holding.grants.empty() && holder != plan::Ledger::kDiscards) {
    const Key batch{key.ns, holding.batch};
    CO_TRY_ASSIGN(view, co_await batch_behind(pool, holder, batch));
  }
  if (!book->trusted) {
    book->deferred_holders.insert(holder);
    co_return Result<>();
  }

  const plan::Recycling recycling = recycling_of(*book->pool, holder);
  const int64_t generation = book->pool->generation();
  const Time now = context_.executor.now();
  std::vector<Job> jobs;
  for (const plan::Grant& grant : holding.grants) {
    if (view && view->standing_of(grant, book->ledger) != plan::Standing::kReturning) continue;
    Job& job = jobs.emplace_back(Job{grant, book->pod(grant.pod)});
    job.step = plan::plan_recycling(recycling, job.pod.get(), tenure_of(holder, grant), now);
    if (recycling.restart) job.command = recycling.restart->command;
    job.leaves = job.step.action == plan::RecycleAction::kDone && !(view && view->lists(grant.pod));
    if (job.step.action == plan::RecycleAction::kWait) {
      books_.wake_holding(*book, holder, job.step.until - now);
    }
  }
  if (jobs.empty()) {
    book->recycling.erase(holder);
    co_return Result<>();
  }
  // The batch may have missed an event that came before this mark.
  if (book->recycling.insert(holder).second && view) books_.wake_batch_soon(view->object->key());

  // The pods may since have gone to other batches. If they do so after this read, they change
  // first, and what follows is conditional on their versions.
  CO_TRY(co_await books_.pools.refresh(pool));
  if (books_.pool(pool) != book || book->pool->generation() != generation ||
      book->ledger.holding(holder) != holding) {
    co_return Result<>();  // That change wakes us again.
  }
  Result<> failure;
  std::vector<Task<Result<>>> work;
  work.reserve(jobs.size());
  for (Job& job : jobs) work.push_back(carry_out(*book, holder, job, failure));
  CO_TRY(co_await run_in_waves(context_.executor, std::move(work), kRecycledAtOnce));
  for (Job& job : jobs) {
    if (!job.leaves) continue;
    book->recycled[holder].push_back(std::move(job.grant));
    books_.wake_pool_soon(*book);
  }
  co_return failure;
}

Task<Result<BatchViewPtr>> Recycler::batch_behind(Key pool, std::string holder, Key batch) {
  const auto holds = [&](const BatchView& view) {
    if (!view.annotations_check) return holder.starts_with(view.object->uid());
    return view.holder == holder && view.pool == pool;
  };
  if (BatchViewPtr cached = books_.batch(batch); cached && holds(*cached)) co_return cached;
  // The ledger may be ahead of the cache.
  const auto found = co_await context_.caches.store().get(batch_kind(), batch);
  if (found.failed_with(Code::kNotFound)) co_return BatchViewPtr();
  CO_TRY(found);
  const BatchViewPtr view = std::make_shared<BatchView>(*found, nullptr);
  if (holds(*view)) co_return view;
  if (view->holder == holder && !view->receipt) {
    // It turned elsewhere before it saw this grant. A move on record keeps it from turning back.
    Json change;
    place(change, {"metadata", "resourceVersion"}) = (*found)->metadata()["resourceVersion"].json();
    place(change, {"metadata", "annotations", kReceiptAnnotation}) =
        Receipt{.pool = view->pool.name, .moves = 1}.text(**found);
    CO_TRY(co_await books_.batches.patch(batch, std::move(change)));
  }
  co_return BatchViewPtr();
}

// One pod's failure must not hold up the others, so it goes to `failure`.
Task<Result<>> Recycler::carry_out(const PoolBook& book, std::string holder, Job& job,
                                   Result<>& failure) {
  if (!job.pod || job.pod->deleting()) co_return Result<>();
  if (job.leaves) {
    const Result<> clean = co_await disown(job.pod, holder);
    if (!clean) {
      job.leaves = false;
      // That took time, in which an earlier look may have let the pod go to another batch.
      const auto pool = co_await books_.pools.refresh(book.pool->key());
      if (!pool) failure = pool.error();
      if (!pool || std::ranges::count(book.ledger.holding(holder).grants, job.grant) == 0) {
        co_return Result<>();
      }
      job.step = {plan::RecycleAction::kDelete, clean.error().message};
    }
  }
  Result<> outcome;
  if (job.step.action == plan::RecycleAction::kRestart) {
    outcome = co_await restart(job);
  } else if (job.step.action == plan::RecycleAction::kDelete) {
    const DeleteOptions unchanged{.version = job.pod->version()};
    outcome = co_await books_.pool_pods.remove(job.pod, unchanged);
    if (outcome && !job.step.why.empty()) {
      context_.events.record(*job.pod, Events::Type::kWarning, "NotReused", job.step.why);
    }
  }
  if (!outcome) failure = outcome;
  co_return Result<>();
}

Task<Result<>> Recycler::disown(ObjectPtr pod, std::string holder) {
  const PodAddress address = address_of(*pod, context_.vault);
  if (!address.agent_secret.empty()) {
    // An agent that was not restarted still obeys the last batch's token.
    Json lock = JsonObject{{"accessToken", random_name(context_.executor, 32)}};
    const Result<> locked = co_await init_agent(context_, address, std::move(lock));
    if (!locked) co_return fail(Code::kUnavailable, "its agent does not answer");
  }
  if (!runs_tasks(pod->json())) co_return Result<>();
  // A batch clears its tasks away, unless its user handed the pod back or forced its deletion.
  std::string batch_uid(cut(holder, '.').first);
  co_return co_await remove_tasks_of(context_, std::move(pod), std::move(batch_uid));
}

Task<Result<>> Recycler::restart(const Job& job) {
  Json change;
  place(change, {"metadata", "resourceVersion"}) = job.pod->metadata()["resourceVersion"].json();
  place(change, {"metadata", "annotations", kRestartRecordAnnotation}) = job.step.record;
  CO_TRY_ASSIGN(const ObjectPtr pod, co_await books_.pool_pods.patch(job.pod->key(), change));
  for (const std::string& container : job.step.containers) {
    const std::string attempt = fmt::format("restart container {}", container);
    const Result<> begun =
        co_await with_timeout(context_.executor, kRestartCommandTime, attempt,
                              context_.pods.restart_container(pod, container, job.command));
    // A command that works may die with its container, so only the pod's status can tell.
    if (!begun) log::info("pod {}: {}: {}", pod->key().to_string(), attempt, begun.error().message);
  }
  co_return Result<>();
}

}  // namespace sandbar::opensandbox
