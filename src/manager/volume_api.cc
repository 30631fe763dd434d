#include "manager/volume_api.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "base/envd.h"
#include "base/volume_protocol.h"
#include "objects/schema.h"

namespace sandbar::manager {
namespace {

constexpr Duration kPorterDialTime = 10s;

JsonObject volume_view(const Object& claim) {
  return {{"volumeID", claim.uid()}, {"name", claim.annotation(kVolumeNameAnnotation)}};
}

Error invalid_volume_token() {
  return fail(Code::kUnauthenticated, "the volume's token is missing or not valid");
}

}  // namespace

VolumeApi::VolumeApi(const Context& context, Volumes& volumes, Router& router)
    : context_(context),
      volumes_(volumes),
      keys_(router.keys()),
      requests_(router.requests()),
      proxy_(context.executor, context.connections) {
  using std::bind_front;
  router.add({"POST", "/volumes", Access::kKey, bind_front(&VolumeApi::create, this)});
  router.add({"GET", "/volumes", Access::kKey, bind_front(&VolumeApi::list, this)});
  router.add({"GET", "/volumes/*", Access::kKey, bind_front(&VolumeApi::get, this)});
  router.add({"DELETE", "/volumes/*", Access::kKey, bind_front(&VolumeApi::remove, this)});
  for (const std::string_view route :
       {"GET path", "PATCH path", "DELETE path", "GET dir", "POST dir", "GET file", "PUT file"}) {
    const auto [method, resource] = cut(route, ' ');
    router.add({std::string(method), fmt::format("/volumecontent/*/{}", resource), Access::kOpen,
                bind_front(&VolumeApi::carry, this, resource)});
  }
}

Task<Reply> VolumeApi::create(Request& request) {
  static const Json kSchema = expand_schema(Json(JsonObject{{"name!", "string"}}));
  CO_TRY(conform(request.body, kSchema));
  CO_TRY_ASSIGN(
      const ObjectPtr claim,
      co_await volumes_.create(request.principal.team, JsonView(request.body)["name"].string()));
  request.subjects.emplace_back(claim->uid());
  co_return co_await describe(201, claim, request.principal);
}

Task<Reply> VolumeApi::list(Request& request) {
  CO_TRY_ASSIGN(const std::vector<ObjectPtr> claims, co_await volumes_.list(request.principal));
  JsonArray views;
  for (const ObjectPtr& claim : claims) views.emplace_back(volume_view(*claim));
  co_return net::json_response(200, Json(std::move(views)));
}

Task<Reply> VolumeApi::get(Request& request) {
  CO_TRY_ASSIGN(const ObjectPtr claim,
                co_await volumes_.find(request.principal, request.arguments.at(0)));
  co_return co_await describe(200, claim, request.principal);
}

Task<Reply> VolumeApi::remove(Request& request) {
  CO_TRY_ASSIGN(const ObjectPtr claim,
                co_await volumes_.find(request.principal, request.arguments.at(0)));
  CO_TRY(co_await volumes_.remove(claim));
  co_return net::Response{.status = 204};
}

Task<Reply> VolumeApi::describe(int status, ObjectPtr claim, const Principal& asker) {
  JsonObject view = volume_view(*claim);
  const std::string grant = fmt::format("{}/{}", claim->key().to_string(), asker.key_id);
  CO_TRY_ASSIGN(const std::string token, co_await token_for(std::string(claim->uid()), grant));
  view["token"] = token;
  co_return net::json_response(status, view);
}

// `grant` is "<namespace>/<claim>/<key id>". The token lasts only as long as that key does.
Task<Result<std::string>> VolumeApi::token_for(std::string id, std::string grant) {
  const std::string key_id(cut(cut(grant, '/').second, '/').second);
  CO_TRY_ASSIGN(const std::string fingerprint, co_await keys_.fingerprint(key_id));
  std::string encoded = to_base64(grant);
  std::erase(encoded, '=');
  const Json subject = JsonArray{Json(id), Json(encoded), Json(fingerprint)};
  co_return fmt::format("{}.{}", encoded, context_.vault.derive("volume", to_json(subject)));
}

Task<Result<ObjectPtr>> VolumeApi::admit(Request& request) {
  const std::string& id = request.arguments.at(0);
  const auto [scheme, token] = cut(request.head().headers.get("Authorization"), ' ');
  const Result<std::string> grant = from_base64(cut(token, '.').first);
  if (!equal_ignoring_case(scheme, "Bearer") || !grant) co_return invalid_volume_token();
  const Result<std::string> expected = co_await token_for(id, *grant);
  if (expected.failed_with(Code::kUnavailable)) co_return expected.error();
  if (!expected || !secrets_equal(*expected, token)) co_return invalid_volume_token();
  const auto [team, rest] = cut(*grant, '/');
  const auto [claim, key_id] = cut(rest, '/');
  request.principal = {.key_id = std::string(key_id), .team = std::string(team)};
  const Key key{std::string(team), std::string(claim)};
  co_return co_await volumes_.find_at(key, id);
}

Task<Reply> VolumeApi::carry(std::string_view resource, Request& request) {
  CO_TRY_ASSIGN(const ObjectPtr claim, co_await admit(request));
  CO_TRY_ASSIGN(const Subscription counted, requests_.enter(claim->ns()));
  for (bool again = false;; again = true) {
    CO_TRY_ASSIGN(const ObjectPtr porter, co_await volumes_.porter_of(claim));
    const Result<> carried = co_await forward(request, resource, porter);
    if (carried) co_return net::Response{.status = 0};
    // Its pod has gone, which the cache is yet to show. None of the body has been read.
    const bool gone = carried.failed_with(Code::kRefused) || carried.failed_with(Code::kNotFound);
    if (!gone || again) {
      co_return fail(Code::kUnavailable, "reach the volume: {}", carried.error().message);
    }
    CO_TRY(co_await volumes_.dismiss(porter));
  }
}

Task<Result<>> VolumeApi::forward(Request& request, std::string_view resource, ObjectPtr porter) {
  const net::RequestHead& given = request.head();
  net::RequestHead head{.method = given.method,
                        .target = fmt::format("{}{}?{}", volume_protocol::kPathPrefix, resource,
                                              cut(given.target, '?').second)};
  for (const std::string_view name : {"Host", "Content-Encoding", "Range", "If-Range"}) {
    if (given.headers.has(name)) head.headers.set(name, given.headers.get(name));
  }
  head.headers.set(envd::kTokenHeader, context_.vault.access_token(*porter));
  const PodAddress pod = pod_address_of(*porter, context_.vault);
  net::Upstream upstream{.peer = pod.uid, .port = envd::kPort, .dial = [this, pod] {
                           return with_timeout(context_.executor, kPorterDialTime, "connect",
                                               context_.pods.dial(pod, envd::kPort));
                         }};
  TaskGroup meanwhile;
  meanwhile.spawn(keep_at_work(porter));
  co_return co_await proxy_.forward(request.exchange, std::move(head), std::move(upstream));
}

Task<> VolumeApi::keep_at_work(ObjectPtr porter) {
  for (;;) {
    co_await sleep_for(context_.executor, Volumes::kPorterTime / 4);
    std::ignore = co_await volumes_.prolong(porter);  // Or the transfer breaks off, and says so.
  }
}

}  // namespace sandbar::manager
