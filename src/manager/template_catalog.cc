#include "manager/template_catalog.h"

#include <algorithm>

#include "base/log.h"
#include "controllers/kruise/set_controller.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

constexpr int kMostTagConflicts = 8;

std::string stem_term(std::string_view team, std::string_view stem) {
  return stem.empty() ? "" : fmt::format("{}/{}", team, stem);
}

Error taken_by_manifest(const Object& holder) {
  return fail(Code::kInvalid, "the name is taken by the {} {}, which no build made",
              holder["kind"].text(), quote(holder.name()));
}

// All of `source` but what is its alone.
Object copy_as_tag(const Object& source, std::string_view tag, Time now) {
  Object copy = kinds::sandbox_template().make(
      {std::string(source.ns()), object_name_for(source.annotation(kNameAnnotation), tag)});
  for (const std::string_view field : {"labels", "annotations"}) {
    place(copy.json(), {"metadata", field}) = source.metadata()[field].fields();
  }
  place(copy.json(), {"spec"}) = source.spec().json();
  copy.set_annotation(kTagAnnotation, tag);
  copy.set_annotation(kPublishedAnnotation, format_time(now, 6));
  return copy;
}

}  // namespace

TemplateCatalog::TemplateCatalog(const Context& context)
    : context_(context),
      sets_(context.caches.of(kinds::sandbox_set())),
      templates_(context.caches.of(kinds::sandbox_template())),
      by_stem_(templates_,
               [](const Object& one) { return stem_term(one.ns(), one.label(kStemLabel)); }),
      by_team_(templates_,
               [](const Object& one) { return std::string(is_published(one) ? one.ns() : ""); }),
      sets_by_template_(sets_, kruise::referred_template) {}

std::vector<ObjectPtr> TemplateCatalog::objects(std::string_view team,
                                                std::string_view name) const {
  std::vector<ObjectPtr> found;
  for (const auto& [key, object] : by_stem_.find(stem_term(team, stem_of(name)))) {
    if (!object->deleting() && object->annotation(kNameAnnotation) == name) found.push_back(object);
  }
  std::ranges::sort(found, std::greater(), [](const ObjectPtr& one) { return published_at(*one); });
  return found;
}

std::vector<std::string> TemplateCatalog::tags(const Object& build) const {
  std::vector<std::string> found;
  for (const auto& [key, one] : by_stem_.find(stem_term(build.ns(), build.label(kStemLabel)))) {
    if (is_build_object(*one) || one->label(kBuildLabel) != build.label(kBuildLabel)) continue;
    found.emplace_back(one->annotation(kTagAnnotation));
  }
  std::ranges::sort(found);
  return found;
}

Result<> TemplateCatalog::check_room(std::string_view team, std::string_view name,
                                     const std::vector<std::string>& tags) const {
  const std::vector<ObjectPtr> present = objects(team, name);
  auto tag_count = static_cast<size_t>(
      std::ranges::count_if(present, [](const ObjectPtr& one) { return !is_build_object(*one); }));
  std::vector<std::string> wanted = tags;
  wanted.emplace_back(kDefaultTag);  // A manifest of the bare name owns all its tags.
  for (const std::string& tag : wanted) {
    const Key key{std::string(team), object_name_for(name, tag)};
    const ObjectPtr set = sets_.find(key);
    if (set && kruise::referred_template(*set) != key.to_string()) return taken_by_manifest(*set);
    const ObjectPtr holder = templates_.find(key);
    if (holder && holder->annotation(kNameAnnotation) != name) return taken_by_manifest(*holder);
    if (!holder && &tag != &wanted.back()) ++tag_count;
  }
  if (tag_count > kMostTags) {
    return fail(Code::kInvalid, "a template has at most {} tags: remove some", kMostTags);
  }
  if (by_team_.find(team).size() >= kMostObjectsOfATeam) {
    return fail(Code::kInvalid, "a team has at most {} builds, snapshots and tags: delete some",
                kMostObjectsOfATeam);
  }
  return {};
}

Task<Result<ObjectPtr>> TemplateCatalog::publish(Publication publication) {
  const std::string& team = publication.team;
  std::string& name = publication.name;
  if (name.empty()) name = random_name(context_.executor, 20);
  if (publication.tags.empty()) publication.tags.emplace_back(kDefaultTag);
  CO_TRY(check_room(team, name, publication.tags));

  const Key key{team, object_name_for(name, publication.build_id)};
  Object wanted = kinds::sandbox_template().make(key);
  place(wanted.json(), {"spec"}) = std::move(publication.spec);
  for (const auto& [field, value] : publication.labels) wanted.set_label(field, value);
  for (const auto& [field, value] : publication.annotations) wanted.set_annotation(field, value);
  wanted.set_label(kStemLabel, stem_of(name));
  wanted.set_label(kBuildLabel, publication.build_id);
  wanted.set_annotation(kNameAnnotation, name);
  wanted.set_annotation(kPublishedAnnotation, format_time(context_.executor.now(), 6));
  if (const auto earlier = objects(team, name); !earlier.empty() && is_public(*earlier.front())) {
    wanted.set_label(kPublicLabel, "true");
  }
  Result<ObjectPtr> build = co_await templates_.create(std::move(wanted));
  if (build.failed_with(Code::kAlreadyExists)) build = co_await templates_.refresh(key);
  CO_TRY(build);
  CO_TRY(co_await tag(*build, publication.tags));
  if (const Result<> pruned = co_await prune(team, name); !pruned) {
    log::warn("remove old builds of {}/{}: {}", team, name, pruned.error().message);
  }
  co_return build;
}

Task<Result<>> TemplateCatalog::tag(ObjectPtr source, std::vector<std::string> tags) {
  CO_TRY(check_room(source->ns(), source->annotation(kNameAnnotation), tags));
  for (const std::string& one : tags) {
    CO_TRY(co_await put_tag(copy_as_tag(*source, one, context_.executor.now())));
  }
  co_return Result<>();
}

Task<Result<>> TemplateCatalog::put_tag(Object wanted) {
  Result<ObjectPtr> written;
  ObjectPtr holder = templates_.find(wanted.key());
  for (int conflicts = 0; conflicts < kMostTagConflicts; ++conflicts) {
    if (!holder) {
      written = co_await templates_.create(wanted);
    } else if (holder->annotation(kNameAnnotation) != wanted.annotation(kNameAnnotation)) {
      co_return taken_by_manifest(*holder);
    } else {
      Object moved = *holder;
      place(moved.json(), {"spec"}) = wanted.spec().json();
      for (const std::string_view field : {"labels", "annotations"}) {
        place(moved.json(), {"metadata", field}) = wanted.metadata()[field].json();
      }
      written = co_await templates_.update(std::move(moved));
    }
    if (!written.failed_with(Code::kConflict) && !written.failed_with(Code::kAlreadyExists) &&
        !written.failed_with(Code::kNotFound)) {
      break;
    }
    const Result<ObjectPtr> stored = co_await templates_.refresh(wanted.key());
    if (!stored && !stored.failed_with(Code::kNotFound)) co_return stored.error();
    holder = stored ? *stored : nullptr;
  }
  CO_TRY(written);
  co_return Result<>();
}

Task<Result<>> TemplateCatalog::prune(std::string team, std::string name) {
  size_t untagged = 0;
  for (const ObjectPtr& one : objects(team, name)) {
    if (!is_build_object(*one) || !tags(*one).empty() || pool_of(*one) != nullptr) continue;
    if (++untagged > kKeptUntaggedBuilds) CO_TRY(co_await templates_.remove(one));
  }
  co_return Result<>();
}

Task<Result<>> TemplateCatalog::set_public(std::string team, std::string name, bool open) {
  Json change;
  Json& label = place(change, {"metadata", "labels", kPublicLabel});
  if (open) label = "true";
  for (const ObjectPtr& one : objects(team, name)) {
    const Result<ObjectPtr> written = co_await templates_.patch(one->key(), change);
    if (!written.failed_with(Code::kNotFound)) CO_TRY(written);
  }
  co_return Result<>();
}

Result<> TemplateCatalog::check_not_pooled(const std::vector<ObjectPtr>& objects) const {
  for (const ObjectPtr& one : objects) {
    if (const Object* pool = pool_of(*one)) {
      return fail(Code::kInvalid, "the SandboxSet {} keeps it warm: delete that first",
                  quote(pool->name()));
    }
  }
  return {};
}

Task<Result<>> TemplateCatalog::remove(std::vector<ObjectPtr> objects) {
  CO_TRY(check_not_pooled(objects));
  // Tags go first, so that none is left without its build.
  std::ranges::partition(objects, [](const ObjectPtr& one) { return !is_build_object(*one); });
  for (const ObjectPtr& one : objects) CO_TRY(co_await templates_.remove(one));
  co_return Result<>();
}

Task<Result<>> TemplateCatalog::refresh(std::string team, std::string name) {
  ListOptions selection{.ns = team};
  CO_TRY_ASSIGN(selection.labels, Selector::parse(fmt::format("{}={}", kStemLabel, stem_of(name))));
  CO_TRY_ASSIGN(const Listing stored, co_await context_.caches.store().list(
                                          kinds::sandbox_template(), std::move(selection)));
  for (const ObjectPtr& one : stored.items) {
    const ObjectPtr cached = templates_.find(one->key());
    if (cached && cached->version() >= one->version()) continue;
    const Result<ObjectPtr> read = co_await templates_.refresh(one->key());
    if (!read.failed_with(Code::kNotFound)) CO_TRY(read);
  }
  co_return Result<>();
}

const Object* TemplateCatalog::pool_of(const Object& source) const {
  for (const auto& [key, set] : sets_by_template_.find(source.key().to_string())) {
    if (!set->deleting() && !is_internal(*set)) return set.get();
  }
  return nullptr;
}

}  // namespace sandbar::manager
