#include "manager/batch_api.h"

#include <algorithm>

#include "base/task_protocol.h"
#include "controllers/kruise/blueprint.h"
#include "controllers/opensandbox/member_pod.h"
#include "net/http_client.h"
#include "objects/opensandbox.h"

namespace sandbar::manager {
namespace {

using opensandbox::Member;

constexpr Duration kLongestBatchWait = 30s;
constexpr Duration kExecutorSilence = 30s;
constexpr uint64_t kMostOutputBytes = uint64_t{128} << 20U;
constexpr size_t kMostBatchesOfATeam = 1'000;
constexpr int64_t kMostMembersOfATeam = 20'000;

Result<> check_room_for_batch(const Object& batch, const Cache& batches) {
  size_t count = 1;
  int64_t members = batch.spec()["replicas"].integer();
  for (auto one = batches.all().lower_bound({std::string(batch.ns()), ""});
       one != batches.all().end() && one->first.ns == batch.ns(); ++one) {
    if (one->first.name == batch.name()) return {};  // A repeat, which is to be told of that.
    ++count;
    members += one->second->spec()["replicas"].integer();
  }
  if (count <= kMostBatchesOfATeam && members <= kMostMembersOfATeam) return {};
  return fail(Code::kExhausted, "a team has at most {} batches, with {} members in all",
              kMostBatchesOfATeam, kMostMembersOfATeam);
}

Result<std::string> namespace_in(const Request& request) {
  std::string ns = request.head().parameter("namespace").value_or(request.principal.team);
  if (request.principal.admin || ns == request.principal.team) return ns;
  return fail(Code::kForbidden, "this key cannot use namespace {}", quote(ns));
}

Result<Key> batch_key_in(const Request& request) {
  TRY_ASSIGN(std::string ns, namespace_in(request));
  return Key{std::move(ns), request.arguments.at(0)};
}

// Why a pod is not getting on, if it has said.
std::string trouble_of(const Object& pod) {
  const opensandbox::PodFacts facts(pod);
  if (!facts.trouble.reason.empty()) {
    return fmt::format("{}: {}", facts.trouble.reason, facts.trouble.message);
  }
  const JsonView scheduled = find_condition(pod.status(), "PodScheduled");
  if (scheduled["status"].text() == "False") return scheduled["message"].string();
  return facts.finished ? "its containers have ended" : "";
}

Json member_view(const Member& member) {
  Json view = JsonObject{{"index", member.index},
                         {"sandboxID", member.id()},
                         {"ready", member.pod && condition_holds(member.pod->status(), "Ready")}};
  if (member.pod) {
    place(view, {"pod"}) = member.pod->name();
    if (const std::string trouble = trouble_of(*member.pod); !trouble.empty()) {
      place(view, {"trouble"}) = trouble;
    }
  }
  if (opensandbox::has_tasks(*member.batch)) {
    place(view, {"task"}) = opensandbox::task_record_of(*member.batch, member.index).json();
  }
  return view;
}

Task<Result<net::ResponseHead>> answer_to(net::Call& call) {
  CO_TRY(co_await call.finish());
  co_return co_await call.response();
}

// Only the bytes are passed on: an executor is as hostile as its sandbox.
Task<Reply> relay_output(Executor& executor, net::Call& call, net::Exchange& exchange) {
  CO_TRY_ASSIGN(
      const net::ResponseHead head,
      co_await with_timeout(executor, kExecutorSilence, "ask for output", answer_to(call)));
  if (head.status != 200 || head.length.value_or(UINT64_MAX) > kMostOutputBytes) {
    co_return fail(Code::kNotFound, "the executor gives no output for this task: it answered {}",
                   head.status);
  }
  net::Headers headers;
  headers.add("Content-Type", "application/octet-stream");
  headers.add("X-Content-Type-Options", "nosniff");
  for (Result<> sent = co_await exchange.start(200, std::move(headers), head.length); sent;) {
    const auto piece = co_await with_timeout(executor, kExecutorSilence, "read", call.read());
    if (!piece) break;
    if (piece->empty()) {
      std::ignore = co_await exchange.finish();
      break;
    }
    sent = co_await exchange.write(*piece);
  }
  co_return net::Response{.status = 0};
}

}  // namespace

BatchApi::BatchApi(const Context& context, opensandbox::Members& members, Options options,
                   Router& router)
    : context_(context),
      members_(members),
      options_(std::move(options)),
      changed_(context.executor) {
  if (options_.has_templates) templates_.emplace(context);
  listening_ = members.batches().listen(
      [this](const ObjectPtr& /*before*/, const ObjectPtr& /*after*/) { changed_.notify(); });
  using std::bind_front;
  const std::string root = "/sandbar/v1/batches";
  router.add({"POST", root, Access::kKey, bind_front(&BatchApi::create, this)});
  router.add({"GET", root + "/*", Access::kKey, bind_front(&BatchApi::get, this)});
  router.add({"DELETE", root + "/*", Access::kKey, bind_front(&BatchApi::remove, this)});
  router.add(
      {"GET", root + "/*/tasks/*/logs", Access::kKey, bind_front(&BatchApi::send_output, this)});
}

Json BatchApi::view_of(const ObjectPtr& batch) const {
  Json view = JsonObject{{"name", batch->name()},
                         {"revision", std::to_string(batch->version())},
                         {"deleting", batch->deleting()}};
  if (condition_holds(batch->status(), opensandbox::kBlockedCondition)) {
    place(view, {"blocked"}) =
        find_condition(batch->status(), opensandbox::kBlockedCondition)["message"].text();
  }
  JsonArray& members = place_array(view, {"members"});
  for (size_t index = 0; index < members_.count(batch); ++index) {
    members.push_back(member_view(members_.at(batch, index)));
  }
  return view;
}

Task<Result<Object>> BatchApi::make_batch(const Request& request, BatchRequest wanted) {
  CO_TRY_ASSIGN(const std::string ns, namespace_in(request));
  const Time now = context_.executor.now();
  if (!wanted.pool.empty()) {
    const Key key{ns, wanted.pool};
    CO_TRY_ASSIGN(const ObjectPtr pool,
                  co_await context_.caches.store().get(opensandbox::pool_kind(), key));
    co_return batch_from_pool(std::move(wanted), *pool, now);
  }
  if (!templates_) {
    co_return fail(Code::kInvalid, "this server has no templates, without the kruise dialect");
  }
  // A pod may use its namespace's Secrets, so the template must be of the same one.
  const Principal team{.team = ns};
  CO_TRY_ASSIGN(const ObjectPtr source, templates_->find(team, wanted.template_id));
  CO_TRY_ASSIGN(const Json blueprint,
                kruise::blueprint_of(*source, context_.caches.of(kinds::sandbox_template())));
  const bool embedded = context_.pods.images() != nullptr;
  co_return batch_from_template(wanted, ns, blueprint, request.principal, embedded, now);
}

Task<Reply> BatchApi::create(Request& request) {
  if (!request.principal.quota.limits.empty()) {
    co_return fail(Code::kForbidden,
                   "a key with a quota cannot make batches, which no quota counts");
  }
  CO_TRY_ASSIGN(BatchRequest wanted, BatchRequest::read(std::move(request.body)));
  CO_TRY(options_.has_room());
  CO_TRY_ASSIGN(Object batch, co_await make_batch(request, std::move(wanted)));
  batch.set_annotation(kBatchOwnerAnnotation, request.principal.key_id);
  CO_TRY(check_room_for_batch(batch, members_.batches()));
  CO_TRY(opensandbox::check_batch(batch));
  CO_TRY_ASSIGN(const ObjectPtr made, co_await members_.batches().create(std::move(batch)));
  request.subjects.push_back(made->key().to_string());
  co_return net::json_response(201, view_of(made));
}

Task<Result<ObjectPtr>> BatchApi::batch_at(Key key) {
  if (ObjectPtr cached = members_.batches().find(key)) co_return cached;
  co_return co_await members_.latest_batch(std::move(key));
}

Task<Result<>> BatchApi::until_changed(ObjectPtr batch) {
  const Key key = batch->key();
  while (members_.batches().find(key) == batch) co_await changed_.wait();
  co_return Result<>();
}

Task<Reply> BatchApi::get(Request& request) {
  CO_TRY_ASSIGN(const Key key, batch_key_in(request));
  const auto after = parse_number<uint64_t>(request.head().parameter("after").value_or("0"));
  const auto seconds = parse_number<uint32_t>(request.head().parameter("wait").value_or("30"));
  if (!after || !seconds) co_return fail(Code::kInvalid, "after and wait must be whole numbers");
  CO_TRY_ASSIGN(ObjectPtr batch, co_await batch_at(key));
  if (batch->version() <= *after) {
    std::ignore = co_await with_timeout(
        context_.executor, std::min<Duration>(*seconds * 1s, kLongestBatchWait), "wait",
        first_of(context_.executor, until_changed(batch), until_client_leaves(request)));
    CO_TRY_ASSIGN(batch, co_await batch_at(key));
  }
  co_return net::json_response(200, view_of(batch));
}

Task<Reply> BatchApi::remove(Request& request) {
  CO_TRY_ASSIGN(const Key key, batch_key_in(request));
  CO_TRY_ASSIGN(const ObjectPtr batch, co_await batch_at(key));
  if (!batch->metadata()["annotations"][kBatchOwnerAnnotation].present()) {
    co_return fail(Code::kForbidden, "batch {} was applied as an object: delete it as one",
                   quote(key.name));
  }
  request.subjects.push_back(key.to_string());
  CO_TRY(co_await members_.batches().remove(batch));
  co_return net::Response{.status = 204};
}

Task<Reply> BatchApi::send_output(Request& request) {
  CO_TRY_ASSIGN(const Key key, batch_key_in(request));
  const auto index = parse_number<size_t>(request.arguments.at(1));
  const auto offset = parse_number<uint64_t>(request.head().parameter("offset").value_or("0"));
  const std::string stream = request.head().parameter("stream").value_or("stdout");
  if (!index || !offset || (stream != "stdout" && stream != "stderr")) {
    co_return fail(Code::kInvalid,
                   "the index and offset must be whole numbers, and stream stdout or stderr");
  }
  const auto holds_task = [](const Member& member) {
    return member.pod &&
           member.pod->uid() == opensandbox::task_record_of(*member.batch, member.index).pod_uid;
  };
  CO_TRY_ASSIGN(const ObjectPtr batch, co_await batch_at(key));
  Member member = members_.at(batch, *index);
  if (!holds_task(member)) {
    CO_TRY_ASSIGN(member, co_await members_.latest(key, *index));
  }
  if (!holds_task(member)) {
    co_return fail(Code::kNotFound, "task {} has not begun, or its pod has gone", *index);
  }

  net::RequestHead ask{
      .method = "GET",
      .target = fmt::format("/tasks/{}/logs?stream={}&offset={}",
                            opensandbox::indexed_name(*batch, *index), stream, *offset)};
  ask.headers.add("Host", "localhost");
  ask.headers.add(task_protocol::kKeyHeader, opensandbox::task_key_of(*member.pod, context_.vault));
  auto executor =
      co_await with_timeout(context_.executor, kExecutorSilence, "dial",
                            context_.pods.dial(opensandbox::address_of(*member.pod, context_.vault),
                                               task_protocol::kPort));
  if (!executor)
    co_return fail(Code::kUnavailable, "reach the executor: {}", executor.error().message);
  net::Call call(context_.executor, **executor, ask, 0);
  co_return co_await relay_output(context_.executor, call, request.exchange);
}

}  // namespace sandbar::manager
