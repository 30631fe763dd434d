#include "controllers/kruise/order.h"

#include "controllers/kruise/directory.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/patch.h"
#include "objects/quantity.h"
#include "objects/volume_mounts.h"

namespace sandbar::kruise {
namespace {

// How long an endless sandbox outlasts a claimer that died: time for its client to try again.
constexpr Duration kOrphanTime = 5min;

void put_all(Json& root, std::initializer_list<std::string_view> path, const StringMap& entries) {
  for (const auto& [name, value] : entries) place(place(root, path), {name}) = value;
}

void set_end(Object& sandbox, const Order& order, Time now) {
  std::optional<Time> end = order.shutdown_time;
  if (order.lifetime && has_started(sandbox) && !order.is_bespoke()) {
    merge_patch(place(sandbox.json(), {"spec"}), deadline_patch(sandbox, now + *order.lifetime));
  } else if (order.lifetime || order.endless) {
    end = order.ready_by + order.lifetime.value_or(kOrphanTime);
    sandbox.set_annotation(kProvisionalAnnotation, "true");
  } else if (has_started(sandbox) &&
             (order.is_bespoke() || order.annotations.contains(kMountsAnnotation))) {
    // A member looks ready already, which would mislead the next claimer after a crash.
    sandbox.set_annotation(kProvisionalAnnotation, "true");
  }
  if (end) place(sandbox.json(), {"spec", "shutdownTime"}) = format_deadline(*end);
}

}  // namespace

std::string_view Order::repeat_key() const {
  const auto stamp = annotations.find(kIdempotencyAnnotation);
  return stamp == annotations.end() ? std::string_view() : cut(stamp->second, ':').first;
}

std::string_view repeat_key_of(const Object& sandbox) {
  return cut(sandbox.annotation(kIdempotencyAnnotation), ':').first;
}

bool is_delivered(const Object& sandbox) {
  return has_started(sandbox) && sandbox.annotation(kProvisionalAnnotation).empty();
}

void tailor(Json& blueprint, const Order& order) {
  Json& container = place_array(blueprint, {"template", "spec", "containers"}).at(0);
  if (!order.image.empty()) place(container, {"image"}) = order.image;
  put_all(container, {"resources", "limits"}, order.limits);
  // A request may not exceed its limit, and is the limit where it is absent.
  for (const auto& [name, text] : order.limits) {
    const auto request = quantity_millis(JsonView(container)["resources"]["requests"][name]);
    const auto limit = quantity_millis(Json(text));
    if (request && limit && *request > *limit) erase(container, {"resources", "requests", name});
  }
  put_all(container, {"resources", "requests"}, order.requests);
}

Result<> sign_over(Object& sandbox, const Order& order, const Context& context,
                   std::string_view claimer) {
  Json& json = sandbox.json();
  const Time now = context.executor.now();
  erase(json, {"metadata", "ownerReferences"});
  // A token that anyone could read in the pool is no token.
  for (const std::string_view name : {kTokenAnnotation, kOldTokenAnnotation}) {
    erase(json, {"metadata", "annotations", name});
  }
  put_all(json, {"metadata", "labels"}, order.labels);
  put_all(json, {"metadata", "annotations"}, order.annotations);
  put_all(json, {"spec", "template", "metadata", "labels"}, order.pod_labels);
  put_all(json, {"spec", "template", "metadata", "annotations"}, order.pod_annotations);
  set_end(sandbox, order, now);
  if (order.id_prefix) {
    sandbox.set_label(kIdLabel, issue_id(context, *order.id_prefix, sandbox.key()));
  }
  const std::string lock = random_uuid(context.executor);
  sandbox.set_label(kClaimedLabel, "true");
  sandbox.set_annotation(kLockAnnotation, lock);
  sandbox.set_annotation(kOwnerAnnotation, order.owner);
  sandbox.set_annotation(kClaimerAnnotation, claimer);
  sandbox.set_annotation(kClaimTimeAnnotation, format_time(now, 6));
  if (!order.env.empty()) {
    TRY_ASSIGN(const std::string sealed,
               context.vault.seal(context.executor, to_json(json_of(order.env)), lock));
    sandbox.set_annotation(kEnvAnnotation, sealed);
  }
  return {};
}

Json settling_patch(const Object& sandbox, const Order& order, Time now) {
  Json patch;
  place(patch, {"metadata", "annotations", kProvisionalAnnotation}) = nullptr;
  if (order.endless) place(patch, {"spec", "shutdownTime"}) = nullptr;
  if (order.lifetime) place(patch, {"spec"}) = deadline_patch(sandbox, now + *order.lifetime);
  return patch;
}

Json failure_patch(const Order& order, Time now) {
  Json patch;
  // It must not answer for its key, on this replica or another.
  place(patch, {"metadata", "annotations", kIdempotencyAnnotation}) = nullptr;
  if (!order.keep_failed) return patch;
  place(patch, {"metadata", "labels", kReservedLabel}) = "true";
  if (order.keep_failed_for) {
    place(patch, {"spec", "shutdownTime"}) = format_deadline(now + *order.keep_failed_for);
  } else if (!order.shutdown_time) {
    place(patch, {"spec", "shutdownTime"}) = nullptr;
  }
  return patch;
}

}  // namespace sandbar::kruise
