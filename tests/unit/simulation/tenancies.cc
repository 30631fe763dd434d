#include "simulation/tenancies.h"

#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "simulation/users.h"

namespace sandbar::simulation {
namespace {

std::string_view lock_of(const Object& sandbox) {
  return sandbox.annotation(kruise::kLockAnnotation);
}

}  // namespace

ObjectPtr pod_of(const Stage& stage, const Object& sandbox) {
  const ObjectPtr pod = stage.find(kinds::pod(), sandbox.name());
  return pod && pod->controlled_by(sandbox) ? pod : nullptr;
}

Tenancies::Tenancies(Stage& stage, Agents& agents) : stage_(stage), agents_(agents) {
  stage.observe(kinds::sandbox(), std::bind_front(&Tenancies::sandbox_changed, this));
}

void Tenancies::begin(const Object& sandbox, std::string_view token) {
  stage_.require(held_.emplace(lock_of(sandbox)).second, kTwoOwners, sandbox);
  stage_.require(!sandbox.deleting(), kTakenAway, sandbox);
  const ObjectPtr pod = pod_of(stage_, sandbox);
  if (token.empty() || !pod || sandbox.spec()["upgradePolicy"].present()) return;
  stage_.require(agents_.of(pod->uid()).token == token, "an agent lacks its owner's token",
                 sandbox);
}

void Tenancies::end(const Object& sandbox) { ended_.emplace(lock_of(sandbox)); }

void Tenancies::sandbox_changed(const ObjectPtr& before, const ObjectPtr& after) {
  if (before && !lock_of(*before).empty()) check_owner(before, after);
  if (after) note_use(*after);
}

void Tenancies::check_owner(const ObjectPtr& before, const ObjectPtr& after) {
  const std::string_view lock = lock_of(*before);
  const bool same_tenancy = after && lock_of(*after) == lock;
  stage_.require(!after || same_tenancy || lock_of(*after).empty(), kTwoOwners, *before);
  if (after && !same_tenancy) stage_.count("work: recycled sandboxes");

  const bool goes_on = same_tenancy && !after->deleting() && !kruise::is_being_recycled(*after);
  const bool expired =
      time_of(before->spec()["shutdownTime"]).value_or(Time::max()) <= stage_.executor.now();
  const bool lost = stage_.was_lost(before->status()["podInfo"]["podUID"].text());
  stage_.require(goes_on || expired || lost || !held_.contains(lock) || ended_.contains(lock),
                 kTakenAway, *before);
}

void Tenancies::note_use(const Object& sandbox) {
  const ObjectPtr pod = pod_of(stage_, sandbox);
  if (!pod || lock_of(sandbox).empty()) return;
  const auto first = used_by_.emplace(pod->uid(), lock_of(sandbox)).first;
  stage_.require(first->second == lock_of(sandbox), kUnwiped, sandbox);
}

}  // namespace sandbar::simulation
