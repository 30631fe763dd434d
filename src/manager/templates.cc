#include "manager/templates.h"

#include "controllers/kruise/set_controller.h"
#include "manager/template_names.h"
#include "objects/kruise_pause.h"
#include "objects/names.h"
#include "objects/quantity.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

std::string indexed_name(const Object& object) { return std::string(object.name()); }

}  // namespace

std::string plain_template_id(const Principal& principal, std::string_view id) {
  const std::string_view path = cut(id, ':').first;
  const auto [team, name] = cut(path, '/');
  return std::string(team == principal.team && !name.empty() ? name : path);
}

Error no_such_template(std::string_view id) {
  return fail(Code::kNotFound, "template {} not found", quote(id));
}

Templates::Templates(const Context& context)
    : executor_(context.executor),
      sets_(context.caches.of(kinds::sandbox_set())),
      templates_(context.caches.of(kinds::sandbox_template())),
      sets_by_template_(sets_, kruise::referred_template),
      sets_by_name_(sets_, indexed_name),
      templates_by_name_(templates_, indexed_name),
      templates_by_checkpoint_(templates_, [](const Object& one) {
        return std::string(one.label(kruise::kCheckpointIdLabel));
      }) {}

Result<Key> Templates::locate(const Principal& principal, std::string_view id) const {
  // OpenKruise's snapshots go by their checkpoints' ids.
  for (const auto& [key, source] : templates_by_checkpoint_.find(id)) {
    if (principal.may_use(*source) && find_at(key)) return key;
  }
  const TemplateName wanted = TemplateName::of(id);
  // A manifest's name may have dots, which a built template's has not.
  const bool as_written =
      is_dns_subdomain(wanted.name) && (wanted.tag.empty() || wanted.tag == kDefaultTag);
  const std::string name = as_written ? wanted.name : object_name_for(wanted.name, wanted.tag);
  std::set<Key> candidates;
  if (!wanted.team.empty()) {
    candidates.insert({wanted.team, name});
  } else if (const Key own{principal.team, name}; find_at(own)) {
    candidates.insert(own);
  } else if (!principal.admin) {
    candidates.insert({std::string(kBuiltInTeam), name});
  } else {
    for (const Index* index : {&sets_by_name_, &templates_by_name_}) {
      for (const auto& [key, object] : index->find(name)) candidates.insert(key);
    }
  }
  if (candidates.size() > 1) {
    return fail(Code::kInvalid, "several namespaces have a template {}: ask for one, as in {}",
                quote(id), quote(candidates.begin()->to_string()));
  }
  for (const Key& key : candidates) {
    const ObjectPtr source = find_at(key);
    if (source && (principal.may_use(*source) || is_public_at(key))) return key;
  }
  return no_such_template(id);
}

Result<ObjectPtr> Templates::find(const Principal& principal, std::string_view id) const {
  TRY_ASSIGN(const Key key, locate(principal, id));
  return find_at(key);
}

Task<Result<ObjectPtr>> Templates::seek(const Principal& principal, std::string_view id) const {
  Result<ObjectPtr> cached = find(principal, id);
  const TemplateName wanted = TemplateName::of(id);
  const Key key{wanted.team.empty() ? principal.team : wanted.team,
                object_name_for(wanted.name, wanted.tag)};
  if (!cached.failed_with(Code::kNotFound) || !is_dns_label(key.ns) ||
      !reads_.book(executor_.now())) {
    co_return cached;
  }
  std::ignore = co_await templates_.refresh(key);
  co_return find(principal, id);
}

Result<> Templates::check_size(const Object& source, const StringMap& limits) const {
  if (limits.empty()) return {};
  const ObjectPtr built =
      templates_.find({std::string(source.ns()),
                       std::string(source.spec()["templateRef"]["name"].text(source.name()))});
  const Result<Json> size = parse_json(built ? built->annotation(kSizeAnnotation) : "");
  for (const auto& [resource, amount] : limits) {
    if (!size || (resource != "cpu" && resource != "memory")) continue;
    const std::string_view field = resource == "cpu" ? "maxCpuCount" : "maxMemoryMB";
    const int64_t most = JsonView(*size)[field].integer();
    TRY_ASSIGN(const int64_t wanted, quantity_units(Json(amount)));
    if (most > 0 && wanted > most * (resource == "cpu" ? 1 : 1 << 20)) {
      return fail(Code::kInvalid, "the template was built with a {} of {}", field, most);
    }
  }
  return {};
}

ObjectPtr Templates::named(const Key& key) const {
  const ObjectPtr set = sets_.find(key);
  const ObjectPtr source = templates_.find(key);
  const bool own_pool = set && source && is_published(*source);
  return set && !set->deleting() && !own_pool ? set : source;
}

bool Templates::is_public_at(const Key& key) const {
  const ObjectPtr set = sets_.find(key);
  const ObjectPtr source = templates_.find(key);
  if (set && is_public(*set)) return true;
  const bool hidden = set && kruise::referred_template(*set) != key.to_string();
  return source && !hidden && is_public(*source);
}

std::vector<ObjectPtr> Templates::all(const Principal& principal) const {
  std::vector<ObjectPtr> usable;
  for (const Cache* cache : {&sets_, &templates_}) {
    for (const auto& [key, source] : cache->all()) {
      // A set's past revisions and a Checkpoint's own template have a controller.
      const std::string_view owner = source->controller()["kind"].text();
      if (cache == &templates_ && (owner == "SandboxSet" || owner == "Checkpoint")) continue;
      if (is_internal(*source)) continue;
      const bool built_in = key.ns == kBuiltInTeam && is_public_at(key);
      if (!source->deleting() && named(key) == source && (built_in || principal.may_use(*source))) {
        usable.push_back(source);
      }
    }
  }
  return usable;
}

ObjectPtr Templates::find_at(const Key& key) const {
  if (ObjectPtr set = sets_.find(key); set && !set->deleting() && !is_internal(*set)) return set;
  ObjectPtr source = templates_.find(key);
  if (!source || source->deleting()) return nullptr;
  for (const auto& [set_key, set] : sets_by_template_.find(key.to_string())) {
    // A set with volumes of its own would give more than the template asks for.
    if (!set->deleting() && !set->spec()["volumeClaimTemplates"].present()) return set;
  }
  return source;
}

}  // namespace sandbar::manager
