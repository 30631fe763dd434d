#include "manager/create_api.h"

#include "manager/image_choice.h"
#include "manager/pause_fields.h"
#include "objects/admission.h"
#include "objects/kruise.h"
#include "objects/patch.h"

namespace sandbar::manager {
namespace {

net::Response idempotency_conflict(std::string_view error_code, std::string_view message) {
  return net::json_response(
      409, JsonObject{{"code", 409}, {"error_code", error_code}, {"message", message}});
}

net::Response still_in_progress() {
  net::Response response = idempotency_conflict(
      "idempotency_in_progress", "a request with this Idempotency-Key is still in progress");
  // The SDKs then wait for the first one's answer.
  response.headers.set("Should-Retry", "true");
  response.headers.set("Retry-After", "1");
  return response;
}

}  // namespace

CreateApi::CreateApi(const Context& context, const Options& options, const Templates& templates,
                     kruise::Allocator& allocator, RoomCheck has_room, Router& router)
    : context_(context),
      options_(options),
      templates_(templates),
      allocator_(allocator),
      has_room_(std::move(has_room)),
      sandboxes_(context.caches.of(kinds::sandbox())),
      views_(context, options),
      replays_(context, views_),
      team_pools_(context, options.team_pool_size),
      volumes_(context, options.volumes, allocator) {
  for (const bool v2 : {true, false}) {
    router.add({"POST", v2 ? "/v2/sandboxes" : "/sandboxes", Access::kKey,
                std::bind_front(&CreateApi::create, this, v2)});
  }
}

Task<Reply> CreateApi::create(bool v2, Request& request) {
  const Rules rules{v2, request.manner, options_.longest_timeout};
  CO_TRY_ASSIGN(NewSandbox wanted, read_new_sandbox(request.body, rules));
  kruise::Order& order = wanted.order;
  order.owner = request.principal.key_id;
  order.quota = request.principal.quota;
  order.id_prefix = options_.id_prefix;
  order.ready_by = context_.executor.now() + wanted.patience;
  order.annotations.emplace(kruise::kTemplateIdAnnotation,
                            plain_template_id(request.principal, wanted.template_id));
  if (!wanted.metadata.empty()) {
    order.annotations.emplace(kMetadataAnnotation, to_json(json_of(wanted.metadata)));
  }
  if (request.head().headers.has("Idempotency-Key")) {
    co_return co_await create_once(request, std::move(wanted));
  }
  const Result<ObjectPtr> made = co_await make(request, std::move(wanted));
  co_return answer(request, made);
}

Task<Result<ObjectPtr>> CreateApi::make(const Request& request, NewSandbox wanted) {
  CO_TRY(co_await choose_source(context_, templates_, request.principal, wanted));
  CO_TRY(templates_.check_size(*wanted.order.source, wanted.order.limits));
  if (!request.principal.may_use(*wanted.order.source)) {
    wanted.order.ns = request.principal.team;
    wanted.order.source = co_await team_pools_.for_team(wanted.order.source, wanted.order.ns);
  }
  if (const JsonView mounts = JsonView(request.body)["volumeMounts"]; !mounts.items().empty()) {
    CO_TRY(co_await volumes_.add_mounts(wanted.order, mounts.json()));
  }
  CO_TRY(check_auto_pause(context_, wanted.order));
  CO_TRY_ASSIGN(const Subscription counted, creating_.enter(request.principal.team));
  if (sandboxes_.all().size() >= kMostSandboxes) {
    co_return fail(Code::kExhausted, "there are {} sandboxes already, which is the limit",
                   kMostSandboxes);
  }
  CO_TRY(has_room_());
  CO_TRY(co_await await_image(context_, wanted));
  co_return co_await allocator_.claim(std::move(wanted.order));
}

Reply CreateApi::answer(Request& request, const Result<ObjectPtr>& made) const {
  if (made) {
    request.subjects.push_back(kruise::id_of(**made));
    return views_.reply(201, views_.connection(**made, request.manner), request);
  }
  Error error = made.error();
  if (request.manner == Manner::kKruise && error.code == Code::kNotFound)
    error.code = Code::kInvalid;
  if (request.manner == Manner::kKruise && error.code == Code::kTimeout)
    error.code = Code::kInternal;
  return error;
}

Task<Reply> CreateApi::create_once(Request& request, NewSandbox wanted) {
  const std::string_view given = request.head().headers.get("Idempotency-Key");
  if (given.empty() || given.size() > 255 ||
      given.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string_view::npos) {
    co_return fail(Code::kInvalid,
                   "Idempotency-Key: must be 1 to 255 lower-case letters, digits and dashes");
  }
  // Keyed digests, since the request holds the sandbox's variables.
  const std::string key = context_.vault.derive("replay " + request.principal.key_id, given);
  const std::string digest = context_.vault.derive(fmt::format("request {}", request.head().path()),
                                                   to_canonical_json(request.body));
  wanted.order.annotations.emplace(kruise::kIdempotencyAnnotation, Replays::stamp(key, digest));
  std::optional<Reply> earlier = co_await repeat(request, wanted, key, digest);
  if (earlier) co_return std::move(*earlier);
  {
    const Subscription in_progress = replays_.begin(key, digest);
    const Result<ObjectPtr> made = co_await make(request, wanted);
    if (!made.failed_with(Code::kAlreadyExists)) co_return answer(request, made);
  }
  // Another replica was first, and the cache now shows its sandbox.
  earlier = co_await repeat(request, wanted, key, digest);
  co_return earlier ? std::move(*earlier) : Reply(still_in_progress());
}

Task<std::optional<Reply>> CreateApi::repeat(Request& request, const NewSandbox& wanted,
                                             const std::string& key, const std::string& digest) {
  const Replays::Record* record = replays_.find(key);
  if (record == nullptr) co_return std::nullopt;
  if (record->request != digest) {
    co_return Reply(idempotency_conflict("idempotency_request_mismatch",
                                         "this Idempotency-Key was used with another request"));
  }
  if (record->in_progress) co_return Reply(still_in_progress());
  if (!record->sandbox) {
    co_return Reply(views_.reply(201, parse_json(record->reply).value(), request));
  }
  // Its claimer may have died at any point, or may still be at work.
  const ObjectPtr claimed = record->sandbox;
  Subscription in_progress;
  if (!kruise::has_started(*claimed)) in_progress = replays_.begin(key, digest);
  const Result<ObjectPtr> ready = co_await allocator_.resume(claimed, wanted.order);
  co_return answer(request, ready);
}

}  // namespace sandbar::manager
