#include "controllers/opensandbox/batch_controller.h"
#include "controllers/pods.h"
#include "controllers/waves.h"

namespace sandbar::opensandbox {
namespace {

constexpr size_t kMostOwnPodsPerRound = 64;

std::optional<size_t> index_in(const Object& batch, const Object& pod) {
  const auto index = parse_number<size_t>(pod.name().substr(pod.name().rfind('-') + 1));
  const bool fits = index && std::cmp_less(*index, kMostPods);
  return fits && pod.name() == indexed_name(batch, *index) ? index : std::nullopt;
}

PodsByIndex own_members(const Object& batch, const Index::Objects& pods, size_t wanted) {
  PodsByIndex members(wanted);
  for (const auto& [key, pod] : pods) {
    const auto index = index_in(batch, *pod);
    if (!index || pod->deleting() || was_evicted(*pod)) continue;
    members.resize(std::max(members.size(), *index + 1));
    members[*index] = pod;
  }
  return members;
}

Task<Result<>> refresh_if_present(Cache& pods, Key key) {
  const auto found = co_await pods.refresh(std::move(key));
  if (!found && !found.failed_with(Code::kNotFound)) co_return found.error();
  co_return Result<>();
}

}  // namespace

// `missing` gets the indexes that had an address and now have no pod.
Task<Result<>> BatchController::find_own_pods(Look& look, std::set<size_t>& missing) {
  const Object& batch = *look.view->object;
  PodsByIndex& members = look.findings.members;
  members = own_members(batch, books_.pods_of_batch(batch), look.view->wanted());
  const auto endpoints = parse_json(batch.annotation(kEndpointsAnnotation));
  // The batch may tell of a pod that our watch has yet to show.
  std::vector<Task<Result<>>> refreshes;
  for (size_t index = 0; index < members.size(); ++index) {
    const ObjectPtr& pod = members[index];
    const TaskRecord task = task_record_of(batch, index);
    const bool had_address = endpoints && !JsonView(*endpoints).at(index).text().empty();
    const bool task_astray =
        !task.pod_uid.empty() && !task.ended() && !(pod && pod->uid() == task.pod_uid);
    if (!task_astray && (pod || !had_address)) continue;
    const Key key{std::string(batch.ns()), indexed_name(batch, index)};
    refreshes.push_back(refresh_if_present(books_.batch_pods, key));
    if (had_address) missing.insert(index);
  }
  if (refreshes.empty()) co_return Result<>();
  CO_TRY(co_await run_in_waves(context_.executor, std::move(refreshes)));
  members = own_members(batch, books_.pods_of_batch(batch), look.view->wanted());
  std::erase_if(missing,
                [&](size_t index) { return index >= look.view->wanted() || members[index]; });
  co_return Result<>();
}

Task<Result<>> BatchController::attend_unpooled(Look& look) {
  const BatchView& view = *look.view;
  Findings& findings = look.findings;
  std::set<size_t> missing;
  CO_TRY(co_await find_own_pods(look, missing));
  findings.tasks = co_await board_.review(look.view, findings.members, false);
  const TaskRound& tasks = findings.tasks;
  for (const size_t index : missing) {
    if (tasks.finished.contains(index)) continue;
    findings.losses.push_back(
        fmt::format("pod {} at index {}", indexed_name(*look.batch, index), index));
  }
  CO_TRY(co_await report_losses(look));
  look.allocation = {};
  // Its pods go with it, unless it is deleted without them.
  if (look.batch->deleting()) co_return Result<>();

  std::vector<ObjectPtr> unwanted;
  for (const auto& [key, pod] : books_.pods_of_batch(*look.batch)) {
    const auto index = index_in(*look.batch, *pod);
    if (!index) continue;
    const bool surplus = *index >= view.wanted() && !tasks.busy.contains(*index);
    if (surplus || tasks.finished.contains(*index) || was_evicted(*pod)) unwanted.push_back(pod);
  }
  CO_TRY(co_await remove_own_pods(look, std::move(unwanted)));

  std::vector<Task<Result<>>> creates;
  for (size_t index = 0; view.spec_check && index < view.wanted(); ++index) {
    if (findings.members[index] || tasks.finished.contains(index)) continue;
    // One that is going holds the name, and its end wakes us.
    const ObjectPtr holder =
        books_.batch_pods.find({view.pool.ns, indexed_name(*look.batch, index)});
    if (holder && (holder->deleting() || holder->controlled_by(*look.batch))) continue;
    if (creates.size() == kMostOwnPodsPerRound) {
      books_.queues.batches.add(look.batch->key());
      break;
    }
    creates.push_back(create_own_pod(look.batch, index));
  }
  look.outcome = co_await run_in_waves(context_.executor, std::move(creates));
  if (!look.outcome && !look.outcome.failed_with(Code::kConflict)) {
    findings.blockage = {"CreateFailed", look.outcome.error().message};
  }
  findings.members = own_members(*look.batch, books_.pods_of_batch(*look.batch), view.wanted());
  co_return Result<>();
}

Task<Result<>> BatchController::remove_own_pods(Look& look, std::vector<ObjectPtr> pods) {
  std::erase_if(pods, [](const ObjectPtr& pod) { return pod->deleting(); });
  if (pods.empty()) co_return Result<>();
  // Another leader may have made them for a later spec.
  CO_TRY_ASSIGN(const ObjectPtr latest, co_await books_.batches.refresh(look.batch->key()));
  if (latest->version() != look.batch->version()) co_return fail(Code::kConflict, "it has changed");
  std::vector<Task<Result<>>> removals;
  removals.reserve(pods.size());
  for (ObjectPtr& pod : pods) removals.push_back(books_.batch_pods.remove(std::move(pod)));
  co_return co_await run_in_waves(context_.executor, std::move(removals));
}

Task<Result<>> BatchController::create_own_pod(ObjectPtr batch, size_t index) {
  CO_TRY_ASSIGN(const Json source, pod_template_of(*batch, index));
  Object pod =
      make_member_pod(context_, *batch, indexed_name(*batch, index), source, has_tasks(*batch));
  pod.set_label(kBatchLabel, batch->name());
  pod.set_label(kIndexLabel, std::to_string(index));
  const Key key = pod.key();
  const auto made = co_await books_.batch_pods.create(std::move(pod));
  if (made) co_return Result<>();
  if (!made.failed_with(Code::kAlreadyExists)) co_return made.error();
  const auto holder = co_await books_.batch_pods.refresh(key);
  if (holder && (*holder)->controlled_by(*batch)) co_return Result<>();
  // That of an earlier batch of this name is about to be collected.
  const bool passing = !holder || (*holder)->controller()["name"].text() == batch->name();
  co_return fail(passing ? Code::kConflict : Code::kAlreadyExists,
                 "the name {} is taken by a pod that is not this batch's", key.name);
}

}  // namespace sandbar::opensandbox
