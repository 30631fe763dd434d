#include "manager/fork_api.h"

#include <algorithm>
#include <array>

#include "controllers/kruise/quotas.h"
#include "controllers/waves.h"
#include "manager/own_sandboxes.h"
#include "manager/pause_fields.h"
#include "objects/kruise.h"
#include "objects/kruise_changes.h"
#include "objects/patch.h"

namespace sandbar::manager {
namespace {

// Should the manager die, its Checkpoint goes by itself.
constexpr std::string_view kForkCheckpointTtl = "10m";
constexpr size_t kClonesAtOnce = 20;

// What says who a sandbox is, or what is happening to it. A clone takes every other key, and so
// every rule that its source is under.
StringMap inheritance_in(JsonView entries) {
  using namespace kruise;  // NOLINT(google-build-using-namespace)
  constexpr std::array kOwn{kIdLabel,
                            kPoolLabel,
                            kRevisionLabel,
                            kClaimNameLabel,
                            kUpdateOpsLabel,
                            kUpgradeFailedLabel,
                            kQuotaLabel,
                            kQuotaAnnotation,
                            kEnvAnnotation,
                            kLifeAnnotation,
                            kIdempotencyAnnotation,
                            kProvisionalAnnotation,
                            kTokenAnnotation,
                            kOldTokenAnnotation,
                            kRestoreFromAnnotation,
                            kPauseLevelAnnotation,
                            kResumeLevelAnnotation,
                            kLastAppliedAnnotation};
  StringMap taken = entries.string_map();
  std::erase_if(taken,
                [&kOwn](const auto& entry) { return std::ranges::count(kOwn, entry.first) > 0; });
  return taken;
}

}  // namespace

ForkApi::ForkApi(const Context& context, const Options& options, kruise::Directory& directory,
                 kruise::Allocator& allocator, RoomCheck has_room, Router& router)
    : context_(context),
      options_(options),
      directory_(directory),
      allocator_(allocator),
      has_room_(std::move(has_room)),
      views_(context, options),
      checkpoints_(context) {
  router.add({"POST", "/sandboxes/*/fork", Access::kKey, std::bind_front(&ForkApi::fork, this)});
}

Result<kruise::Order> ForkApi::order_like(const Object& sandbox, const Request& request) const {
  Json body = request.body;
  erase(body, {"count"});
  kruise::Order order;
  const Rules rules{.manner = request.manner, .longest_timeout = options_.longest_timeout};
  TRY_ASSIGN(const Duration lifetime, read_timeout(std::move(body), rules, 15s));
  if (lifetime == 0s) return fail(Code::kInvalid, "timeout: must be at least 1");
  order.lifetime = lifetime;
  order.owner = request.principal.key_id;
  order.quota = request.principal.quota;
  order.id_prefix = options_.id_prefix;
  order.labels = inheritance_in(sandbox.metadata()["labels"]);
  order.annotations = inheritance_in(sandbox.metadata()["annotations"]);
  order.annotations.emplace(kruise::kTemplateIdAnnotation, kruise::template_id_of(sandbox));
  return order;
}

Task<Reply> ForkApi::fork(Request& request) {
  const Time began = context_.executor.now();
  CO_TRY(conform_state_request(request.body, "fork"));
  const int64_t count = JsonView(request.body)["count"].integer(1);
  if (count < 1 || count > kMostForks) {
    co_return fail(Code::kInvalid, "count: must be from 1 to {}", kMostForks);
  }
  CO_TRY_ASSIGN(const ObjectPtr sandbox, co_await find_own(directory_, request));
  if (!kruise::is_alive(*sandbox, began)) co_return no_such_sandbox(request.arguments.at(0));
  if (kruise::is_paused(*sandbox)) {
    co_return fail(Code::kConflict, "the sandbox is paused: resume it, or take a snapshot");
  }
  CO_TRY_ASSIGN(kruise::Order order, order_like(*sandbox, request));
  if (std::ssize(context_.caches.of(kinds::sandbox()).all()) + count >
      static_cast<int64_t>(CreateApi::kMostSandboxes)) {
    co_return fail(Code::kExhausted, "that would be more than {} sandboxes, which is the limit",
                   CreateApi::kMostSandboxes);
  }
  CO_TRY_ASSIGN(const Subscription counted,
                cloning_.enter(request.principal.team, static_cast<size_t>(count)));
  CO_TRY(has_room_());

  kruise::CheckpointOrder wanted{.ttl = std::string(kForkCheckpointTtl)};
  wanted.labels.emplace(kruise::kNoTemplateLabel, "true");
  if (const std::string_view level = request.head().headers.get(kLevelHeader); !level.empty()) {
    wanted.contents.emplace_back(level);
  }
  const Result<ObjectPtr> taken = co_await checkpoints_.take(sandbox, std::move(wanted));
  if (!taken) co_return as_refusal(taken.error());
  const std::string level = (*taken)->status()["level"].string();
  // It is never stored: each clone has a copy of its spec.
  auto source = std::make_shared<Object>(kinds::sandbox_template().make((*taken)->key()));
  place(source->json(), {"metadata", "name"}) = sandbox->label(kruise::kTemplateLabel).empty()
                                                    ? "fork"
                                                    : sandbox->label(kruise::kTemplateLabel);
  CO_TRY_ASSIGN(place(source->json(), {"spec"}),
                kruise::clone_spec(context_, *sandbox, kruise::origin_in(**taken)));
  order.source = std::move(source);
  order.ready_by = context_.executor.now() + NewSandbox::kUsualPatience;

  JsonArray entries(static_cast<size_t>(count));
  std::vector<Task<Result<>>> clones;
  for (Json& entry : entries) clones.push_back(make_clone(request, order, entry));
  std::ignore = co_await run_in_waves(context_.executor, std::move(clones), kClonesAtOnce);
  // Its data stays for as long as a clone names it.
  std::ignore = co_await checkpoints_.cache().remove(*taken);
  for (Json& entry : entries) {
    if (!JsonView(entry)["sandbox"].present()) continue;
    place(entry, {"sandbox", "stateLevel"}) = level;
    request.subjects.push_back(JsonView(entry)["sandbox"]["sandboxID"].string());
  }
  net::Response response = net::json_response(201, Json(std::move(entries)));
  response.headers.set(kLevelHeader, level);
  co_return response;
}

Task<Result<>> ForkApi::make_clone(const Request& request, kruise::Order order, Json& entry) {
  const Result<ObjectPtr> clone = co_await allocator_.claim(std::move(order));
  if (clone) {
    place(entry, {"sandbox"}) = views_.connection(**clone, request.manner);
    place(entry, {"sandbox", "domain"}) = views_.domain(request);
  } else {
    place(entry, {"error"}) =
        JsonObject{{"code", http_status(clone.error().code)}, {"message", clone.error().message}};
  }
  co_return Result<>();
}

}  // namespace sandbar::manager
