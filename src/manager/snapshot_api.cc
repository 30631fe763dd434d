#include "manager/snapshot_api.h"

#include <algorithm>

#include "manager/own_sandboxes.h"
#include "manager/pause_fields.h"
#include "objects/kruise.h"
#include "objects/sharing.h"

namespace sandbar::manager {
namespace {

// With "true", on what is listed as a snapshot: a template's build and tags, or else a Checkpoint.
constexpr std::string_view kSnapshotLabel = "sandbar.dev/snapshot";
// Beside it: the id of its sandbox, and "true" if nobody gave it a name.
constexpr std::string_view kSnapshotOfAnnotation = "sandbar.dev/snapshot-of";
constexpr std::string_view kUnnamedAnnotation = "sandbar.dev/unnamed";
constexpr std::string_view kSnapshotHeaderPrefix = "x-e2b-kruise-snapshot-";
constexpr int64_t kLongestSnapshotWaitSeconds = 1800;

Result<> read_snapshot_header(kruise::CheckpointOrder& order, std::string_view name,
                              std::string_view value) {
  if (name == "keep-running") {
    if (value != "true" && value != "false") return fail(Code::kInvalid, "must be true or false");
    order.keep_running = value == "true";
  } else if (name == "ttl") {
    TRY(kruise::read_ttl(value));
    order.ttl = value;
  } else if (name == "persistent-contents") {
    for (const std::string_view content : split(value, ','))
      order.contents.emplace_back(trim(content));
  } else {
    const int64_t seconds = parse_number<int64_t>(value).value_or(0);
    if (seconds < 1 || seconds > kLongestSnapshotWaitSeconds) {
      return fail(Code::kInvalid, "must be from 1 to {}", kLongestSnapshotWaitSeconds);
    }
    order.patience = std::chrono::seconds(seconds);
  }
  return {};
}

Result<kruise::CheckpointOrder> read_snapshot_order(Request& request) {
  TRY(conform_state_request(request.body, "snapshot"));
  kruise::CheckpointOrder order;
  for (const std::string_view name :
       {"keep-running", "ttl", "persistent-contents", "wait-success-seconds"}) {
    const std::string header = fmt::format("{}{}", kSnapshotHeaderPrefix, name);
    const std::string_view value = request.head().headers.get(header);
    if (value.empty()) continue;
    if (auto read = read_snapshot_header(order, name, value); !read)
      return read.error().within(header);
  }
  if (const JsonView memory = JsonView(request.body)["memory"]; memory.present()) {
    if (!memory.flag() && std::ranges::count(order.contents, "memory") > 0) {
      return fail(Code::kInvalid, "memory and {}persistent-contents ask for different things",
                  kSnapshotHeaderPrefix);
    }
    order.contents.emplace_back(memory.flag() ? "memory" : "filesystem");
  }
  return order;
}

bool is_askers_checkpoint(const Object& checkpoint, const Request& request) {
  return is_askers(checkpoint, request) && !checkpoint.deleting() &&
         checkpoint.status()["phase"].text() == "Succeeded";
}

Json checkpoint_view(const Object& checkpoint) {
  return JsonObject{{"snapshotID", checkpoint.status()["checkpointId"].json()},
                    {"names", JsonArray()},
                    {"stateLevel", checkpoint.status()["level"].json()}};
}

// `source` is a build or one of its tags.
Json published_view(const Object& source, const std::vector<std::string>& tags) {
  const bool named = source.annotation(kUnnamedAnnotation) != "true";
  const std::string_view name = source.annotation(kNameAnnotation);
  JsonArray names;
  for (const std::string& tag : tags)
    names.emplace_back(fmt::format("{}/{}:{}", source.ns(), name, tag));
  const bool files_only = Origin::in(source.spec()["template"]["metadata"]).files_only;
  return JsonObject{
      {"snapshotID", named ? names.at(0) : Json(fmt::format("{}:{}", name, tags.at(0)))},
      {"names", named ? names : JsonArray()},
      {"stateLevel", name_of(files_only ? Keep::kFilesystem : Keep::kMemory)}};
}

struct SnapshotFilter {
  std::string sandbox_id;
  TemplateName name;

  [[nodiscard]] bool passes(const Object& source) const {
    const auto fits = [](std::string_view asked, std::string_view own) {
      return asked.empty() || asked == own;
    };
    return fits(sandbox_id, source.annotation(kSnapshotOfAnnotation)) &&
           fits(name.team, source.ns()) && fits(name.name, source.annotation(kNameAnnotation)) &&
           fits(name.tag, source.annotation(kTagAnnotation));
  }
};

// Those that are known by an id are not in the catalog, which counts the rest.
Result<> check_room_for_checkpoint(const Cache& checkpoints, std::string_view team) {
  size_t count = 0;
  for (auto one = checkpoints.all().lower_bound({std::string(team), ""});
       one != checkpoints.all().end() && one->first.ns == team; ++one) {
    if (one->second->label(kSnapshotLabel) == "true") ++count;
  }
  if (count < TemplateCatalog::kMostObjectsOfATeam) return {};
  return fail(Code::kInvalid, "a team has at most {} snapshots with an id: delete some",
              TemplateCatalog::kMostObjectsOfATeam);
}

using SnapshotRows = std::vector<std::pair<Position, Json>>;

// One row for each snapshot that still has a tag.
void add_published(SnapshotRows& rows, const Listing& sources, const SnapshotFilter& filter) {
  std::map<std::string_view, std::pair<ObjectPtr, std::vector<std::string>>> builds;
  for (const ObjectPtr& source : sources.items) {
    if (is_build_object(*source) || source->deleting() || !filter.passes(*source)) continue;
    auto& [any, tags] = builds[source->label(kBuildLabel)];
    any = source;
    tags.emplace_back(source->annotation(kTagAnnotation));
  }
  for (const auto& [id, build] : builds) {
    rows.emplace_back(Position{published_at(*build.first), std::string(id)},
                      published_view(*build.first, build.second));
  }
}

}  // namespace

SnapshotApi::SnapshotApi(const Context& context, kruise::Directory& directory, Router& router)
    : context_(context),
      directory_(directory),
      checkpoints_(context),
      by_id_(checkpoints_.cache(),
             [](const Object& one) {
               return one.label(kSnapshotLabel) == "true" ? kruise::origin_in(one).checkpoint : "";
             }),
      catalog_(context) {
  using std::bind_front;
  router.add(
      {"POST", "/sandboxes/*/snapshots", Access::kKey, bind_front(&SnapshotApi::create, this)});
  router.add({"GET", "/snapshots", Access::kKey, bind_front(&SnapshotApi::list, this)});
  router.add({"DELETE", "/templates/*", Access::kKey, bind_front(&SnapshotApi::remove, this), false,
              [this](const Request& request) { return find_by_id(request) != nullptr; }});
}

Task<Reply> SnapshotApi::create(Request& request) {
  CO_TRY_ASSIGN(kruise::CheckpointOrder order, read_snapshot_order(request));
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_own(directory_, request));
  if (!kruise::is_alive(*sandbox, context_.executor.now()))
    co_return no_such_sandbox(request.arguments.at(0));
  TemplateName name;
  if (const std::string_view given = JsonView(request.body)["name"].text(); !given.empty()) {
    CO_TRY_ASSIGN(name, TemplateName::parse(given));
    if (!name.team.empty() && name.team != sandbox->ns()) {
      co_return fail(Code::kInvalid, "name: a snapshot belongs to its sandbox's team, {}",
                     sandbox->ns());
    }
    if (!order.ttl.empty())
      co_return fail(Code::kInvalid, "name: a snapshot with a ttl can have none");
    const std::vector<std::string> tags(name.tag.empty() ? 0 : 1, name.tag);
    CO_TRY(catalog_.check_room(sandbox->ns(), name.name, tags));
    if (const auto had = catalog_.objects(sandbox->ns(), name.name);
        !had.empty() && is_public(*had[0])) {
      co_return fail(
          Code::kInvalid,
          "name: {} is public, and a snapshot holds its sandbox's secrets: unpublish it first",
          quote(name.name));
    }
  }
  const bool by_id = name.name.empty() && (request.manner == Manner::kKruise || !order.ttl.empty());
  if (by_id) {
    CO_TRY(check_room_for_checkpoint(checkpoints_.cache(), sandbox->ns()));
    order.labels.emplace(kSnapshotLabel, "true");
  } else {
    order.labels.emplace(kruise::kNoTemplateLabel, "true");
    order.labels.emplace(kCollectLabel, "true");
  }
  order.annotations.emplace(kruise::kOwnerAnnotation, request.principal.key_id);
  order.annotations.emplace(kSnapshotOfAnnotation, kruise::id_of(*sandbox));
  const Result<ObjectPtr> taken = co_await checkpoints_.take(sandbox, std::move(order));
  if (!taken) co_return as_refusal(taken.error());
  Json view = checkpoint_view(**taken);
  if (by_id) {
    // So that the very next request can use it.
    std::ignore = co_await context_.caches.of(kinds::sandbox_template()).refresh((*taken)->key());
  } else {
    CO_TRY_ASSIGN(view, co_await publish(sandbox, *taken, std::move(name)));
  }
  request.subjects.push_back(JsonView(view)["snapshotID"].string());
  net::Response response = net::json_response(201, view);
  response.headers.set(kLevelHeader, JsonView(view)["stateLevel"].text());
  co_return response;
}

Task<Result<Json>> SnapshotApi::publish(ObjectPtr sandbox, ObjectPtr checkpoint,
                                        TemplateName name) {
  const std::vector<std::string> tags(1, name.tag.empty() ? std::string(kDefaultTag) : name.tag);
  Publication publication{.team = std::string(sandbox->ns()),
                          .name = name.name,
                          .tags = tags,
                          .build_id = random_uuid(context_.executor)};
  CO_TRY_ASSIGN(publication.spec,
                kruise::clone_spec(context_, *sandbox, kruise::origin_in(*checkpoint)));
  publication.labels.emplace(kSnapshotLabel, "true");
  publication.annotations.emplace(kSnapshotOfAnnotation, kruise::id_of(*sandbox));
  if (name.name.empty()) publication.annotations.emplace(kUnnamedAnnotation, "true");
  CO_TRY_ASSIGN(const ObjectPtr build, co_await catalog_.publish(std::move(publication)));
  co_return published_view(*build, tags);
}

Task<Reply> SnapshotApi::list(Request& request) {
  // In that manner, parameters of its own come as metadata.
  CO_TRY_ASSIGN(ListQuery query, read_list_query(request.head(), Manner::kKruise));
  SnapshotFilter filter;
  for (const auto& [name, value] : query.metadata) {
    if (name != "sandboxID" && name != "name")
      co_return fail(Code::kInvalid, "{}: unknown parameter", quote(name));
    if (name == "sandboxID") filter.sandbox_id = value;
    if (name == "name") filter.name = TemplateName::of(value);
  }
  // From the store, since another replica may just have made or removed one.
  const ListOptions options{.ns = request.principal.admin ? "" : request.principal.team,
                            .labels = Selector::parse(kSnapshotLabel).value()};
  Store& store = context_.caches.store();
  CO_TRY_ASSIGN(const Listing sources, co_await store.list(kinds::sandbox_template(), options));
  CO_TRY_ASSIGN(const Listing plain, co_await store.list(kruise::checkpoint_kind(), options));
  SnapshotRows rows;
  add_published(rows, sources, filter);
  for (const ObjectPtr& checkpoint : plain.items) {
    if (!is_askers_checkpoint(*checkpoint, request) || !filter.passes(*checkpoint)) continue;
    const Time taken = time_of(checkpoint->status()["completionTime"]).value_or(Time());
    rows.emplace_back(Position{taken, std::string(checkpoint->uid())},
                      checkpoint_view(*checkpoint));
  }
  std::erase_if(rows,
                [&query](const auto& row) { return query.after && row.first >= *query.after; });
  std::ranges::sort(rows, std::greater(), &SnapshotRows::value_type::first);
  JsonArray page;
  for (auto& row : std::span(rows).first(std::min(query.limit, rows.size()))) {
    page.push_back(std::move(row.second));
  }
  net::Response response = net::json_response(200, Json(std::move(page)));
  if (rows.size() > query.limit)
    response.headers.set("X-Next-Token", rows[query.limit - 1].first.to_token());
  co_return response;
}

ObjectPtr SnapshotApi::find_by_id(const Request& request) const {
  for (const auto& [key, checkpoint] : by_id_.find(request.arguments.at(0))) {
    if (is_askers_checkpoint(*checkpoint, request)) return checkpoint;
  }
  return nullptr;
}

Task<Reply> SnapshotApi::remove(Request& request) {
  if (const ObjectPtr checkpoint = find_by_id(request)) {
    CO_TRY(co_await checkpoints_.cache().remove(checkpoint));
    // Its controller would do this too, but only after the answer.
    Cache& templates = context_.caches.of(kinds::sandbox_template());
    const ObjectPtr own = templates.find(checkpoint->key());
    if (own && own->controlled_by(*checkpoint)) CO_TRY(co_await templates.remove(own));
  }
  co_return net::Response{.status = 204};
}

}  // namespace sandbar::manager
