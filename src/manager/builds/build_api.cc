#include "manager/builds/build_api.h"

#include <map>
#include <set>

#include "manager/builds/collector.h"
#include "manager/builds/log_query.h"
#include "manager/builds/runner.h"
#include "manager/builds/uploads.h"
#include "objects/names.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

constexpr size_t kMostBuildingOfATeam = 16;
constexpr size_t kMostRecordsOfATeam = 2 * BuildCollector::kRecordsOfATeam;

Task<Reply> refuse_builds(Request& /*request*/) {
  co_return fail(Code::kUnsupported,
                 "builds need somewhere to keep their files: set `store.volume` or `store.s3` in "
                 "both charts");
}

Result<std::string> team_for(const Principal& asker, const TemplateName& name) {
  if (name.team.empty() || name.team == asker.team) return asker.team;
  if (asker.admin && is_dns_label(name.team)) return name.team;
  return fail(Code::kInvalid, "the name must not begin with a team other than {}",
              quote(asker.team));
}

class BuildApi {
 public:
  BuildApi(const Context& context, kruise::Allocator& allocator, const BuildOptions& options,
           Router& router)
      : site_(context, allocator, *options.blobs, options.replicated, options.has_room),
        uploads_(context, *options.blobs, options.has_room, router),
        runner_(site_),
        collector_(site_) {
    const auto add = [&](std::string method, std::string pattern, auto handler) {
      router.add(
          {std::move(method), std::move(pattern), Access::kKey, std::bind_front(handler, this)});
    };
    add("POST", "/v3/templates", &BuildApi::request_build);
    add("GET", "/templates/*/files/*", &BuildApi::offer_upload);
    add("POST", "/v2/templates/*/builds/*", &BuildApi::start_build);
    add("GET", "/templates/*/builds/*/status", &BuildApi::show_status);
    add("GET", "/templates/*/builds/*/logs", &BuildApi::show_logs);
    starting_.spawn(start());
  }

 private:
  Task<> start() {
    co_await next_turn(site_.context.executor);  // Other parts are yet to ask for their caches.
    co_await site_.context.caches.wait_synced();
    runner_.start();
    collector_.start();
  }

  Task<Reply> request_build(Request& request) {
    CO_TRY_ASSIGN(BuildWish wish, read_build_wish(request.body));
    const std::string& name = wish.name.name;
    if (name == "tags" || name == "aliases") {
      co_return fail(Code::kInvalid, "the name {} is part of the API's paths", quote(name));
    }
    CO_TRY_ASSIGN(const std::string team, team_for(request.principal, wish.name));
    CO_TRY(site_.catalog.check_room(team, name, wish.tags));
    if (site_.records.of_team(team).size() >= kMostRecordsOfATeam) {
      co_return fail(Code::kExhausted, "the team has {} recent builds, which is the limit",
                     kMostRecordsOfATeam);
    }
    const Time now = site_.context.executor.now();
    const BuildRecord record{.id = random_uuid(site_.context.executor),
                             .team = team,
                             .name = name,
                             .tags = wish.tags,
                             .size = wish.size,
                             .created = now,
                             .updated = now};
    CO_TRY(co_await site_.records.create(record));
    request.subjects.push_back(fmt::format("{}/{}:{}", team, name, record.id));
    const std::vector<ObjectPtr> earlier = site_.catalog.objects(team, name);
    const std::string id = plain_template_id(request.principal, team + "/" + name);
    co_return net::json_response(202,
                                 JsonObject{{"templateID", id},
                                            {"buildID", record.id},
                                            {"public", !earlier.empty() && is_public(*earlier[0])},
                                            {"names", JsonArray(1, Json(id))},
                                            {"aliases", JsonArray(1, Json(name))},
                                            {"tags", json_of(wish.tags)}});
  }

  Task<Reply> offer_upload(Request& request) {
    const std::string& id = request.arguments.at(0);
    const Result<std::string> team = team_for(request.principal, TemplateName::of(id));
    if (!team) co_return no_such_template(id);
    CO_TRY_ASSIGN(const Json offer,
                  co_await uploads_.offer(request, *team, request.arguments.at(1)));
    co_return net::json_response(201, offer);
  }

  Task<Result<BuildRecord>> find_build(const Request& request) {
    const TemplateName name = TemplateName::of(request.arguments.at(0));
    const std::string& id = request.arguments.at(1);
    const Result<std::string> team = team_for(request.principal, name);
    if (team && is_uuid(id)) {
      Result<BuildRecord> record = co_await site_.records.read(id);
      if (!record && !record.failed_with(Code::kNotFound)) co_return record;
      if (record && record->team == *team && record->name == name.name) co_return record;
      // A snapshot has no record, and an old build no longer.
      for (const ObjectPtr& one : site_.catalog.objects(*team, name.name)) {
        if (one->label(kBuildLabel) != id) continue;
        co_return BuildRecord{
            .id = id, .team = *team, .name = name.name, .status = BuildStatus::kReady};
      }
    }
    co_return fail(Code::kNotFound, "the template {} has no build {}",
                   quote(request.arguments.at(0)), quote(id));
  }

  // Until its record says so itself.
  Result<Subscription> count_as_running(const BuildRecord& build) {
    std::set<std::string> running;
    for (const BuildRecord& record : site_.records.of_team(build.team)) {
      if (record.status == BuildStatus::kBuilding) running.insert(record.id);
    }
    for (auto [one, end] = beginning_.equal_range(build.team); one != end; ++one) {
      running.insert(one->second);
    }
    running.erase(build.id);
    if (running.size() >= kMostBuildingOfATeam) {
      return fail(Code::kExhausted, "the team has {} builds running, which is the limit",
                  kMostBuildingOfATeam);
    }
    const auto entry = beginning_.emplace(build.team, build.id);
    return Subscription([this, entry] { beginning_.erase(entry); });
  }

  Task<Reply> start_build(Request& request) {
    CO_TRY_ASSIGN(const BuildRecord found, co_await find_build(request));
    const Result<Recipe> recipe = read_recipe(request.body);
    const Vault& vault = site_.context.vault;
    const std::string text = to_json(request.body);
    Subscription counted;
    if (found.status == BuildStatus::kWaiting && recipe) {
      CO_TRY(site_.has_room());
      CO_TRY_ASSIGN(counted, count_as_running(found));
    }
    CO_TRY_ASSIGN(const std::string sealed, vault.seal(site_.context.executor, text, found.id));
    const auto begin = [&](BuildRecord& stored) -> Result<> {
      if (stored.status != BuildStatus::kWaiting) return fail(Code::kAlreadyExists, "started");
      if (!recipe) {
        stored.fail_with("", recipe.error().message);
        return {};
      }
      stored.status = BuildStatus::kBuilding;
      stored.started = site_.context.executor.now();
      stored.asker = request.principal;
      stored.recipe = sealed;
      stored.runner = runner_.name();
      stored.attempts = 1;
      return {};
    };
    const Result<BuildRecord> begun = co_await site_.records.amend(found.id, begin);
    CO_TRY(recipe);
    if (begun) co_return net::Response{.status = 202};
    if (!begun.failed_with(Code::kAlreadyExists)) co_return begun.error();
    // The SDKs repeat a request whose answer was lost.
    if (const auto first = vault.unseal(found.recipe, found.id); first && *first == text) {
      co_return net::Response{.status = 202};
    }
    co_return fail(Code::kInvalid, "the build was started already: ask for a new one");
  }

  // After the record, so that a build which has ended shows all of its log.
  Task<Result<JsonArray>> read_log(const BuildRecord& record, LogQuery query) {
    if (const BuildLog* live = runner_.live_log(record.id)) co_return select_entries(*live, query);
    BuildLog saved(site_.context.executor, site_.blobs, record.id);
    CO_TRY(co_await saved.load());
    co_return select_entries(saved, query);
  }

  Task<Reply> show_status(Request& request) {
    CO_TRY_ASSIGN(const LogQuery query, read_log_query(request.head()));
    CO_TRY_ASSIGN(const BuildRecord record, co_await find_build(request));
    CO_TRY_ASSIGN(JsonArray entries, co_await read_log(record, query));
    JsonArray lines;
    for (const JsonView entry : entries) {
      lines.emplace_back(
          fmt::format("[{}] {}\n", entry["timestamp"].text(), entry["message"].text()));
    }
    Json view = JsonObject{{"templateID", request.arguments.at(0)},
                           {"buildID", record.id},
                           {"status", name_of(record.status)},
                           {"logs", std::move(lines)},
                           {"logEntries", std::move(entries)}};
    if (record.status == BuildStatus::kError) place(view, {"reason", "message"}) = record.failure;
    if (!record.failed_step.empty()) place(view, {"reason", "step"}) = record.failed_step;
    co_return net::json_response(200, view);
  }

  Task<Reply> show_logs(Request& request) {
    CO_TRY_ASSIGN(const LogQuery query, read_log_query(request.head()));
    CO_TRY_ASSIGN(const BuildRecord record, co_await find_build(request));
    CO_TRY_ASSIGN(JsonArray entries, co_await read_log(record, query));
    co_return net::json_response(200, JsonObject{{"logs", std::move(entries)}});
  }

  BuildSite site_;
  BuildUploads uploads_;
  BuildRunner runner_;
  BuildCollector collector_;
  std::multimap<std::string, std::string> beginning_;  // Builds' ids, by team.
  TaskGroup starting_;
};

}  // namespace

std::shared_ptr<void> serve_builds(const Context& context, kruise::Allocator& allocator,
                                   const BuildOptions& options, Router& router) {
  if (options.blobs != nullptr) {
    return std::make_shared<BuildApi>(context, allocator, options, router);
  }
  router.add({"POST", "/v3/templates", Access::kKey, refuse_builds});
  return nullptr;
}

}  // namespace sandbar::manager
