#include "manager/template_api.h"

#include <algorithm>
#include <set>

#include "objects/kruise.h"
#include "objects/names.h"
#include "objects/schema.h"

namespace sandbar::manager {
namespace {

constexpr size_t kLargestTemplatePage = 100;

// Cuts `all` down to the page that is asked for, the newest first. Gives a response without a body.
Result<net::Response> page_of(JsonArray& all, const Request& request,
                              std::string (*token_of)(JsonView)) {
  const std::optional<std::string> asked = request.head().parameter("limit");
  const size_t limit = asked ? parse_number<size_t>(*asked).value_or(0) : kLargestTemplatePage;
  if (limit < 1 || limit > kLargestTemplatePage) {
    return fail(Code::kInvalid, "limit: must be from 1 to {}", kLargestTemplatePage);
  }
  std::ranges::sort(all, std::greater(), token_of);
  if (const std::string after = request.head().parameter("nextToken").value_or("");
      !after.empty()) {
    all.erase(all.begin(),
              std::ranges::find_if(all, [&](JsonView item) { return token_of(item) < after; }));
  }
  net::Response response = net::json_response(200, nullptr);
  if (all.size() > limit) {
    all.resize(limit);
    response.headers.set("X-Next-Token", token_of(all.back()));
  }
  return response;
}

std::string build_token(JsonView build) {
  return fmt::format("{}_{}", build["createdAt"].text(), build["buildID"].text());
}

std::string template_token(JsonView view) {
  return fmt::format("{}_{}", view["createdAt"].text(), view["names"].at(0).text());
}

// Whether a parameter with a list is absent, or names one of `values`.
bool passes(const Request& request, std::string_view name, const std::vector<std::string>& values) {
  const std::string listed = to_lower(request.head().parameter(name).value_or(""));
  return listed.empty() || std::ranges::any_of(split(listed, ','), [&](std::string_view one) {
           return std::ranges::count(values, trim(one)) > 0;
         });
}

Result<> conform_to(Json& body, const JsonObject& notation) {
  return conform(body, expand_schema(Json(notation)));
}

Result<std::vector<std::string>> read_tag_request(Json& body, std::string_view subject) {
  TRY(conform_to(
      body, {{fmt::format("{}!", subject), "string"}, {"tags!", JsonArray(1, Json("string"))}}));
  if (JsonView(body)["tags"].items().empty())
    return fail(Code::kInvalid, "tags: give at least one");
  return parse_tags(JsonView(body)["tags"].strings());
}

void note_tags(Request& request, const TemplateFacts& facts, const std::vector<std::string>& tags) {
  for (const std::string& tag : tags) {
    request.subjects.push_back(fmt::format("{}/{}:{}", facts.team, facts.name, tag));
  }
}

// The object of that tag, or of that build's id.
ObjectPtr tagged(const TemplateFacts& facts, std::string_view tag) {
  const std::string name = object_name_for(facts.name, tag);
  const auto found =
      std::ranges::find(facts.objects, name, [](const ObjectPtr& one) { return one->name(); });
  return found == facts.objects.end() ? nullptr : *found;
}

}  // namespace

TemplateApi::TemplateApi(const Context& context, const Templates& templates, Router& router)
    : context_(context),
      catalog_(context),
      records_(context),
      views_(context, templates, catalog_, records_) {
  const auto add = [&](std::string method, std::string pattern, auto handler, auto... first) {
    router.add({std::move(method), std::move(pattern), Access::kKey,
                std::bind_front(handler, this, first...)});
  };
  add("GET", "/templates/aliases/*", &TemplateApi::find_alias);
  add("POST", "/templates/tags", &TemplateApi::assign_tags);
  add("DELETE", "/templates/tags", &TemplateApi::remove_tags);
  add("GET", "/templates/*/tags", &TemplateApi::list_tags);
  add("GET", "/templates/*/builds", &TemplateApi::list_builds);
  add("DELETE", "/templates/*", &TemplateApi::remove);
  for (const bool v2 : {true, false}) {
    const std::string root = v2 ? "/v2/templates" : "/templates";
    add("GET", root, &TemplateApi::list, v2);
    add("GET", root + "/*", &TemplateApi::get, v2);
    add("PATCH", root + "/*", &TemplateApi::set_public);
  }
}

Task<Result<TemplateFacts>> TemplateApi::find(const Request& request, std::string id) {
  const TemplateName wanted = TemplateName::of(id);
  const std::string team = wanted.team.empty() ? request.principal.team : wanted.team;
  if (is_dns_label(team)) CO_TRY(co_await catalog_.refresh(team, wanted.name));
  co_return views_.find(request.principal, id);
}

Task<Result<TemplateFacts>> TemplateApi::find_to_change(const Request& request, std::string id) {
  CO_TRY_ASSIGN(TemplateFacts facts, co_await find(request, id));
  if (!facts.own) co_return fail(Code::kForbidden, "the template {} is another team's", quote(id));
  if (!facts.manifest) co_return facts;
  co_return fail(Code::kInvalid, "{} is a {} that no build made: change it as it was made",
                 quote(id), (*facts.manifest)["kind"].text());
}

Task<Reply> TemplateApi::list(bool paged, Request& request) {
  const TemplateViews::Uses uses = views_.uses(request.principal);
  JsonArray all;
  for (const TemplateFacts& facts : views_.all(request.principal)) {
    all.emplace_back(views_.summary(facts, request.principal, uses));
  }
  if (!paged) co_return net::json_response(200, Json(std::move(all)));
  CO_TRY_ASSIGN(net::Response response, page_of(all, request, template_token));
  response.body = to_json(all);
  co_return response;
}

Task<Reply> TemplateApi::get(bool v2, Request& request) {
  CO_TRY_ASSIGN(const TemplateFacts facts, co_await find(request, request.arguments.at(0)));
  JsonObject view = views_.summary(facts, request.principal, views_.uses(request.principal));
  if (v2) co_return net::json_response(200, view);
  JsonArray builds = views_.builds(facts);
  CO_TRY_ASSIGN(net::Response response, page_of(builds, request, build_token));
  view["builds"] = std::move(builds);
  response.body = to_json(view);
  co_return response;
}

Task<Reply> TemplateApi::list_builds(Request& request) {
  CO_TRY_ASSIGN(const TemplateFacts facts, co_await find(request, request.arguments.at(0)));
  JsonArray builds;
  for (const JsonArray all = views_.builds(facts); const JsonView build : all) {
    if (passes(request, "statuses", {build["status"].string()}) &&
        passes(request, "tags", build["tags"].strings())) {
      builds.push_back(build.json());
    }
  }
  CO_TRY_ASSIGN(net::Response response, page_of(builds, request, build_token));
  response.body = to_json(builds);
  co_return response;
}

// A name whose builds have all failed is not one that a sandbox can be made from.
Task<Reply> TemplateApi::find_alias(Request& request) {
  const std::string& id = request.arguments.at(0);
  CO_TRY_ASSIGN(const TemplateFacts facts, co_await find(request, id));
  const std::string tag = TemplateName::of(id).tag;
  const bool usable = facts.manifest
                          ? tag.empty() || tag == kDefaultTag
                          : (tag.empty() ? !facts.objects.empty() : !!tagged(facts, tag));
  if (!usable) co_return no_such_template(id);
  JsonObject view = views_.summary(facts, request.principal, TemplateViews::Uses());
  co_return net::json_response(
      200, JsonObject{{"templateID", view["templateID"]}, {"public", facts.open}});
}

Task<Reply> TemplateApi::set_public(Request& request) {
  const JsonObject notation{{"public!", "boolean"}};
  CO_TRY(conform_to(request.body, notation));
  CO_TRY_ASSIGN(const TemplateFacts facts,
                co_await find_to_change(request, request.arguments.at(0)));
  if (facts.objects.empty()) {
    co_return fail(Code::kInvalid, "the template {} has no finished build", quote(facts.name));
  }
  const bool open = JsonView(request.body)["public"].flag();
  if (open && facts.team == kBuiltInTeam && !request.principal.admin) {
    co_return fail(Code::kForbidden, "only the admin may publish a name that needs no team");
  }
  CO_TRY(co_await catalog_.set_public(facts.team, facts.name, open));
  co_return net::json_response(
      200, JsonObject{{"names", JsonArray(1, Json(facts.team + "/" + facts.name))}});
}

Task<Result<>> TemplateApi::check_unused(std::vector<ObjectPtr> sources) {
  std::set<Key> keys;
  for (const ObjectPtr& source : sources) keys.insert(source->key());
  Cache& sandboxes = context_.caches.of(kinds::sandbox());
  std::vector<Key> users;
  for (const auto& [key, sandbox] : sandboxes.all()) {
    if (!sandbox->deleting() && !kruise::is_pooled(*sandbox) && !kruise::is_finished(*sandbox) &&
        keys.contains({key.ns, std::string(sandbox->label(kruise::kTemplateLabel))})) {
      users.push_back(key);
    }
  }
  for (const Key& key : users) {
    // It may just have been killed through another replica.
    const Result<ObjectPtr> stored = co_await sandboxes.refresh(key);
    if (!stored.failed_with(Code::kNotFound)) CO_TRY(stored);
    if (!stored || (*stored)->deleting()) continue;
    co_return fail(Code::kInvalid, "the template is in use, as by the sandbox {}: kill that first",
                   kruise::id_of(**stored));
  }
  co_return Result<>();
}

Task<Reply> TemplateApi::remove(Request& request) {
  const std::string& id = request.arguments.at(0);
  const bool kruise = request.manner == Manner::kKruise;
  const Result<TemplateFacts> found = co_await find(request, id);
  // OpenKruise takes one that is absent for deleted.
  if (kruise && found.failed_with(Code::kNotFound)) co_return net::Response{.status = 204};
  CO_TRY(found);
  if (found->own && found->manifest &&
      found->manifest->controller()["kind"].text() == "Checkpoint") {
    const Key owner{found->team, found->manifest->controller()["name"].string()};
    const DeleteOptions that_one{.uid = found->manifest->controller()["uid"].string()};
    CO_TRY(co_await context_.caches.store().remove(kinds::at(kinds::sandbox().group, "checkpoints"),
                                                   owner, that_one));
    CO_TRY(co_await context_.caches.of(kinds::sandbox_template()).remove(found->manifest));
    co_return net::Response{.status = 204};
  }
  if (kruise && found->manifest) {
    co_return refusal(request, 401,
                      "a SandboxSet or SandboxTemplate is not deleted through this API");
  }
  CO_TRY_ASSIGN(TemplateFacts facts, co_await find_to_change(request, id));
  // A snapshot's id has a tag, and stands for no more than that tag while there are others.
  if (const std::string tag = TemplateName::of(id).tag; !tag.empty()) {
    const ObjectPtr named = tagged(facts, tag);
    if (!named) co_return no_such_template(id);
    const auto is_other_tag = [&](const ObjectPtr& one) {
      return !is_build_object(*one) && one != named;
    };
    if (std::ranges::any_of(facts.objects, is_other_tag)) {
      const bool whole_build = is_build_object(*named) || catalog_.tags(*named).size() == 1;
      std::erase_if(facts.objects, [&](const ObjectPtr& one) {
        return whole_build ? one->label(kBuildLabel) != named->label(kBuildLabel) : one != named;
      });
      facts.records.clear();
    }
  }
  CO_TRY(co_await check_unused(facts.objects));
  CO_TRY(catalog_.check_not_pooled(facts.objects));
  // Records go first, which ends the builds that would bring it back.
  for (const BuildRecord& record : facts.records) CO_TRY(co_await records_.remove(record.id));
  CO_TRY(co_await catalog_.remove(std::move(facts.objects)));
  co_return net::Response{.status = 204};
}

Task<Reply> TemplateApi::list_tags(Request& request) {
  CO_TRY_ASSIGN(TemplateFacts facts, co_await find(request, request.arguments.at(0)));
  if (facts.manifest) facts.objects.push_back(facts.manifest);
  JsonArray tags;
  for (const ObjectPtr& one : facts.objects) {
    if (is_build_object(*one)) continue;
    tags.emplace_back(
        JsonObject{{"tag", facts.manifest ? kDefaultTag : one->annotation(kTagAnnotation)},
                   {"buildID", facts.manifest ? one->uid() : one->label(kBuildLabel)},
                   {"createdAt", format_time(published_at(*one), 6)}});
  }
  co_return net::json_response(200, Json(std::move(tags)));
}

Task<Reply> TemplateApi::assign_tags(Request& request) {
  CO_TRY_ASSIGN(const std::vector<std::string> tags, read_tag_request(request.body, "target"));
  const std::string target = JsonView(request.body)["target"].string();
  CO_TRY_ASSIGN(const TemplateFacts facts, co_await find_to_change(request, target));
  const ObjectPtr source = tagged(facts, TemplateName::of(target).tag);
  if (!source) co_return no_such_template(target);
  note_tags(request, facts, tags);
  CO_TRY(co_await catalog_.tag(source, tags));
  co_return net::json_response(
      201, JsonObject{{"buildID", source->label(kBuildLabel)}, {"tags", json_of(tags)}});
}

Task<Reply> TemplateApi::remove_tags(Request& request) {
  CO_TRY_ASSIGN(const std::vector<std::string> tags, read_tag_request(request.body, "name"));
  CO_TRY_ASSIGN(const TemplateFacts facts,
                co_await find_to_change(request, JsonView(request.body)["name"].string()));
  note_tags(request, facts, tags);
  std::vector<ObjectPtr> unwanted;
  for (const std::string& tag : tags) {
    if (tag == kDefaultTag) {
      co_return fail(Code::kInvalid, "the tag \"default\" can be moved, but not removed");
    }
    if (ObjectPtr one = tagged(facts, tag)) unwanted.push_back(std::move(one));
  }
  CO_TRY(co_await catalog_.remove(std::move(unwanted)));
  co_return net::Response{.status = 204};
}

}  // namespace sandbar::manager
