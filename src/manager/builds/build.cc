#include "manager/builds/build.h"

#include <algorithm>

#include "base/template_protocol.h"
#include "manager/builds/shell_text.h"

namespace sandbar::manager {
namespace {

// On a build's SandboxTemplate: the key of all that its start command was tried on.
constexpr std::string_view kTriedAnnotation = "sandbar.dev/start-tried";

bool is_worth_a_layer(const BuildStep& step) {
  return step.type == BuildStep::Type::kRun || step.type == BuildStep::Type::kCopy;
}

}  // namespace

Task<Result<Publication>> Build::run() {
  log_.enter("base");
  CO_TRY_ASSIGN(const std::string text, site_.context.vault.unseal(record_.recipe, record_.id));
  CO_TRY_ASSIGN(Json body, parse_json(text));
  CO_TRY_ASSIGN(recipe_, read_recipe(std::move(body)));
  CO_TRY_ASSIGN(foundation_, co_await lay_foundation(site_, record_, recipe_));
  top_ = foundation_.layer;
  if (foundation_.is_new_image) {
    CO_TRY(co_await prepare_image());
  } else {
    log_.add("info", "[base] FROM TEMPLATE " + recipe_.from_template);
  }
  // ENV, USER and WORKDIR take no time, so they share the layer of the next step that does.
  const std::span<const BuildStep> steps = recipe_.steps;
  for (size_t first = 0, last = 0; last < steps.size(); ++last) {
    if (!is_worth_a_layer(steps[last]) && last + 1 < steps.size()) continue;
    CO_TRY(co_await run_steps(first, steps.subspan(first, last + 1 - first)));
    first = last + 1;
  }
  co_return co_await finalize();
}

Task<Result<>> Build::prepare_image() {
  const Json script = json_of(root_script(BuildScript::kPrepareImage, ""));
  const std::string key = layer_key(JsonArray{Json(top_.id), script});
  const bool cached = co_await reuse(key, recipe_.force);
  log_.add("info", fmt::format("{}[base] FROM {}", cached ? "CACHED " : "", recipe_.from_image));
  if (cached) co_return Result<>();
  Json blueprint = foundation_.blueprint_on(top_);
  if (recipe_.force && !site_.replicated) {
    place(place_array(blueprint, {"template", "spec", "containers"}).at(0), {"imagePullPolicy"}) =
        "Always";
  }
  CO_TRY(co_await workshop_.open(std::move(blueprint), top_.context));
  // An embedded checkpoint holds on to its image's layers by itself.
  if (site_.replicated) {
    CO_TRY_ASSIGN(top_.image, co_await workshop_.pinned_image());
  }
  CO_TRY(co_await workshop_.prepare_image());
  co_return co_await save(key);
}

Task<Result<>> Build::run_steps(size_t first, std::span<const BuildStep> steps) {
  JsonArray inputs(1, Json(top_.id));
  for (const BuildStep& step : steps) inputs.push_back(step.identity());
  const std::string key = layer_key(inputs);
  const bool forced = recipe_.force || std::ranges::any_of(steps, &BuildStep::force);
  const bool cached = co_await reuse(key, forced);
  for (size_t number = first + 1; const BuildStep& step : steps) {
    log_.enter(std::to_string(number));
    log_.add("info", fmt::format("{}[{}/{}] {}", cached ? "CACHED " : "", number++,
                                 recipe_.steps.size(), step.describe()));
    if (cached) continue;
    if (!workshop_.sandbox()) {
      CO_TRY(co_await workshop_.open(foundation_.blueprint_on(top_), top_.context));
    }
    CO_TRY(co_await workshop_.carry_out(step));
  }
  if (cached) co_return Result<>();
  co_return co_await save(key);
}

// A forced step that an earlier attempt of this build has run is not run again.
Task<bool> Build::reuse(std::string key, bool forced) {
  if (workshop_.sandbox()) co_return false;
  std::string made_by = forced ? record_.id : "";
  std::optional<Layer> found =
      co_await site_.layers.find(record_.team, std::move(key), std::move(made_by));
  if (found) top_ = std::move(*found);
  co_return found.has_value();
}

Task<Result<>> Build::save(std::string key) {
  top_.context = workshop_.context();
  CO_TRY_ASSIGN(top_,
                co_await site_.layers.save(workshop_.sandbox(), std::move(key), record_.id, top_));
  co_return Result<>();
}

Task<Result<Publication>> Build::finalize() {
  log_.enter("finalize");
  Publication made{.team = record_.team,
                   .name = record_.name,
                   .tags = record_.tags,
                   .build_id = record_.id,
                   .spec = foundation_.blueprint_on(top_)};
  made.annotations.emplace(kSizeAnnotation, to_json(record_.size.fields()));
  Json start = foundation_.start;
  if (!recipe_.start_command.empty() || !recipe_.ready_command.empty()) {
    start = top_.context;
    place(start, {"command"}) = recipe_.start_command;
    place(start, {"ready"}) = portable_ready_command(recipe_.ready_command);
  }
  Json defaults = top_.context;
  if (!start.is_null()) {
    const std::string key = layer_key(JsonArray{Json(top_.id), made.spec, start});
    const ObjectPtr tried = recipe_.force ? nullptr : find_tried(key);
    log_.add("info", fmt::format("{}[finalize] START {}", tried ? "CACHED " : "",
                                 JsonView(start)["command"].text()));
    Origin origin = Origin::in(JsonView(made.spec)["template"]["metadata"]);
    if (tried) {
      origin = Origin::in(tried->spec()["template"]["metadata"]);
    } else {
      CO_TRY_ASSIGN(const std::string running, co_await try_start(start));
      if (!running.empty()) origin = Origin{running};
    }
    origin.write_to(place(made.spec, {"template", "metadata"}));
    made.annotations.emplace(kTriedAnnotation, key);
    place(defaults, {"start"}) = std::move(start);
  }
  if (!JsonView(defaults).fields().empty()) {
    place(made.spec, {"template", "metadata", "annotations", template_protocol::kAnnotation}) =
        to_json(defaults);
  }
  co_return made;
}

Task<Result<std::string>> Build::try_start(Json start) {
  // A fresh one, as each sandbox will be: what the steps left running must not help.
  CO_TRY(co_await workshop_.open(foundation_.blueprint_on(top_), top_.context));
  // With nothing to wait for, one that fails at once would pass.
  if (JsonView(start)["ready"].text().empty()) place(start, {"ready"}) = "sleep 1";
  CO_TRY(co_await workshop_.start(std::move(start)));

  kruise::CheckpointOrder order{
      .contents = {"memory"}, .keep_running = false, .patience = LayerCache::kSaveTime};
  order.labels.emplace(kCollectLabel, "true");
  order.labels.emplace(kruise::kNoTemplateLabel, "true");
  const Result<ObjectPtr> taken =
      co_await site_.layers.checkpoints().take(workshop_.sandbox(), std::move(order));
  if (taken) {
    log_.add("info", "Ready. Sandboxes begin with the start command running");
    co_return kruise::origin_in(**taken).checkpoint;
  }
  log_.add("info", fmt::format("Ready. Each sandbox runs the start command anew, since its memory "
                               "cannot be kept: {}",
                               taken.error().message));
  co_return std::string();
}

ObjectPtr Build::find_tried(std::string_view key) const {
  for (const ObjectPtr& one : site_.catalog.objects(record_.team, record_.name)) {
    if (is_build_object(*one) && one->annotation(kTriedAnnotation) == key) return one;
  }
  return nullptr;
}

}  // namespace sandbar::manager
