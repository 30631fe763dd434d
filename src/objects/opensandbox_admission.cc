#include <algorithm>

#include "objects/admission.h"
#include "objects/kruise.h"
#include "objects/opensandbox.h"
#include "objects/patch.h"
#include "objects/pause.h"
#include "objects/pod.h"
#include "objects/schema.h"

namespace sandbar::opensandbox {
namespace {

constexpr size_t kMostTaskBytes = size_t{512} << 10U;
// Of an object's 1.5 MiB. The rest is for annotations and the results' messages.
constexpr size_t kSpecAndResultsRoom = size_t{1} << 20U;
// Each patch is checked on a copy of its template, and meanwhile nothing else is served.
constexpr size_t kMostPatchedBytes = size_t{64} << 20U;
constexpr size_t kTaskRecordBytes = 224;
// Less the receipt and the keys of our annotations.
constexpr size_t kAnnotationRoom = size_t{255} << 10U;
constexpr size_t kEndpointBytes = std::string_view(R"("255.255.255.255",)").size();

// A cluster has the last word on a pod's fields, so only the embedded store checks each of them.
enum class Rigour : uint8_t { kShape, kEveryField };

Result<> check_member_template(Json source, std::string_view path, Rigour rigour) {
  static const Json kFrame =
      expand_schema(Json(JsonObject{{"metadata", "object"}, {"spec!", "object"}}));
  TRY(conform(source, kFrame, path));
  const JsonView pod(source);
  if (rigour == Rigour::kEveryField) {
    const std::string metadata_path = fmt::format("{}.metadata", path);
    if (pod["metadata"].present()) {
      TRY(conform(place(source, {"metadata"}), kinds::metadata_schema(), metadata_path));
    }
    TRY(admit_labels_and_annotations(pod["metadata"], metadata_path));
    TRY(admit_pod_spec(place(source, {"spec"}), fmt::format("{}.spec", path)));
  }
  if (pod["spec"]["containers"].items().empty()) {
    return fail(Code::kInvalid, "{}.spec.containers: at least one is required", path);
  }
  const std::string_view agent = pod["metadata"]["annotations"][pod::kAgentAnnotation].text();
  if (!agent.empty() && !find_named(pod["spec"]["containers"], agent).present()) {
    return fail(Code::kInvalid, "{}.metadata.annotations: {} names no container: {}", path,
                pod::kAgentAnnotation, quote(agent));
  }
  return {};
}

// A template need not be whole without its patches, but a fault that it has alone too is its own.
template <class T>
Error first_cause(const Error& patched, const Result<T>& alone) {
  if (alone) return patched;
  const std::string& message = alone.error().message;
  const bool same_after_path = cut(message, ' ').second == cut(patched.message, ' ').second;
  return same_after_path || message.starts_with("unknown field") ? alone.error() : patched;
}

// How many indexes differ: those with a patch, and one without if there is any.
Result<size_t> distinct_shards(const Object& batch, std::string_view source,
                               std::string_view field) {
  const JsonView patches = batch.spec()[field];
  if (patches.present() && !patches.json().is_array()) {
    return fail(Code::kInvalid, "spec.{}: must be a list of patches", field);
  }
  const size_t count = patches.items().size();
  const size_t most =
      std::min<size_t>(kMostPods, kMostPatchedBytes / to_json(batch.spec()[source].json()).size());
  if (count > most) {
    return fail(Code::kInvalid, "spec.{}: at most {} fit a spec.{} of this size; split the batch",
                field, most, source);
  }
  return count + (std::cmp_less(count, batch.spec()["replicas"].integer()) ? 1 : 0);
}

Result<> check_own_pods(const Object& batch, Rigour rigour) {
  if (!batch.spec()["template"].present()) {
    return fail(Code::kInvalid, "spec.template or spec.poolRef is required");
  }
  if (batch.name().size() > kLongestOwnerName) {
    return fail(Code::kInvalid, "metadata.name: must be at most 63 characters, to fit in a label");
  }
  TRY_ASSIGN(const size_t shards, distinct_shards(batch, "template", "shardPatches"));
  for (size_t index = 0; index < shards; ++index) {
    TRY_ASSIGN(Json source, pod_template_of(batch, index));
    const Result<> checked = check_member_template(
        std::move(source), fmt::format("spec.shardPatches[{}]", index), rigour);
    if (checked) continue;
    const Result<> alone =
        check_member_template(batch.spec()["template"].json(), "spec.template", rigour);
    const bool has_patch = batch.spec()["shardPatches"].at(index).present();
    return has_patch ? first_cause(checked.error(), alone) : alone;
  }
  return {};
}

Result<> check_tasks(const Object& batch) {
  const std::string_view policy = batch.spec()["taskResourcePolicyWhenCompleted"].text("Retain");
  if (policy != "Retain" && policy != "Release") {
    return fail(Code::kInvalid, "spec.taskResourcePolicyWhenCompleted: {} is not Retain or Release",
                quote(policy));
  }
  TRY_ASSIGN(const size_t shards, distinct_shards(batch, "taskTemplate", "shardTaskPatches"));
  if (!has_tasks(batch)) {
    if (batch.spec()["shardTaskPatches"].items().empty()) return {};
    return fail(Code::kInvalid, "spec.shardTaskPatches: there is no spec.taskTemplate to patch");
  }
  const size_t spec_bytes = std::min(to_json(batch.spec().json()).size(), kSpecAndResultsRoom);
  if (const size_t most = (kSpecAndResultsRoom - spec_bytes) / kTaskRecordBytes;
      std::cmp_greater(batch.spec()["replicas"].integer(), most)) {
    return fail(Code::kInvalid,
                "spec.replicas: the results of at most {} tasks fit beside this spec in one "
                "object; split the batch",
                most);
  }
  for (size_t index = 0; index < shards; ++index) {
    const Result<Json> task = task_of(batch, index);
    if (!task) {
      return first_cause(task.error(),
                         task_of(batch, batch.spec()["shardTaskPatches"].items().size()));
    }
    if (to_json(*task).size() > kMostTaskBytes) {
      return fail(Code::kInvalid, "task {} is larger than {} KiB", index, kMostTaskBytes >> 10U);
    }
  }
  return {};
}

Result<> check_annotation_room(const Object& batch) {
  size_t used = 0;
  for (const auto& [name, value] : batch.metadata()["annotations"].fields()) {
    if (name.starts_with("sandbox.opensandbox.io/") || name == kReceiptAnnotation) continue;
    used += name.size() + JsonView(value).text().size();
  }
  const std::string_view pool = batch.spec()["poolRef"].text();
  const size_t name_bytes =
      pool.empty() ? 0 : pool.size() + std::string_view(R"("-abcde",)").size();
  // A released pod has no endpoint, but is in three lists.
  const size_t each =
      std::max(name_bytes + kEndpointBytes, releases_when_done(batch) ? 3 * name_bytes + 3 : 0);
  const size_t most = (kAnnotationRoom - std::min(used, kAnnotationRoom)) / each;
  if (std::cmp_less_equal(batch.spec()["replicas"].integer(), most)) return {};
  return fail(Code::kInvalid,
              "spec.replicas: at most {} fit, since a batch lists its pods in annotations, which "
              "hold 256 KiB in all; split the batch",
              most);
}

Result<> check_batch_with(const Object& batch, Rigour rigour) {
  const JsonView spec = batch.spec();
  if (!spec.present()) return fail(Code::kInvalid, "spec is required");
  if (spec["replicas"].integer() < 0 || spec["replicas"].integer() > kMostPods) {
    return fail(Code::kInvalid, "spec.replicas: must be from 0 to {}", kMostPods);
  }
  if (spec["poolRef"].text().empty()) {
    TRY(check_own_pods(batch, rigour));
  } else if (spec["shardPatches"].present() && spec["shardPatches"].json() != JsonArray()) {
    return fail(Code::kInvalid,
                "spec.shardPatches: a pool's pods are running already, and cannot be patched");
  }
  TRY(check_tasks(batch));
  return check_annotation_room(batch);
}

Result<> check_pool_with(const Object& pool, Rigour rigour) {
  const JsonView spec = pool.spec();
  if (pool.name().size() > kLongestOwnerName) {
    return fail(Code::kInvalid, "metadata.name: must be at most 63 characters, to fit in a label");
  }
  if (!spec["template"].present()) return fail(Code::kInvalid, "spec.template is required");
  TRY(check_member_template(spec["template"].json(), "spec.template", rigour));
  const JsonView bounds = spec["capacitySpec"];
  for (const auto& [low, high] :
       {std::pair("bufferMin", "bufferMax"), std::pair("poolMin", "poolMax")}) {
    if (bounds[low].integer() <= bounds[high].integer()) continue;
    return fail(Code::kInvalid, "spec.capacitySpec: {} ({}) is more than {} ({})", low,
                bounds[low].integer(), high, bounds[high].integer());
  }
  for (const std::string_view least : {"bufferMin", "poolMin"}) {
    if (bounds[least].integer() <= kMostPods) continue;
    return fail(Code::kInvalid, "spec.capacitySpec.{}: a pool has at most {} pods", least,
                kMostPods);
  }
  for (const std::string_view strategy : {"scaleStrategy", "updateStrategy"}) {
    const JsonView amount = spec[strategy]["maxUnavailable"];
    if (!amount.present()) continue;
    if (auto count = kruise::count_or_percent(amount, 1); !count) {
      return count.error().within(fmt::format("spec.{}.maxUnavailable", strategy));
    }
  }
  return {};
}

}  // namespace

Result<> check_batch(const Object& batch) { return check_batch_with(batch, Rigour::kShape); }
Result<> check_pool(const Object& pool) { return check_pool_with(pool, Rigour::kShape); }

Result<> admit(const Kind& kind, Object& object, const Object* before) {
  if (&kind == &snapshot_kind()) {
    if (before == nullptr || before->spec().json() == object.spec().json()) return {};
    return fail(Code::kInvalid, "spec: cannot change; make another SandboxSnapshot");
  }
  if (&kind == &pool_kind()) {
    TRY(restart_config_of(object));
    return check_pool_with(object, Rigour::kEveryField);
  }
  if (object.spec()["pause"].flag() && object.spec()["replicas"].integer() != 1) {
    return fail(Code::kInvalid, "spec.pause: only a batch with 1 replica can pause");
  }
  if (object.metadata()["annotations"][kPauseLevelAnnotation].text("filesystem") != "filesystem") {
    return fail(Code::kInvalid, "{}: a batch's pause keeps its filesystem", kPauseLevelAnnotation);
  }
  // Most writes are the controller's, to annotations.
  if (before != nullptr && before->spec().json() == object.spec().json()) {
    return check_annotation_room(object);
  }
  return check_batch_with(object, Rigour::kEveryField);
}

}  // namespace sandbar::opensandbox
