#include "controllers/agent_init.h"

#include "base/envd.h"
#include "net/http_client.h"
#include "objects/kruise.h"

namespace sandbar {
namespace {

constexpr Duration kInitTime = 10s;
constexpr size_t kMostInitReplyBytes = 4096;

}  // namespace

AgentInit::AgentInit(const Context& context)
    : context_(context), sandboxes_(context.caches.of(kinds::sandbox())) {
  listening_ = sandboxes_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
    if (!after) told_.erase(std::string(before->uid()));
  });
}

Task<Result<>> AgentInit::ensure(ObjectPtr sandbox, PodAddress pod, int64_t restarts) {
  const std::string run = fmt::format("{}/{}", pod.uid, restarts);
  if (const auto told = told_.find(sandbox->uid()); told != told_.end() && told->second == run) {
    co_return Result<>();
  }
  CO_TRY(co_await with_timeout(context_.executor, kInitTime, "initialise the sandbox's agent",
                               send(sandbox, pod)));
  if (const ObjectPtr now = sandboxes_.find(sandbox->key()); now && now->uid() == sandbox->uid()) {
    told_[std::string(sandbox->uid())] = run;
  }
  co_return Result<>();
}

Result<std::string> AgentInit::request_body(const Object& sandbox) const {
  Json body = JsonObject();
  Json& env = place(body, {"envVars"});
  env = JsonObject{{"E2B_SANDBOX", "true"},
                   {"E2B_SANDBOX_ID", kruise::id_of(sandbox)},
                   {"E2B_TEMPLATE_ID", kruise::template_id_of(sandbox)}};
  if (const std::string_view sealed = sandbox.annotation(kruise::kEnvAnnotation); !sealed.empty()) {
    const auto text = context_.vault.unseal(sealed, sandbox.annotation(kruise::kLockAnnotation));
    if (!text) return text.error().within(kruise::kEnvAnnotation);
    TRY_ASSIGN(const Json own, parse_json(*text));
    for (const auto& [name, value] : JsonView(own).fields()) place(env, {name}) = value;
  }
  if (const std::string token = context_.vault.access_token(sandbox); !token.empty()) {
    place(body, {"accessToken"}) = token;
  }
  return to_json(body);
}

Task<Result<>> AgentInit::send(ObjectPtr sandbox, PodAddress pod) {
  CO_TRY_ASSIGN(const std::string body, request_body(*sandbox));
  net::RequestHead request{.method = "POST", .target = "/init"};
  request.headers.add("Content-Type", "application/json");
  request.headers.add(envd::kInitHeader, context_.vault.init_secret(*sandbox));
  auto stream = co_await context_.pods.dial(pod, envd::kPort);
  if (!stream) co_return stream.error().within("reach the sandbox's agent");
  CO_TRY_ASSIGN(const net::Response reply,
                co_await net::round_trip(**stream, std::move(request), body, kMostInitReplyBytes));
  if (reply.status / 100 == 2) {
    // The owner's first request is about to come, and this spares it a dial.
    if (!reply.headers.lists("Connection", "close")) {
      net::ConnectionPool::Visit(context_.connections, pod.uid, envd::kPort)
          .keep(std::move(*stream));
    }
    co_return Result<>();
  }
  co_return fail(Code::kInternal, "the sandbox's agent refused its initialisation with {}: {}",
                 reply.status, quote(reply.body));
}

}  // namespace sandbar
