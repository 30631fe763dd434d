#include "manager/builds/layers.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"
#include "manager/template_names.h"
#include "objects/last_use.h"
#include "objects/patch.h"

namespace sandbar::manager {
namespace {

constexpr std::string_view kStepLabel = "sandbar.dev/step";
constexpr std::string_view kLayerAnnotation = "sandbar.dev/layer";
constexpr int kLayerFormat = 1;
// A use is noted only so often, which keeps writes out of a run of rebuilds.
constexpr Duration kUseGrain = 10min;

Time last_use_of_layer(const Object& checkpoint) {
  return last_use_of(checkpoint).value_or(Time());
}

Time making_of(const ObjectPtr& checkpoint) {
  return time_of(checkpoint->metadata()["annotations"][kPublishedAnnotation]).value_or(Time());
}

Result<Layer> layer_in(const Object& checkpoint) {
  TRY_ASSIGN(const Json json, parse_json(checkpoint.annotation(kLayerAnnotation)));
  const std::string id = kruise::origin_in(checkpoint).checkpoint;
  return Layer{id, id, JsonView(json)["image"].string(), JsonView(json)["context"].json()};
}

}  // namespace

// With the format in it, a release never finds a layer that it cannot read.
std::string layer_key(const Json& inputs) {
  return to_hex(sha256(fmt::format("{} {}", kLayerFormat, to_canonical_json(inputs))))
      .substr(0, 48);
}

LayerCache::LayerCache(const Context& context)
    : context_(context),
      checkpoints_(context),
      by_key_(checkpoints_.cache(), [](const Object& one) {
        const std::string_view key = one.label(kStepLabel);
        return key.empty() ? "" : fmt::format("{}/{}", one.ns(), key);
      }) {}

Task<std::optional<Layer>> LayerCache::find(std::string team, std::string key,
                                            std::string made_by) {
  ObjectPtr newest;
  for (const auto& [name, one] : by_key_.find(fmt::format("{}/{}", team, key))) {
    if (one->deleting() || one->status()["phase"].text() != "Succeeded") continue;
    if (!made_by.empty() && one->label(kBuildLabel) != made_by) continue;
    if (!newest || making_of(one) > making_of(newest)) newest = one;
  }
  if (!newest) co_return std::nullopt;
  if (const Time now = context_.executor.now(); now > last_use_of_layer(*newest) + kUseGrain) {
    Json change;
    place(change, {"metadata", "annotations", kLastUsedAnnotation}) = format_time(now, 6);
    const auto noted = co_await checkpoints_.cache().patch(newest->key(), std::move(change));
    if (!noted || (*noted)->deleting()) co_return std::nullopt;
  }
  Result<Layer> layer = layer_in(*newest);
  co_return layer ? std::optional(std::move(*layer)) : std::nullopt;
}

Task<Result<Layer>> LayerCache::save(ObjectPtr sandbox, std::string key, std::string build_id,
                                     Layer layer) {
  kruise::CheckpointOrder order{.contents = {"filesystem"}, .patience = kSaveTime};
  order.labels.emplace(kStepLabel, key);
  order.labels.emplace(kBuildLabel, build_id);
  order.labels.emplace(kruise::kNoTemplateLabel, "true");
  for (const std::string_view moment : {kLastUsedAnnotation, kPublishedAnnotation}) {
    order.annotations.emplace(moment, format_time(context_.executor.now(), 6));
  }
  order.annotations.emplace(
      kLayerAnnotation, to_json(JsonObject{{"image", layer.image}, {"context", layer.context}}));
  const Result<ObjectPtr> taken = co_await checkpoints_.take(std::move(sandbox), std::move(order));
  if (!taken) co_return taken.error().within("save the step's files");
  co_return layer_in(**taken);
}

// A template keeps the data of the checkpoint that it starts from, whatever is removed here.
Task<Result<>> LayerCache::trim() {
  std::vector<ObjectPtr> layers;
  for (const auto& [key, one] : checkpoints_.cache().all()) {
    if (!one->label(kStepLabel).empty() && !one->deleting()) layers.push_back(one);
  }
  std::ranges::sort(layers, std::greater(),
                    [](const ObjectPtr& one) { return last_use_of_layer(*one); });
  std::map<std::string_view, size_t> kept;
  for (const ObjectPtr& one : layers) {
    const bool stale = context_.executor.now() > last_use_of_layer(*one) + kKeptFor;
    if (!stale && one->status()["phase"].text() != "Failed" && ++kept[one->ns()] <= kMostOfATeam) {
      continue;
    }
    // At this version alone: a build may just have taken it up.
    const DeleteOptions unused{.version = one->version()};
    const Result<> removed = co_await checkpoints_.cache().remove(one, unused);
    if (!removed.failed_with(Code::kConflict)) CO_TRY(removed);
  }
  co_return Result<>();
}

}  // namespace sandbar::manager
