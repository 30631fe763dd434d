#include "manager/sandbox_api.h"

#include "manager/sandbox_view.h"
#include "objects/kruise.h"
#include "objects/patch.h"

namespace sandbar::manager {
namespace {

constexpr size_t kIdLength = 20;
constexpr int kMostDeadlineWrites = 8;

Error no_such_sandbox(std::string_view id) {
  return fail(Code::kNotFound, "sandbox {} was not found", quote(id));
}

net::Response with_domain(int status, Json view, const Request& request) {
  place(view, {"domain"}) = domain_for(request.head().headers.get("Host"));
  return net::json_response(status, view);
}

net::Response idempotency_conflict(std::string_view error_code, std::string_view message) {
  return net::json_response(
      409, JsonObject{{"code", 409}, {"error_code", error_code}, {"message", message}});
}

}  // namespace

SandboxApi::SandboxApi(const Context& context, kruise::Allocator& allocator, RoomCheck has_room,
                       Router& router)
    : context_(context),
      allocator_(allocator),
      has_room_(std::move(has_room)),
      sandboxes_(context.caches.of(kinds::sandbox())),
      ids_(sandboxes_),
      templates_(context),
      replays_(context) {
  using std::bind_front;
  for (const bool v2 : {true, false}) {
    const std::string root = v2 ? "/v2/sandboxes" : "/sandboxes";
    router.add({"POST", root, Access::kKey, bind_front(&SandboxApi::create, this, v2)});
    router.add({"GET", root, Access::kKey, bind_front(&SandboxApi::list, this, v2)});
    router.add(
        {"POST", root + "/*/connect", Access::kKey, bind_front(&SandboxApi::connect, this, v2)});
  }
  router.add({"GET", "/sandboxes/*", Access::kKey, bind_front(&SandboxApi::get, this)});
  router.add({"DELETE", "/sandboxes/*", Access::kKey, bind_front(&SandboxApi::kill, this)});
  router.add(
      {"POST", "/sandboxes/*/timeout", Access::kKey, bind_front(&SandboxApi::set_timeout, this)});
  router.add({"GET", "/health", Access::kOpen, bind_front(&SandboxApi::health, this)});
}

Task<Reply> SandboxApi::health(Request& /*request*/) {
  // This route needs no key, so it keeps the details to itself.
  if (!has_room_()) co_return fail(Code::kUnavailable, "no sandbox can be made: the disk is full");
  co_return net::json_response(200, JsonObject{{"status", "ok"}});
}

Task<Reply> SandboxApi::create(bool v2, Request& request) {
  CO_TRY_ASSIGN(const NewSandbox wanted, read_new_sandbox(request.body, v2));
  if (request.head().headers.has("Idempotency-Key"))
    co_return co_await create_once(request, wanted);
  CO_TRY_ASSIGN(kruise::Order order, order_for(request, wanted));
  CO_TRY_ASSIGN(Json view, co_await make(std::move(order)));
  co_return with_domain(201, std::move(view), request);
}

Result<kruise::Order> SandboxApi::order_for(const Request& request,
                                            const NewSandbox& wanted) const {
  kruise::Order order{.owner = request.principal.key_id,
                      .env = wanted.env,
                      .limits = wanted.limits,
                      .lifetime = wanted.timeout,
                      .ready_by = context_.executor.now() + kReadyTime};
  TRY_ASSIGN(order.source, templates_.find(request.principal, wanted.template_id));
  order.labels.emplace(kruise::kIdLabel, random_name(context_.executor, kIdLength));
  if (wanted.internet)
    order.labels.emplace(kruise::kInternetLabel, fmt::format("{}", *wanted.internet));
  order.annotations.emplace(kruise::kTemplateIdAnnotation,
                            plain_template_id(request.principal, wanted.template_id));
  if (!wanted.metadata.empty()) {
    order.annotations.emplace(kMetadataAnnotation, to_json(json_of(wanted.metadata)));
  }
  if (!wanted.secure) order.annotations.emplace(kruise::kOpenAgentAnnotation, "true");
  if (!wanted.public_ports) order.annotations.emplace(kruise::kPrivatePortsAnnotation, "true");
  return order;
}

Task<Result<Json>> SandboxApi::make(kruise::Order order) {
  if (creating_ >= kMostCreatesAtOnce) {
    co_return fail(Code::kExhausted, "{} sandboxes are being made already, which is the limit",
                   kMostCreatesAtOnce);
  }
  if (sandboxes_.all().size() >= kMostSandboxes) {
    co_return fail(Code::kExhausted, "there are {} sandboxes already, which is the limit",
                   kMostSandboxes);
  }
  CO_TRY(has_room_());
  ++creating_;
  const Subscription counted([this] { --creating_; });
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await allocator_.claim(std::move(order)));
  co_return connection_view(*sandbox, context_.vault);
}

Task<Reply> SandboxApi::create_once(Request& request, const NewSandbox& wanted) {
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
  const Replays::Record* record = replays_.find(key);
  if (record != nullptr && record->request != digest) {
    co_return idempotency_conflict("idempotency_request_mismatch",
                                   "this Idempotency-Key was used with another request");
  }
  if (record != nullptr && record->in_progress) {
    co_return idempotency_conflict("idempotency_in_progress",
                                   "a request with this Idempotency-Key is still in progress");
  }
  if (record != nullptr && !record->sandbox) {
    co_return with_domain(201, parse_json(record->reply).value(), request);
  }
  const ObjectPtr made = record != nullptr ? record->sandbox : nullptr;
  if (made && kruise::has_started(*made)) {
    co_return with_domain(201, connection_view(*made, context_.vault), request);
  }
  CO_TRY_ASSIGN(kruise::Order order, order_for(request, wanted));
  const Subscription in_progress = replays_.begin(key, digest);
  if (made) {
    // A restart came between its claim and its start.
    CO_TRY_ASSIGN(const ObjectPtr ready, co_await allocator_.finish(made, order));
    co_return with_domain(201, connection_view(*ready, context_.vault), request);
  }
  order.annotations.emplace(Replays::kAnnotation, Replays::stamp(key, digest));
  CO_TRY_ASSIGN(Json view, co_await make(std::move(order)));
  co_return with_domain(201, std::move(view), request);
}

Task<Reply> SandboxApi::list(bool v2, Request& request) {
  CO_TRY_ASSIGN(ListQuery query, read_list_query(request.head()));
  query.template_id = plain_template_id(request.principal, query.template_id);
  const auto comes_before = [&query](const Position& a, const Position& b) {
    return query.newest_first ? b < a : a < b;
  };
  const Time now = context_.executor.now();
  size_t total = 0;
  std::vector<std::pair<Position, ObjectPtr>> rest;
  for (const auto& [key, sandbox] : sandboxes_.all()) {
    if (!request.principal.may_use(*sandbox) ||
        kruise::state_of(*sandbox, now) != kruise::State::kRunning || !matches(*sandbox, query)) {
      continue;
    }
    ++total;
    Position position = position_of(*sandbox);
    if (query.after && !comes_before(*query.after, position)) continue;
    rest.emplace_back(std::move(position), sandbox);
  }
  // The old route has no pages.
  const size_t count = v2 ? std::min(query.limit, rest.size()) : rest.size();
  const std::span shown(rest.data(), count);
  std::ranges::partial_sort(rest, rest.begin() + std::ssize(shown), comes_before,
                            &std::pair<Position, ObjectPtr>::first);
  JsonArray page;
  for (const auto& [position, sandbox] : shown) page.push_back(listed_view(*sandbox));
  net::Response response = net::json_response(200, Json(std::move(page)));
  response.headers.set("X-Total-Running", std::to_string(total));
  if (count < rest.size()) response.headers.set("X-Next-Token", shown.back().first.to_token());
  co_return response;
}

Result<ObjectPtr> SandboxApi::find_running(const Request& request) const {
  const std::string& id = request.arguments.at(0);
  ObjectPtr sandbox = ids_.find(id);
  if (!sandbox || !request.principal.may_use(*sandbox) ||
      kruise::state_of(*sandbox, context_.executor.now()) != kruise::State::kRunning) {
    return no_such_sandbox(id);
  }
  return sandbox;
}

Task<Reply> SandboxApi::get(Request& request) {
  CO_TRY_ASSIGN(const ObjectPtr sandbox, find_running(request));
  co_return with_domain(200, detail_view(*sandbox, context_.vault), request);
}

Task<Reply> SandboxApi::kill(Request& request) {
  const std::string& id = request.arguments.at(0);
  const ObjectPtr sandbox = ids_.find(id);
  if (!sandbox || !request.principal.may_use(*sandbox)) co_return no_such_sandbox(id);
  // One that has ended is cleared away too, though to its client it was gone already.
  CO_TRY(co_await sandboxes_.remove(sandbox));
  if (kruise::state_of(*sandbox, context_.executor.now()) == kruise::State::kDead) {
    co_return no_such_sandbox(id);
  }
  co_return net::Response{.status = 204};
}

Task<Reply> SandboxApi::connect(bool v2, Request& request) {
  const auto fallback = v2 ? std::optional<Duration>(300s) : std::nullopt;
  CO_TRY_ASSIGN(const Duration timeout, read_timeout(request.body, fallback));
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await move_deadline(request, timeout, false));
  co_return with_domain(200, connection_view(*sandbox, context_.vault), request);
}

Task<Reply> SandboxApi::set_timeout(Request& request) {
  CO_TRY_ASSIGN(const Duration timeout, read_timeout(request.body, std::nullopt));
  CO_TRY(co_await move_deadline(request, timeout, true));
  co_return net::Response{.status = 204};
}

Task<Result<ObjectPtr>> SandboxApi::move_deadline(Request& request, Duration timeout,
                                                  bool may_shorten) {
  const Time deadline = context_.executor.now() + timeout;
  for (int attempt = 1;; ++attempt) {
    CO_TRY_ASSIGN(const ObjectPtr sandbox, find_running(request));
    const Time present = time_of(sandbox->spec()["shutdownTime"]).value_or(Time::max());
    if (!may_shorten && present >= deadline) co_return sandbox;
    Object changed = *sandbox;
    place(changed.json(), {"spec", "shutdownTime"}) = kruise::format_deadline(deadline);
    auto written = co_await sandboxes_.update(std::move(changed));
    if (!written.failed_with(Code::kConflict) || attempt == kMostDeadlineWrites) co_return written;
    CO_TRY(co_await sandboxes_.refresh(sandbox->key()));
  }
}

}  // namespace sandbar::manager
