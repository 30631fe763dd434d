#include "controllers/restore.h"

#include "controllers/keeper.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "store/pod_states.h"

namespace sandbar {
namespace {

// On a pod: the restart count of the container that was given its files, or "no".
constexpr std::string_view kRestoredAnnotation = "sandbar.dev/restored";

std::string run_of(const Object& pod) {
  return std::to_string(agent_status_of(pod)["restartCount"].integer());
}

bool starts_bare(PodHost& host) {
  return host.states() == nullptr || host.states()->restores_into_running_pods();
}

}  // namespace

JsonView agent_status_of(const Object& pod) {
  const JsonView name = pod.metadata()["annotations"][pod::kAgentAnnotation];
  return find_named(pod.status()["containerStatuses"],
                    name.text(pod.spec()["containers"].at(0)["name"].text()));
}

void start_from(Object& pod, const Origin& origin, PodHost& host) {
  if (origin.checkpoint.empty()) return;
  origin.write_to(place(pod.json(), {"metadata"}));
  if (starts_bare(host)) pod.set_annotation(kRestoredAnnotation, "no");
}

bool awaits_restore(const Object& pod) {
  const std::string_view restored = pod.annotation(kRestoredAnnotation);
  return !restored.empty() && restored != run_of(pod);
}

Task<Result<bool>> restore_once(Context context, Cache& pods, ObjectPtr pod, PodAddress address,
                                std::string checkpoint) {
  if (checkpoint.empty() || !starts_bare(context.pods)) co_return true;
  const std::string run = run_of(*pod);
  if (pod->annotation(kRestoredAnnotation) == run) co_return true;
  PodStates* states = context.pods.states();
  if (states == nullptr) co_return fail(Code::kUnsupported, "checkpoints cannot be restored here");
  if (pod->deleting() || !agent_status_of(*pod)["state"]["running"].present()) co_return false;
  CO_TRY(states->can_keep(*pod, StateLevel::kFilesystem));
  const Result<> restored =
      co_await with_timeout(context.executor, Keeper::kSaveTime, "give the pod its files",
                            states->restore(std::move(address), std::move(checkpoint)));
  if (!restored) co_return restored.error().within("restore the checkpoint");
  Json patch;
  place(patch, {"metadata", "uid"}) = pod->uid();
  place(patch, {"metadata", "annotations", kRestoredAnnotation}) = run;
  CO_TRY(co_await pods.patch(pod->key(), std::move(patch)));
  co_return true;
}

bool is_passing(const Error& error) {
  return error.code == Code::kUnavailable || error.code == Code::kTimeout ||
         error.code == Code::kRefused || error.code == Code::kConflict ||
         error.code == Code::kExhausted;
}

}  // namespace sandbar
