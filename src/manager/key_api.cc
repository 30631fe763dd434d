#include "manager/key_api.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/log.h"
#include "controllers/kruise/quotas.h"
#include "objects/names.h"
#include "objects/schema.h"

namespace sandbar::manager {
namespace {

constexpr size_t kLongestKeyName = 64;
constexpr int kMostKeyConflicts = 32;
// For clocks that run at slightly different rates.
constexpr Duration kTrustMargin = 50ms;

std::string_view team_of(const Principal& principal) {
  return principal.admin ? kAdminTeam : std::string_view(principal.team);
}

// Clients want a UUID.
std::string team_id_of(std::string_view team) {
  if (team == kAdminTeam) return "550e8400-e29b-41d4-a716-446655449999";
  const std::string hex = to_hex(sha256(team));
  return fmt::format("{}-{}-8{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 3),
                     hex.substr(15, 3), hex.substr(18, 12));
}

Json key_view(const KeyRecord& record) {
  Json view = JsonObject{{"id", record.id},
                         {"name", record.name},
                         {"createdAt", record.created_at},
                         {"createdBy", nullptr},
                         {"lastUsed", nullptr}};
  const std::string prefix = record.first_letters.starts_with("e2b_") ? "e2b_" : "";
  place(view, {"mask"}) =
      JsonObject{{"prefix", prefix},
                 {"valueLength", record.length - std::ssize(prefix)},
                 {"maskedValuePrefix", record.first_letters.substr(prefix.size())},
                 {"maskedValueSuffix", record.last_letters}};
  place(view, {"team"}) = JsonObject{{"id", team_id_of(record.team)}, {"name", record.team}};
  if (!record.created_by.empty()) {
    place(view, {"createdBy"}) = JsonObject{{"id", record.created_by}, {"email", ""}};
  }
  if (!record.quota.limits.empty()) place(view, {"quota"}) = record.quota.spec();
  return view;
}

// All of a new key's record that the request decides.
Result<KeyRecord> read_new_key(Json body, const Principal& asker, std::string id) {
  static const Json kSchema = expand_schema(
      Json(JsonObject{{"name!", "string"}, {"teamName", "string"}, {"quota", "object"}}));
  TRY(conform(body, kSchema));
  const JsonView fields(body);
  KeyRecord record{.id = std::move(id),
                   .name = fields["name"].string(),
                   .team = fields["teamName"].string(),
                   .created_by = asker.key_id};
  if (record.name.empty() || record.name.size() > kLongestKeyName) {
    return fail(Code::kInvalid, "name: must have 1 to {} bytes", kLongestKeyName);
  }
  if (record.team.empty()) record.team = team_of(asker);
  if (!asker.admin && record.team != asker.team) {
    return fail(Code::kForbidden, "only an admin may make a key for another team");
  }
  TRY_ASSIGN(record.quota, Quota::read(fields["quota"], record.id));
  if (fields["quota"].present() && (!asker.admin || !asker.quota.limits.empty())) {
    return fail(Code::kForbidden, "only an admin whose own key has no quota may set one");
  }
  // Or a key could shed its quota by making another.
  if (!asker.quota.limits.empty()) record.quota = asker.quota;
  return record;
}

Result<> check_room_for(const KeyRecord& record, const Object& secret) {
  const std::vector<KeyRecord> others = read_key_records(secret);
  if (std::cmp_greater_equal(std::ranges::count(others, record.team, &KeyRecord::team),
                             KeyApi::kMostKeysOfTeam)) {
    return fail(Code::kInvalid, "the team has {} keys, which is the limit: revoke one",
                KeyApi::kMostKeysOfTeam);
  }
  if (to_json(secret["data"].json()).size() / 4 * 3 < KeyApi::kMostKeyBytes) return {};
  return fail(Code::kNoSpace, "the Secret {} is full: revoke a key", kOwnKeysSecret);
}

}  // namespace

KeyApi::KeyApi(const Context& context, KeyRing& keys, bool replicated, Router& router)
    : context_(context), store_(context.caches.store()), keys_(keys), replicated_(replicated) {
  using std::bind_front;
  router.add({"GET", "/teams", Access::kKey, bind_front(&KeyApi::list_teams, this)});
  router.add({"GET", "/api-keys", Access::kKey, bind_front(&KeyApi::list, this)});
  router.add({"POST", "/api-keys", Access::kKey, bind_front(&KeyApi::create, this)});
  router.add({"DELETE", "/api-keys/*", Access::kKey, bind_front(&KeyApi::revoke, this)});
}

Task<Result<std::vector<KeyRecord>>> KeyApi::visible_to(const Principal& asker) {
  CO_TRY_ASSIGN(std::vector<KeyRecord> records, co_await keys_.records());
  if (!asker.admin) {
    std::erase_if(records, [&asker](const KeyRecord& one) { return one.team != asker.team; });
  }
  std::ranges::sort(
      records, {}, [](const KeyRecord& one) { return std::tie(one.team, one.created_at, one.id); });
  co_return records;
}

Task<Reply> KeyApi::list(Request& request) {
  CO_TRY_ASSIGN(const std::vector<KeyRecord> records, co_await visible_to(request.principal));
  JsonArray views;
  for (const KeyRecord& record : records) views.push_back(key_view(record));
  co_return net::json_response(200, Json(std::move(views)));
}

Task<Reply> KeyApi::list_teams(Request& request) {
  CO_TRY_ASSIGN(const std::vector<KeyRecord> records, co_await visible_to(request.principal));
  const std::string own(team_of(request.principal));
  std::set<std::string> teams{own};
  for (const KeyRecord& record : records) teams.insert(record.team);
  JsonArray views;
  for (const std::string& team : teams) {
    views.emplace_back(JsonObject{
        {"teamID", team_id_of(team)}, {"name", team}, {"apiKey", ""}, {"isDefault", team == own}});
  }
  co_return net::json_response(200, Json(std::move(views)));
}

Task<Reply> KeyApi::create(Request& request) {
  CO_TRY_ASSIGN(KeyRecord record,
                read_new_key(request.body, request.principal, random_uuid(context_.executor)));
  if (record.team != kAdminTeam) CO_TRY(co_await check_team(record.team));
  const std::string key = make_api_key(context_.executor);
  record.set_key(key);
  record.created_at = format_time(context_.executor.now(), 3);
  CO_TRY(co_await add_record(record));
  request.subjects.push_back(record.id);
  log::info("key {} of team {} was made by key {}", record.id, record.team,
            quote(record.created_by));
  co_await await_replicas();
  Json view = key_view(record);
  place(view, {"key"}) = key;
  net::Response response = net::json_response(201, view);
  response.headers.set("Cache-Control", "no-store");
  co_return response;
}

Task<Result<>> KeyApi::check_team(std::string team) {
  if (!is_dns_label(team) || team.find("--") != std::string::npos) {
    co_return fail(
        Code::kInvalid,
        "teamName: {} must be up to 63 lower-case letters, digits and single inner dashes",
        quote(team));
  }
  if (team == context_.settings.system_namespace || team.starts_with("kube-")) {
    co_return fail(Code::kInvalid, "teamName: the namespace {} is the system's", team);
  }
  if (const std::string_view only = store_.only_namespace(); !only.empty() && only != team) {
    co_return fail(Code::kInvalid, "teamName: this server serves the namespace {} alone", only);
  }
  if (!replicated_) co_return Result<>();
  const Key key{team, team};  // A cluster ignores the first.
  const Result<ObjectPtr> found = co_await store_.get(kinds::at("", "namespaces"), key);
  if (found.failed_with(Code::kNotFound)) {
    co_return fail(Code::kInvalid,
                   "teamName: there is no namespace {0}; `kubectl create namespace {0}` makes it",
                   team);
  }
  CO_TRY(found);
  co_return Result<>();
}

Task<Result<>> KeyApi::add_record(const KeyRecord& record) {
  const Key key{context_.settings.system_namespace, std::string(kOwnKeysSecret)};
  for (int attempt = 1;; ++attempt) {
    const Result<ObjectPtr> stored = co_await store_.get(kinds::secret(), key);
    if (!stored && !stored.failed_with(Code::kNotFound)) co_return stored.error();
    Object secret = stored ? **stored : kinds::secret().make(key);
    CO_TRY(check_room_for(record, secret));
    place(secret.json(), {"data", record.id}) = record.encoded();
    Task<Result<ObjectPtr>> write = stored ? store_.update(kinds::secret(), std::move(secret))
                                           : store_.create(kinds::secret(), std::move(secret));
    const Result<ObjectPtr> written = co_await write;
    if (written) co_return Result<>();
    if (!stored && written.failed_with(Code::kForbidden)) {
      co_return fail(Code::kUnavailable,
                     "the Secret {} is missing; the controller makes it when it starts",
                     key.to_string());
    }
    const bool raced =
        written.failed_with(Code::kConflict) || written.failed_with(Code::kAlreadyExists);
    if (!raced || attempt == kMostKeyConflicts) co_return written.error();
  }
}

Task<Reply> KeyApi::revoke(Request& request) {
  const std::string& id = request.arguments.at(0);
  if (id == kAdminKeyId && request.principal.admin) {
    co_return fail(Code::kForbidden, "the admin key is not revoked: start the server with another");
  }
  CO_TRY_ASSIGN(const std::vector<KeyRecord> records, co_await visible_to(request.principal));
  const auto found = std::ranges::find(records, id, &KeyRecord::id);
  if (found == records.end()) co_return fail(Code::kNotFound, "key {} was not found", quote(id));
  Json patch;
  place(patch, {"data", found->entry}) = nullptr;
  const Key key{context_.settings.system_namespace, std::string(found->secret)};
  CO_TRY(co_await store_.patch(kinds::secret(), key, std::move(patch)));
  log::info("key {} of team {} was revoked by key {}", quote(id), found->team,
            quote(request.principal.key_id));
  co_await await_replicas();

  const std::string& account = found->quota.account;
  const auto account_of = [](const KeyRecord& one) { return one.quota.account; };
  if (!account.empty() && std::ranges::count(records, account, account_of) == 1) {
    // One that is left behind does no harm.
    std::ignore = co_await kruise::close_quota_account(context_, account);
  }
  co_return net::Response{.status = 204};
}

Task<> KeyApi::await_replicas() {
  if (replicated_) co_await sleep_for(context_.executor, KeyRing::kReplicaTrust + kTrustMargin);
}

}  // namespace sandbar::manager
