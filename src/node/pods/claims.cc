#include "node/pods/claims.h"

#include <algorithm>

#include "base/log.h"
#include "node/kernel/tree.h"
#include "node/pods/shortage.h"
#include "node/policy.h"

namespace sandbar::node {
namespace {

constexpr std::string_view kClaimFinalizer = "kubernetes.io/pvc-protection";
// With a claim's uid, the key of a Pod's annotation that holds the claim's name.
constexpr std::string_view kHeldClaimPrefix = "sandbar.dev/claim-";

std::vector<Key> claims_of(const Object& pod) {
  std::vector<Key> keys;
  for (const JsonView volume : pod.spec()["volumes"].items()) {
    const JsonView name = volume["persistentVolumeClaim"]["claimName"];
    if (name.present()) keys.push_back({std::string(pod.ns()), name.string()});
  }
  for (const auto& [key, name] : pod.metadata()["annotations"].string_map()) {
    if (key.starts_with(kHeldClaimPrefix)) keys.push_back({std::string(pod.ns()), name});
  }
  return keys;
}

Object with_protection(Object claim, bool wanted) {
  std::vector<std::string> finalizers = claim.metadata()["finalizers"].strings();
  std::erase(finalizers, kClaimFinalizer);
  if (wanted) finalizers.emplace_back(kClaimFinalizer);
  place(claim.json(), {"metadata", "finalizers"}) = json_of(finalizers);
  return claim;
}

bool is_protected(const Object& claim) {
  return std::ranges::count(claim.metadata()["finalizers"].strings(), kClaimFinalizer) != 0;
}

}  // namespace

Json holding_patch(const Object& claim) {
  Json patch;
  const std::string key = fmt::format("{}{}", kHeldClaimPrefix, claim.uid());
  place(patch, {"metadata", "annotations", key}) = claim.name();
  return patch;
}

Claims::Claims(Executor& executor, Caches& caches, Path folder)
    : executor_(executor),
      claims_(caches.of(kinds::volume_claim())),
      pods_(caches.of(kinds::pod())),
      folder_(std::move(folder)),
      queue_(executor, "volume claims", 2, std::bind_front(&Claims::reconcile, this)) {
  claim_changes_ = claims_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    // A claim can be used and deleted before it has its finalizer.
    if (!after) removals_.spawn(remove_orphan(std::string(before->uid())));
    if (after) queue_.add(after->key());
  });
  pod_changes_ = pods_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (after) return;
    for (const Key& key : claims_of(*before)) queue_.add(key);
  });
}

Task<Result<>> Claims::reconcile(Key key) {
  const ObjectPtr claim = claims_.find(key);
  if (!claim) co_return Result<>();
  if (claim->deleting()) co_return co_await release(claim);
  co_return co_await bind(claim);
}

Task<Result<>> Claims::bind(ObjectPtr claim) {
  Json status;
  if (const auto honoured = check_claim_spec(claim->spec()); !honoured) {
    place(status, {"phase"}) = "Pending";
    place(status, {"message"}) = honoured.error().message;
  } else {
    if (!is_protected(*claim)) {
      CO_TRY_ASSIGN(claim, co_await claims_.update(with_protection(*claim, true)));
    }
    place(status, {"phase"}) = "Bound";
    place(status, {"accessModes"}) = claim->spec()["accessModes"].json();
    place(status, {"capacity"}) = claim->spec()["resources"]["requests"].fields();
  }
  CO_TRY(co_await claims_.set_status(claim, std::move(status)));
  co_return Result<>();
}

Task<Result<>> Claims::release(ObjectPtr claim) {
  if (!is_protected(*claim) || in_use(*claim)) co_return Result<>();
  CO_TRY(co_await remove_folder(std::string(claim->uid())));
  CO_TRY(co_await claims_.update(with_protection(*claim, false)));
  co_return Result<>();
}

Task<Result<>> Claims::remove_folder(std::string uid) {
  auto work = [path = folder_ / uid] { return remove_tree(path); };
  co_return co_await offload(executor_, std::move(work));
}

Task<> Claims::remove_orphan(std::string uid) {
  Result<> removed = co_await remove_folder(uid);
  while (removed.failed_with(Code::kExhausted)) {
    co_await sleep_for(executor_, kShortagePause);
    removed = co_await remove_folder(uid);
  }
  if (!removed) log::warn("{}", removed.error().message);
}

bool Claims::in_use(const Object& claim) const {
  return std::ranges::any_of(pods_.all(), [key = claim.key()](const auto& entry) {
    return std::ranges::count(claims_of(*entry.second), key) != 0;
  });
}

}  // namespace sandbar::node
