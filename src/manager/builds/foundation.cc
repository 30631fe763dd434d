#include "manager/builds/foundation.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/log.h"
#include "base/template_protocol.h"
#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/checkpoints.h"
#include "manager/image_choice.h"
#include "objects/image_pulls.h"
#include "objects/quantity.h"

namespace sandbar::manager {
namespace {

constexpr std::string_view kLoginPrefix = "sandbar-build-login-";

Result<> give_size(Json& blueprint, const BuildSize& size) {
  kruise::Order sized;
  if (size.cpus > 0) sized.limits["cpu"] = std::to_string(size.cpus);
  if (size.memory_mib > 0) sized.limits["memory"] = fmt::format("{}Mi", size.memory_mib);
  const JsonView container = JsonView(blueprint)["template"]["spec"]["containers"].at(0);
  if (const JsonView disk = container["resources"]["limits"]["ephemeral-storage"];
      disk.present() && size.more_disk_mib > 0) {
    TRY_ASSIGN(const int64_t bytes, quantity_units(disk));
    sized.limits["ephemeral-storage"] = fmt::format("{}Mi", bytes / (1 << 20) + size.more_disk_mib);
  }
  kruise::tailor(blueprint, sized);
  return {};
}

Task<Result<std::string>> store_login(BuildSite& site, const BuildRecord& record,
                                      const Recipe& recipe) {
  const std::string config =
      pod::docker_config_for(recipe.from_image, recipe.registry_user, recipe.registry_password);
  const std::string digest = site.context.vault.derive("build login " + record.team, config);
  const Key key{record.team, fmt::format("{}{}", kLoginPrefix, digest.substr(0, 24))};
  Object secret = kinds::secret().make(key);
  place(secret.json(), {"type"}) = pod::kPullSecretType;
  place(secret.json(), {"data", pod::kPullSecretKey}) = to_base64(config);
  const auto made = co_await site.context.caches.store().create(kinds::secret(), std::move(secret));
  if (!made && !made.failed_with(Code::kAlreadyExists)) {
    co_return made.error().within("store the registry's login");
  }
  co_return key.name;
}

// Moves what the template gives its sandboxes out of the blueprint.
Result<Foundation> foundation_of(Json blueprint) {
  Foundation foundation;
  Json& metadata = place(blueprint, {"template", "metadata"});
  foundation.layer.checkpoint = Origin::in(metadata).checkpoint;
  TRY_ASSIGN(
      foundation.layer.context,
      parse_json(JsonView(metadata)["annotations"][template_protocol::kAnnotation].text("{}")));
  foundation.start = JsonView(foundation.layer.context)["start"].json();
  erase(foundation.layer.context, {"start"});
  erase(metadata, {"annotations", template_protocol::kAnnotation});
  Origin().write_to(metadata);
  foundation.blueprint = std::move(blueprint);
  return foundation;
}

// A snapshot's variables outrank a template's, so those that ENV will set become the template's.
Result<> yield_saved_variables(const Context& context, Foundation& foundation,
                               const Recipe& recipe) {
  std::vector<std::string> names;
  for (const BuildStep& step : recipe.steps) {
    if (step.type != BuildStep::Type::kEnv) continue;
    for (size_t at = 0; at < step.args.size(); at += 2) names.push_back(step.args[at]);
  }
  Json& metadata = place(foundation.blueprint, {"template", "metadata"});
  TRY_ASSIGN(const StringMap taken, kruise::take_saved_variables(context, metadata, names));
  for (const auto& [name, value] : taken)
    place(foundation.layer.context, {"envVars", name}) = value;
  return {};
}

}  // namespace

Json Foundation::blueprint_on(const Layer& top) const {
  Json made = blueprint;
  Origin{top.checkpoint, /*files_only=*/true}.write_to(place(made, {"template", "metadata"}));
  if (!top.image.empty()) {
    place(place_array(made, {"template", "spec", "containers"}).at(0), {"image"}) = top.image;
  }
  return made;
}

Task<Result<Foundation>> lay_foundation(BuildSite& site, const BuildRecord& record,
                                        const Recipe& recipe) {
  const bool from_image = !recipe.from_image.empty();
  const std::string wanted = from_image ? std::string(kBuiltInBase) : recipe.from_template;
  Result<ObjectPtr> source = co_await site.templates.seek(record.asker, wanted);
  // The operator may keep it in another namespace, or not share it.
  if (!source && wanted == kBuiltInBase) source = site.templates.find(record.asker, "base");
  if (!source) {
    co_return from_image ? source.error().within("a build takes its settings from base")
                         : source.error();
  }
  CO_TRY_ASSIGN(Json blueprint,
                kruise::blueprint_of(**source, site.context.caches.of(kinds::sandbox_template())));
  if (!kruise::has_agent(blueprint, site.context.pods)) {
    co_return fail(Code::kInvalid, "the template {} runs no agent, which a build needs",
                   quote(wanted));
  }
  CO_TRY_ASSIGN(Foundation foundation, foundation_of(std::move(blueprint)));
  if (from_image) {
    foundation = {.blueprint = std::move(foundation.blueprint), .is_new_image = true};
    foundation.layer.context = JsonObject{{"user", "user"}, {"workdir", template_protocol::kHome}};
    CO_TRY(use_image(foundation.blueprint, recipe.from_image, record.asker, !site.replicated));
    Json& spec = place(foundation.blueprint, {"template", "spec"});
    // Whatever the image's user, the agent must be able to act as any.
    place(place_array(spec, {"containers"}).at(0), {"securityContext", "runAsUser"}) = 0;
    if (!recipe.registry_user.empty()) {
      CO_TRY_ASSIGN(const std::string secret, co_await store_login(site, record, recipe));
      JsonArray& logins = place_array(spec, {"imagePullSecrets"});
      logins.insert(logins.begin(), JsonObject{{"name", secret}});
    }
  }
  Json files = foundation.blueprint_on(foundation.layer);
  erase(place_array(files, {"template", "spec", "containers"}).at(0), {"resources"});
  // After `files`, since a fresh seal would never match the cache.
  CO_TRY(yield_saved_variables(site.context, foundation, recipe));
  foundation.layer.id = layer_key(JsonArray{files, foundation.layer.context});
  CO_TRY(give_size(foundation.blueprint, record.size));
  co_return foundation;
}

std::vector<std::string> build_logins_in(JsonView blueprint) {
  std::vector<std::string> names;
  for (const JsonView secret : blueprint["template"]["spec"]["imagePullSecrets"].items()) {
    if (secret["name"].text().starts_with(kLoginPrefix)) names.push_back(secret["name"].string());
  }
  return names;
}

Task<> release_logins(BuildSite& site, std::string team, std::vector<std::string> names,
                      std::string ended) {
  if (names.empty()) co_return;
  for (const BuildRecord& record : site.records.of_team(team)) {
    if (record.status != BuildStatus::kBuilding || record.id == ended) continue;
    const auto text = site.context.vault.unseal(record.recipe, record.id);
    if (!text || text->find("fromImageRegistry") != std::string::npos) co_return;
  }
  for (const auto& [key, source] : site.context.caches.of(kinds::sandbox_template()).all()) {
    if (key.ns != team) continue;
    for (const std::string& used : build_logins_in(source->spec())) std::erase(names, used);
  }
  for (const std::string& name : names) {
    const Key key{team, name};
    const DeleteOptions any;
    const Result<> removed = co_await site.context.caches.store().remove(kinds::secret(), key, any);
    if (!removed && !removed.failed_with(Code::kNotFound)) {
      log::warn("remove the Secret {}: {}", key.to_string(), removed.error().message);
    }
  }
}

}  // namespace sandbar::manager
