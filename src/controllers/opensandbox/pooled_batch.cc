#include "controllers/opensandbox/batch_controller.h"
#include "controllers/opensandbox/recycler.h"
#include "controllers/pods.h"

namespace sandbar::opensandbox {
namespace {

// The pods of the indexes that keep one, less those that are lost.
PodsByIndex members_in(const Allocation& allocation,
                       const std::function<ObjectPtr(const std::string&)>& pod_named) {
  PodsByIndex members(allocation.pods.size());
  for (size_t index = 0; index < members.size(); ++index) {
    if (allocation.keeps(allocation.pods[index]))
      members[index] = pod_named(allocation.pods[index]);
  }
  return members;
}

// The indexes that keep a pod and have none. Those that are still wanted are noted in `findings`.
std::set<size_t> note_losses(const BatchView& view, Findings& findings) {
  std::set<size_t> lost;
  for (size_t index = 0; index < findings.members.size(); ++index) {
    const std::string& name = view.allocation.pods[index];
    if (findings.members[index] || !view.allocation.keeps(name)) continue;
    lost.insert(index);
    if (index < view.wanted())
      findings.losses.push_back(fmt::format("pod {} at index {}", name, index));
  }
  return lost;
}

Trouble blockage_in(const PoolBook& book, const BatchView& view) {
  const Object& pool = *book.pool;
  if (plan::vacancies(view.allocation, view.wanted()) == 0) return {};
  if (!can_ever_serve(pool, *view.object)) {
    return {"PoolTooSmall",
            fmt::format("it asks for {} pods, and the poolMax of pool {} is {}", view.wanted(),
                        pool.name(), pool.spec()["capacitySpec"]["poolMax"].integer())};
  }
  const std::string_view why =
      find_condition(pool.status(), kBlockedCondition)["message"].text(book.failure);
  if (why.empty() || view.need(pool, book.ledger) == 0) return {};
  return {"PoolBlocked", fmt::format("pool {}: {}", pool.name(), why)};
}

}  // namespace

Task<Result<>> BatchController::attend_pooled(Look& look) {
  const BatchView& view = *look.view;
  const Key key = look.batch->key();
  PoolBookPtr book = books_.pool(view.pool);
  // Its receipt may be for a ledger that our watch has yet to show.
  const bool ahead =
      view.receipt && !view.receipt->epoch.empty() &&
      (!book || !view.has_read(book->ledger) || view.receipt->serial > book->ledger.serial());
  if (ahead || (!book && !view.allocation.pods.empty())) {
    const auto found = co_await books_.pools.refresh(view.pool);
    if (!found && !found.failed_with(Code::kNotFound)) co_return found.error();
    book = books_.pool(view.pool);
    if (!found && book) co_return fail(Code::kConflict, "its pool has just gone");
  }
  if (!book) co_return co_await attend_poolless(look);

  // Those that it made for itself, before it had a poolRef.
  std::vector<ObjectPtr> former;
  for (const auto& [name, pod] : books_.pods_of_batch(*look.batch)) former.push_back(pod);
  CO_TRY(co_await remove_own_pods(look, std::move(former)));

  // The pool goes first, so that a batch which it can serve is never reported as waiting.
  const auto grants = [&]() -> const auto& { return book->ledger.holding(view.holder).grants; };
  const auto is_fresh = [&](const plan::Grant& grant) {
    return view.standing_of(grant, book->ledger) == plan::Standing::kFresh;
  };
  const bool unsettled = !book->trusted || !view.unadopted(book->ledger).empty();
  const bool unserved = book->unread_batches.contains(key) && book->failure.empty() &&
                        std::ranges::none_of(grants(), is_fresh) &&
                        view.need(*book->pool, book->ledger) > 0;
  if (unsettled || unserved) {
    book->deferred_batches.insert(key);
    look.ends_here = true;
    if (book->failure.empty()) co_return Result<>();
    const Condition blocked{std::string(kBlockedCondition), true, "PoolBlocked",
                            fmt::format("pool {}: {}", view.pool.name, book->failure)};
    co_return co_await write_status(look,
                                    status_with(*look.batch, blocked, context_.executor.now()));
  }

  // What follows reads the ledger before anything waits, so it is all of one moment.
  const auto own_pod = [&](const std::string& name) -> ObjectPtr {
    ObjectPtr pod = book->ledger.holder_of(name) == view.holder ? book->pod(name) : nullptr;
    return pod && !pod->deleting() && !was_evicted(*pod) ? pod : nullptr;
  };
  Findings& findings = look.findings;
  findings.members = members_in(view.allocation, own_pod);
  plan::SlotChanges changes{.wanted = view.wanted(), .lost = note_losses(view, findings)};
  std::map<std::string, ObjectPtr, std::less<>> pods;
  std::set<std::string_view> unrecycled;
  const std::vector<plan::Grant>& held = grants();
  for (const plan::Grant& grant : held) {
    const plan::Standing standing = view.standing_of(grant, book->ledger);
    if (standing != plan::Standing::kReturning) {
      const ObjectPtr& pod = pods[grant.pod] = own_pod(grant.pod);
      if (pod && standing == plan::Standing::kFresh) changes.fresh.push_back(grant.pod);
    }
    if (standing != plan::Standing::kReturning || !is_recycled(*book, view.holder, grant)) {
      unrecycled.insert(grant.pod);
    }
  }
  for (const std::string& name : view.allocation.release) {
    if (!unrecycled.contains(name)) changes.recycled.push_back(name);
  }
  if (!held.empty() && (!view.has_read(book->ledger) || std::ranges::any_of(held, is_fresh))) {
    look.receipt = {view.pool.name, view.receipt.value_or(Receipt()).moves, book->ledger.epoch(),
                    book->ledger.serial()};
  }
  look.owes_pool = !unrecycled.empty();
  if (findings.blockage.reason.empty()) findings.blockage = blockage_in(*book, view);
  if (view.need(*book->pool, book->ledger) > 0) findings.pool_trouble = book->trouble();

  findings.tasks = co_await board_.review(look.view, findings.members, reuses_pods(*book->pool));
  CO_TRY(co_await report_losses(look));
  changes.finished = findings.tasks.finished;
  changes.busy = findings.tasks.busy;
  look.allocation = plan::rebind(view.allocation, changes);
  const auto found_pod = [&pods](const std::string& name) { return pods[name]; };
  findings.members = members_in(look.allocation, found_pod);
  co_return Result<>();
}

// Any pods that it had went with the pool.
Task<Result<>> BatchController::attend_poolless(Look& look) {
  const BatchView& view = *look.view;
  Findings& findings = look.findings;
  findings.members.resize(view.allocation.pods.size());
  plan::SlotChanges changes{.wanted = view.wanted(), .lost = note_losses(view, findings)};
  if (findings.blockage.reason.empty()) {
    findings.blockage = {"PoolNotFound", fmt::format("there is no pool {} in namespace {}",
                                                     quote(view.pool.name), view.pool.ns)};
  }
  findings.tasks = co_await board_.review(look.view, findings.members, false);
  CO_TRY(co_await report_losses(look));
  changes.finished = findings.tasks.finished;
  look.allocation = plan::rebind(view.allocation, changes);
  co_return Result<>();
}

}  // namespace sandbar::opensandbox
