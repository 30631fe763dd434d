#include "controllers/kruise/checkpoints.h"

#include <algorithm>
#include <array>

#include "controllers/kruise/blueprint.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/names.h"
#include "store/pod_states.h"

namespace sandbar::kruise {
namespace {

Result<> add_sealed_variables(StringMap& variables, const Vault& vault, std::string_view sealed,
                              std::string_view context) {
  if (sealed.empty()) return {};
  const auto text = vault.unseal(sealed, context);
  if (!text) return text.error().within(kEnvAnnotation);
  TRY_ASSIGN(const Json parsed, parse_json(*text));
  for (auto& [name, value] : JsonView(parsed).string_map()) variables[name] = std::move(value);
  return {};
}

Result<> save_variables(const Context& context, Json& metadata, const StringMap& variables) {
  erase(metadata, {"annotations", kSavedEnvAnnotation});
  if (variables.empty()) return {};
  TRY_ASSIGN(
      const std::string sealed,
      context.vault.seal(context.executor, to_json(json_of(variables)), kSavedEnvAnnotation));
  place(metadata, {"annotations", kSavedEnvAnnotation}) = sealed;
  return {};
}

}  // namespace

CheckpointClient::CheckpointClient(const Context& context)
    : checkpoints_(context.caches.of(checkpoint_kind())), waits_(context.executor, checkpoints_) {}

Task<Result<ObjectPtr>> CheckpointClient::take(ObjectPtr sandbox, CheckpointOrder order) {
  Object wanted = checkpoint_kind().make({std::string(sandbox->ns()), order.name});
  Json& json = wanted.json();
  if (order.name.empty()) {
    place(json, {"metadata", "generateName"}) = fmt::format("{}-", sandbox->name().substr(0, 50));
  }
  for (const auto& [name, value] : order.labels) wanted.set_label(name, value);
  for (const auto& [name, value] : order.annotations) wanted.set_annotation(name, value);
  if (is_label_value(sandbox->name())) wanted.set_label(kSandboxNameLabel, sandbox->name());
  place_array(json, {"metadata", "finalizers"}).emplace_back(kCheckpointFinalizer);
  Json& spec = place(json, {"spec"});
  spec = JsonObject{{"sandboxName", sandbox->name()}, {"keepRunning", order.keep_running}};
  if (!order.contents.empty()) place(spec, {"persistentContents"}) = json_of(order.contents);
  if (!order.ttl.empty()) place(spec, {"ttlAfterFinished"}) = order.ttl;
  CO_TRY(check_checkpoint(spec, nullptr));

  CO_TRY_ASSIGN(const ObjectPtr created, co_await checkpoints_.create(std::move(wanted)));
  Result<ObjectPtr> ended =
      co_await waits_.until(created, is_finished, order.patience, "take a checkpoint");
  if (ended && (*ended)->status()["phase"].text() == "Failed") {
    const JsonView status = (*ended)->status();
    ended = Error{code_of_http_status(static_cast<int>(status["code"].integer())),
                  status["message"].string()};
  }
  if (!ended) std::ignore = co_await checkpoints_.remove(created);
  co_return ended;
}

Result<StringMap> variables_of(const Object& sandbox, const Vault& vault) {
  StringMap variables;
  const JsonView inherited =
      sandbox.spec()["template"]["metadata"]["annotations"][kSavedEnvAnnotation];
  TRY(add_sealed_variables(variables, vault, inherited.text(), kSavedEnvAnnotation));
  // OpenKruise's own manager leaves them in the clear.
  if (const auto request =
          parse_json(sandbox.annotation("agents.kruise.io/init-runtime-request"))) {
    for (auto& [name, value] : JsonView(*request)["envVars"].string_map())
      variables[name] = std::move(value);
  }
  TRY(add_sealed_variables(variables, vault, sandbox.annotation(kEnvAnnotation),
                           sandbox.annotation(kLockAnnotation)));
  return variables;
}

Result<StringMap> take_saved_variables(const Context& context, Json& metadata,
                                       const std::vector<std::string>& names) {
  StringMap saved;
  TRY(add_sealed_variables(saved, context.vault,
                           JsonView(metadata)["annotations"][kSavedEnvAnnotation].text(),
                           kSavedEnvAnnotation));
  StringMap taken;
  for (const std::string& name : names) taken.insert(saved.extract(name));
  if (!taken.empty()) TRY(save_variables(context, metadata, saved));
  return taken;
}

Result<Json> clone_spec(const Context& context, const Object& sandbox, const Origin& origin) {
  Object source = sandbox;
  // An edit made during a pause is not in the checkpoint.
  if (const PauseRecord record = PauseRecord::of(sandbox); !record.spec.is_null()) {
    for (const std::string_view field : {"template", "templateRef"})
      erase(source.json(), {"spec", field});
    for (const auto& [field, value] : JsonView(record.spec).fields())
      place(source.json(), {"spec", field}) = value;
  }
  TRY_ASSIGN(Json spec, blueprint_of(source, context.caches.of(kinds::sandbox_template())));
  Json& metadata = place(spec, {"template", "metadata"});
  origin.write_to(metadata);
  TRY_ASSIGN(const StringMap variables, variables_of(sandbox, context.vault));
  TRY(save_variables(context, metadata, variables));
  return spec;
}

ObjectPtr lender_for(const Context& context, std::string_view ns, const Json& blueprint) {
  const PodStates* states = context.pods.states();
  if (states == nullptr || !states->restores_into_running_pods()) return nullptr;
  const JsonView wanted(blueprint);
  const std::string revision = pod_revision_of(wanted);
  const Cache& templates = context.caches.of(kinds::sandbox_template());
  const auto& sets = context.caches.of(kinds::sandbox_set()).all();
  for (auto entry = sets.lower_bound({std::string(ns), ""});
       entry != sets.end() && entry->first.ns == ns; ++entry) {
    const Result<Json> offered = blueprint_of(*entry->second, templates);
    if (!offered || entry->second->deleting()) continue;
    const JsonView own(*offered);
    // A member keeps its labels, by which a NetworkPolicy may let it reach more.
    const bool fits =
        pod_revision_of(own) == revision &&
        own["pauseStrategy"].json() == wanted["pauseStrategy"].json() &&
        own["persistentContents"].json() == wanted["persistentContents"].json() &&
        std::ranges::all_of(std::array{"labels", "annotations"}, [&](const char* field) {
          return std::ranges::includes(wanted["template"]["metadata"][field].string_map(),
                                       own["template"]["metadata"][field].string_map());
        });
    if (fits && Origin::in(own["template"]["metadata"]).checkpoint.empty()) return entry->second;
  }
  return nullptr;
}

std::optional<Order> borrowing_order(const Context& context, const Order& order,
                                     const Json& blueprint) {
  const JsonView metadata = JsonView(blueprint)["template"]["metadata"];
  const Origin origin = Origin::in(metadata);
  if (origin.checkpoint.empty() || order.anew || order.is_bespoke() ||
      (*order.source)["kind"].text() == kinds::sandbox_set().name) {
    return std::nullopt;
  }
  ObjectPtr lender = lender_for(context, order.ns, blueprint);
  if (!lender) return std::nullopt;
  Order loan = order;
  loan.source = std::move(lender);
  loan.restores = true;
  loan.wait_for_stock = false;
  loan.labels.emplace(kTemplateLabel, order.source->name());
  loan.annotations.emplace(kRestoreFromAnnotation, origin.checkpoint);
  loan.pod_labels.merge(metadata["labels"].string_map());
  loan.pod_annotations.merge(metadata["annotations"].string_map());
  return loan;
}

}  // namespace sandbar::kruise
