#include "manager/templates.h"

#include "controllers/kruise/set_controller.h"

namespace sandbar::manager {
namespace {

std::string name_of(const Object& object) { return std::string(object.name()); }

}  // namespace

std::string plain_template_id(const Principal& principal, std::string_view id) {
  const std::string_view path = cut(id, ':').first;
  const auto [team, name] = cut(path, '/');
  return std::string(team == principal.team && !name.empty() ? name : path);
}

Templates::Templates(const Context& context)
    : sets_(context.caches.of(kinds::sandbox_set())),
      templates_(context.caches.of(kinds::sandbox_template())),
      sets_by_template_(sets_, kruise::referred_template),
      sets_by_name_(sets_, name_of),
      templates_by_name_(templates_, name_of) {}

Result<ObjectPtr> Templates::find(const Principal& principal, std::string_view id) const {
  const auto [path, tag] = cut(id, ':');
  const auto [first, second] = cut(path, '/');
  std::set<Key> candidates;
  if (!second.empty()) {
    candidates.insert({std::string(first), std::string(second)});
  } else if (const Key own{principal.team, std::string(first)}; find_at(own) || !principal.admin) {
    candidates.insert(own);
  } else {
    for (const Index* index : {&sets_by_name_, &templates_by_name_}) {
      for (const auto& [key, object] : index->find(first)) candidates.insert(key);
    }
  }
  if (candidates.size() > 1) {
    return fail(Code::kInvalid, "several namespaces have a template {}: ask for one, as in {}",
                quote(id), quote(candidates.begin()->to_string()));
  }
  ObjectPtr source = candidates.empty() ? nullptr : find_at(*candidates.begin());
  if (source && principal.may_use(*source) && (tag.empty() || tag == "default")) return source;
  return fail(Code::kNotFound,
              "template {} not found: no SandboxSet or SandboxTemplate has that name", quote(id));
}

std::vector<ObjectPtr> Templates::all(const Principal& principal) const {
  std::vector<ObjectPtr> usable;
  for (const Cache* cache : {&sets_, &templates_}) {
    for (const auto& [key, source] : cache->all()) {
      // Those that a set owns are its past revisions.
      const bool hidden =
          cache == &templates_ &&
          (sets_.find(key) || source->controller()["kind"].text() == kinds::sandbox_set().name);
      if (!hidden && !source->deleting() && principal.may_use(*source)) usable.push_back(source);
    }
  }
  return usable;
}

ObjectPtr Templates::find_at(const Key& key) const {
  if (ObjectPtr set = sets_.find(key); set && !set->deleting()) return set;
  ObjectPtr source = templates_.find(key);
  if (!source || source->deleting()) return nullptr;
  for (const auto& [set_key, set] : sets_by_template_.find(key.to_string())) {
    // A set with volumes of its own would give more than the template asks for.
    if (!set->deleting() && !set->spec()["volumeClaimTemplates"].present()) return set;
  }
  return source;
}

}  // namespace sandbar::manager
