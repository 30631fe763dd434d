#include "manager/member_api.h"

#include "base/envd.h"
#include "controllers/agent.h"
#include "controllers/opensandbox/member_pod.h"
#include "manager/sandbox_view.h"

namespace sandbar::manager {
namespace {

using opensandbox::Member;

// How long a connect waits for a member that is starting.
constexpr Duration kMemberStartTime = 30s;

// The SDKs need a date.
constexpr std::string_view kEndlessMember = "9999-12-31T00:00:00Z";

}  // namespace

MemberApi::MemberApi(const Context& context, opensandbox::Members& members, const Options& options,
                     Router& router)
    : context_(context), members_(members), options_(options) {
  const auto add = [&](const char* method, const char* pattern, auto handler) {
    router.add({.method = method,
                .pattern = pattern,
                .handler = std::bind_front(handler, this),
                .applies = [](const Request& request) {
                  return opensandbox::Members::is_member_id(request.arguments.at(0));
                }});
  };
  add("POST", "/sandboxes/*/connect", &MemberApi::connect);
  add("POST", "/v2/sandboxes/*/connect", &MemberApi::connect);
  add("GET", "/sandboxes/*", &MemberApi::get);
  add("DELETE", "/sandboxes/*", &MemberApi::refuse_change);
  add("POST", "/sandboxes/*/timeout", &MemberApi::refuse_change);
}

// Never from a cache that is behind: the pod may be another batch's by now.
Task<Result<Member>> MemberApi::member_in(const Request& request) {
  const std::string& id = request.arguments.at(0);
  const Error absent = fail(Code::kNotFound, "sandbox {} was not found", quote(id));
  const auto any = [](const Member& /*member*/) { return true; };
  const std::optional<Member> seen = co_await members_.seek(id, any);
  if (!seen || !request.principal.may_use(*seen->batch)) co_return absent;
  CO_TRY_ASSIGN(Member member, co_await members_.latest(seen->batch->key(), seen->index));
  if (member.id() != id) co_return absent;
  co_return member;
}

JsonObject MemberApi::identity(const Member& member, const Request& request) const {
  const std::string_view host = request.head().headers.get("Host");
  return {{"sandboxID", member.id()},
          {"templateID", member.batch->name()},
          {"clientID", "sandbar"},
          {"envdVersion", envd::kVersion},
          {"envdAccessToken", member.access_token(context_.vault)},
          {"domain", options_.domain.empty() ? domain_for(host) : options_.domain}};
}

Task<Reply> MemberApi::connect(Request& request) {
  const Time deadline = context_.executor.now() + kMemberStartTime;
  for (Duration pause = 5ms;; pause = std::min<Duration>(pause * 2, 1s)) {
    CO_TRY_ASSIGN(const Member member, co_await member_in(request));
    if (member.pod && !member.has_agent()) {
      co_return fail(Code::kConflict,
                     "pod {} runs no agent: annotate its template with sandbar.dev/agent",
                     quote(member.pod->name()));
    }
    Result<> told = fail(Code::kNotFound, "member {} of batch {} has no running pod", member.index,
                         quote(member.batch->name()));
    if (member.reachable()) {
      Json body = JsonObject{{"accessToken", member.access_token(context_.vault)}};
      place(body, {"envVars", "E2B_SANDBOX_ID"}) = member.id();
      told = co_await init_agent(context_, opensandbox::address_of(*member.pod, context_.vault),
                                 std::move(body));
    }
    if (told) {
      Json view = identity(member, request);
      place(view, {"trafficAccessToken"}) = member.traffic_token(context_.vault);
      co_return net::json_response(200, view);
    }
    if (context_.executor.now() >= deadline) co_return told.error();
    co_await sleep_for(context_.executor, pause);
  }
}

Task<Reply> MemberApi::get(Request& request) {
  CO_TRY_ASSIGN(const Member member, co_await member_in(request));
  if (!member.reachable()) {
    co_return fail(Code::kNotFound, "sandbox {} has no running agent", quote(member.id()));
  }
  Json blueprint;
  place(blueprint, {"template", "spec"}) = member.pod->spec().json();
  JsonObject view = identity(member, request);
  for (const auto& [name, value] : size_of(blueprint)) view[name] = value;
  view["state"] = "running";
  view["startedAt"] = format_time(member.batch->created());
  view["endAt"] = member.batch->spec()["expireTime"].text(kEndlessMember);
  view["metadata"] =
      JsonObject{{"batch", member.batch->name()}, {"index", std::to_string(member.index)}};
  // The Python SDK needs these two, even as null.
  view["pausedRetentionSeconds"] = nullptr;
  view["expiresAt"] = nullptr;
  co_return net::json_response(200, view);
}

Task<Reply> MemberApi::refuse_change(Request& request) {
  CO_TRY_ASSIGN(const Member member, co_await member_in(request));
  co_return fail(Code::kConflict,
                 "sandbox {} lives as long as its batch: delete, scale or expire batch {}",
                 quote(member.id()), quote(member.batch->name()));
}

}  // namespace sandbar::manager
