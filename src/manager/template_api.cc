#include "manager/template_api.h"

#include "base/envd.h"
#include "controllers/kruise/blueprint.h"
#include "manager/sandbox_view.h"

namespace sandbar::manager {
namespace {

JsonObject template_view(const Object& source, const Principal& principal) {
  const std::string path = source.key().to_string();
  const std::string created = format_time(source.created());
  return {{"templateID", source.name()},
          {"aliases", JsonArray{Json(source.name())}},
          {"names", JsonArray{Json(plain_template_id(principal, path))}},
          {"public", false},
          {"createdAt", created},
          {"updatedAt", created},
          {"lastSpawnedAt", nullptr},
          {"spawnCount", 0}};
}

}  // namespace

TemplateApi::TemplateApi(const Context& context, const Templates& templates, Router& router)
    : templates_(templates), referred_(context.caches.of(kinds::sandbox_template())) {
  using std::bind_front;
  router.add({"GET", "/templates", Access::kKey, bind_front(&TemplateApi::list, this)});
  router.add({"GET", "/templates/*", Access::kKey, bind_front(&TemplateApi::get, this)});
  router.add({"DELETE", "/templates/*", Access::kKey, bind_front(&TemplateApi::remove, this), false,
              [](const Request& request) { return request.manner == Manner::kKruise; }});
}

// The object stands in for the one build that a template has.
JsonObject TemplateApi::build_of(const Object& source) const {
  const Result<Json> blueprint = kruise::blueprint_of(source, referred_);
  JsonObject build = size_of(blueprint ? JsonView(*blueprint) : JsonView());
  build["buildID"] = source.uid();
  build["status"] = blueprint ? "ready" : "error";
  build["envdVersion"] = envd::kVersion;
  for (const std::string_view field : {"createdAt", "updatedAt", "finishedAt"}) {
    build[field] = format_time(source.created());
  }
  return build;
}

Task<Reply> TemplateApi::list(Request& request) {
  JsonArray all;
  for (const ObjectPtr& source : templates_.all(request.principal)) {
    JsonObject view = template_view(*source, request.principal);
    JsonObject build = build_of(*source);
    for (const std::string_view field :
         {"buildID", "cpuCount", "memoryMB", "diskSizeMB", "envdVersion"}) {
      view[field] = build[field];
    }
    view["buildStatus"] = build["status"];
    view["buildCount"] = 1;
    view["createdBy"] = nullptr;
    all.emplace_back(std::move(view));
  }
  co_return net::json_response(200, Json(std::move(all)));
}

Task<Reply> TemplateApi::get(Request& request) {
  CO_TRY_ASSIGN(const ObjectPtr source,
                templates_.find(request.principal, request.arguments.at(0)));
  Json view = template_view(*source, request.principal);
  place_array(view, {"builds"}).emplace_back(build_of(*source));
  co_return net::json_response(200, view);
}

// OpenKruise deletes only snapshots here, and takes one that is absent for deleted.
Task<Reply> TemplateApi::remove(Request& request) {
  if (templates_.find(request.principal, request.arguments.at(0)).failed_with(Code::kNotFound)) {
    co_return net::Response{.status = 204};
  }
  co_return refusal(request, 401,
                    "a SandboxSet or SandboxTemplate is not deleted through this API");
}

}  // namespace sandbar::manager
