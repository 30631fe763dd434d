#include "manager/template_view.h"

#include <algorithm>
#include <set>

#include "base/envd.h"
#include "controllers/kruise/blueprint.h"
#include "manager/sandbox_view.h"
#include "objects/kruise.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

bool is_known(const TemplateFacts& facts) {
  return facts.manifest || !facts.objects.empty() || !facts.records.empty();
}

std::string_view api_name_of(const Object& source) {
  return is_published(source) ? source.annotation(kNameAnnotation) : source.name();
}

JsonObject unpublished_build(const BuildRecord& record) {
  JsonObject build{{"buildID", record.id},
                   {"status", name_of(record.status)},
                   {"cpuCount", record.size.cpus},
                   {"memoryMB", record.size.memory_mib},
                   {"diskSizeMB", 0},
                   {"envdVersion", envd::kVersion},
                   {"createdAt", format_time(record.created, 6)},
                   {"updatedAt", format_time(record.updated, 6)},
                   {"tags", JsonArray()}};
  if (record.finished()) build["finishedAt"] = format_time(record.updated, 6);
  return build;
}

bool has_default_tag(JsonView build) {
  return std::ranges::count(build["tags"].strings(), kDefaultTag) > 0;
}

}  // namespace

TemplateViews::TemplateViews(const Context& context, const Templates& templates,
                             const TemplateCatalog& catalog, const BuildRecords& records)
    : templates_(templates),
      catalog_(catalog),
      records_(records),
      referred_(context.caches.of(kinds::sandbox_template())),
      sandboxes_(context.caches.of(kinds::sandbox())) {}

TemplateFacts TemplateViews::gather(const Principal& asker, std::string team,
                                    std::string name) const {
  TemplateFacts facts{.own = asker.admin || team == asker.team};
  const Key key{team, name};
  const ObjectPtr named = templates_.named(key);
  if (named && !is_published(*named) && !named->deleting() && !is_internal(*named)) {
    facts.open = templates_.is_public_at(key);
    if (facts.own || facts.open) facts.manifest = named;
  } else {
    facts.objects = catalog_.objects(team, name);
    facts.open = !facts.objects.empty() && is_public(*facts.objects.front());
    if (facts.own) facts.records = records_.of_template(team, name);
    std::erase_if(facts.objects, [&](const ObjectPtr& one) {
      return !facts.own && (!is_public(*one) || is_build_object(*one));
    });
  }
  facts.team = std::move(team);
  facts.name = std::move(name);
  return facts;
}

Result<TemplateFacts> TemplateViews::find(const Principal& asker, std::string_view id) const {
  const TemplateName wanted = TemplateName::of(id);
  TemplateFacts facts = gather(asker, wanted.team.empty() ? asker.team : wanted.team, wanted.name);
  if (!is_known(facts) && wanted.team.empty()) {
    const Result<Key> elsewhere = templates_.locate(asker, id);
    if (elsewhere.failed_with(Code::kInvalid)) return elsewhere.error();
    if (elsewhere) facts = gather(asker, elsewhere->ns, wanted.name);
  }
  if (!is_known(facts)) return no_such_template(id);
  return facts;
}

std::vector<TemplateFacts> TemplateViews::all(const Principal& asker) const {
  std::set<Key> names;
  for (const ObjectPtr& source : templates_.all(asker)) {
    names.insert({std::string(source->ns()), std::string(api_name_of(*source))});
  }
  for (const BuildRecord& record : asker.admin ? records_.all() : records_.of_team(asker.team)) {
    names.insert({record.team, record.name});
  }
  std::vector<TemplateFacts> all;
  for (const Key& name : names) {
    if (TemplateFacts facts = gather(asker, name.ns, name.name); is_known(facts)) {
      all.push_back(std::move(facts));
    }
  }
  return all;
}

TemplateViews::Uses TemplateViews::uses(const Principal& asker) const {
  Uses uses;
  for (const auto& [key, sandbox] : sandboxes_.all()) {
    if (kruise::is_pooled(*sandbox) || !asker.may_use(*sandbox) || is_internal(*sandbox)) continue;
    Use& use = uses[{key.ns, std::string(kruise::template_id_of(*sandbox))}];
    ++use.count;
    use.last = std::max(use.last, position_of(*sandbox).started);
  }
  return uses;
}

// A manifest stands in for the one build that its template has.
JsonObject TemplateViews::build_of(const Object& source) const {
  const Result<Json> blueprint = kruise::blueprint_of(source, referred_);
  JsonObject build = size_of(blueprint ? JsonView(*blueprint) : JsonView());
  const bool published = is_published(source);
  build["buildID"] = published ? source.label(kBuildLabel) : source.uid();
  build["status"] = blueprint ? "ready" : "error";
  build["envdVersion"] = envd::kVersion;
  build["tags"] = published ? json_of(catalog_.tags(source)) : JsonArray(1, Json(kDefaultTag));
  for (const std::string_view field : {"createdAt", "updatedAt", "finishedAt"}) {
    build[field] = format_time(published_at(source), 6);
  }
  if (const Result<Json> size = parse_json(source.annotation(kSizeAnnotation))) {
    for (const std::string_view field : {"maxCpuCount", "maxMemoryMB"}) {
      if (JsonView(*size)[field].integer() > 0) build[field] = JsonView(*size)[field].json();
    }
  }
  return build;
}

JsonArray TemplateViews::builds(const TemplateFacts& facts) const {
  std::map<std::string, JsonObject, std::less<>> by_id;
  if (facts.manifest) by_id[""] = build_of(*facts.manifest);
  for (const ObjectPtr& one : facts.objects) {
    const std::string id(one->label(kBuildLabel));
    if (is_build_object(*one) || !by_id.contains(id)) by_id[id] = build_of(*one);
  }
  for (const BuildRecord& record : facts.records) {
    if (const auto published = by_id.find(record.id); published != by_id.end()) {
      published->second["createdAt"] = format_time(record.created, 6);
    } else if (record.status != BuildStatus::kReady) {
      by_id[record.id] = unpublished_build(record);
    }
  }
  JsonArray builds;
  for (auto& [id, build] : by_id) builds.emplace_back(std::move(build));
  std::ranges::sort(builds, std::greater(), [](JsonView build) {
    return std::pair(build["createdAt"].text(), build["buildID"].text());
  });
  return builds;
}

JsonObject TemplateViews::summary(const TemplateFacts& facts, const Principal& asker,
                                  const Uses& uses) const {
  const JsonArray all = builds(facts);
  const auto* usual = std::ranges::find_if(all, has_default_tag);
  const auto* ready =
      std::ranges::find(all, "ready", [](JsonView build) { return build["status"].text(); });
  const auto* shown = usual != all.end() ? usual : (ready != all.end() ? ready : all.begin());
  const JsonView build = all.empty() ? JsonView() : JsonView(*shown);
  const std::string id = plain_template_id(asker, facts.team + "/" + facts.name);
  const bool built_in = facts.open && facts.team == kBuiltInTeam;
  const std::string now = format_time(facts.records.empty() ? Time() : facts.records[0].updated);

  JsonObject view{{"templateID", facts.manifest || built_in ? facts.name : id},
                  {"aliases", JsonArray(1, Json(facts.name))},
                  {"names", JsonArray(1, Json(id))},
                  {"public", facts.open},
                  {"isDefault", built_in},
                  {"createdAt", all.empty() ? now : JsonView(all.back())["createdAt"].text()},
                  {"updatedAt", all.empty() ? now : JsonView(all.front())["updatedAt"].text()},
                  {"createdBy", nullptr},
                  {"lastSpawnedAt", nullptr},
                  {"spawnCount", 0},
                  {"buildCount", all.size()},
                  {"buildID", build["buildID"].text()},
                  {"buildStatus", build["status"].text("error")},
                  {"envdVersion", envd::kVersion}};
  for (const std::string_view field : {"cpuCount", "memoryMB", "diskSizeMB"}) {
    view[field] = build[field].integer();
  }
  if (usual != all.end()) view["defaultBuild"] = *usual;
  // A later build of the default tag, running or failed, decides the status.
  for (const BuildRecord& record : facts.records) {
    if (std::ranges::count(record.tags, kDefaultTag) == 0) continue;
    if (record.created > time_of(build["createdAt"])) view["buildStatus"] = name_of(record.status);
    break;
  }
  const auto use = uses.find({facts.own ? facts.team : asker.team, built_in ? facts.name : id});
  if (use != uses.end()) {
    view["spawnCount"] = use->second.count;
    view["lastSpawnedAt"] = format_time(use->second.last, 6);
  }
  return view;
}

}  // namespace sandbar::manager
