#include "controllers/agent.h"

#include "base/digest.h"
#include "base/encoding.h"
#include "base/envd.h"
#include "net/http_client.h"
#include "objects/patch.h"
#include "objects/pod.h"

namespace sandbar {
namespace {

constexpr Duration kInitTime = 10s;
constexpr size_t kMostInitReplyBytes = 4096;

Task<Result<>> send_init(Context context, PodAddress pod, Json settings) {
  const std::string body = to_json(settings);
  const std::string token = JsonView(settings)["accessToken"].string();
  net::RequestHead request{.method = "POST", .target = "/init"};
  request.headers.add("Content-Type", "application/json");
  request.headers.add(envd::kInitHeader, pod.agent_secret);
  // E2B's own envd takes no second init without the token that the first gave it.
  if (!token.empty()) request.headers.add(envd::kTokenHeader, token);
  auto stream = co_await context.pods.dial(pod, envd::kPort);
  if (!stream) co_return stream.error().within("reach the sandbox's agent");
  CO_TRY_ASSIGN(const net::Response reply,
                co_await net::round_trip(**stream, std::move(request), body, kMostInitReplyBytes));
  if (reply.status / 100 != 2) {
    co_return fail(Code::kInternal, "the sandbox's agent refused its initialisation with {}: {}",
                   reply.status, quote(reply.body));
  }
  // The owner's first request is about to come, and this spares it a dial.
  if (!reply.headers.lists("Connection", "close")) {
    net::ConnectionPool::Visit(context.connections, pod.uid, envd::kPort).keep(std::move(*stream));
  }
  co_return Result<>();
}

}  // namespace

void add_agent(const PodHost& host, Object& pod, std::string_view container,
               std::string_view secret) {
  const std::string name(container);  // It may be a view of what is changed here.
  erase(pod.json(), {"metadata", "annotations", pod::kAgentAnnotation});
  for (Json& entry : place_array(pod.json(), {"spec", "containers"})) {
    if (name.empty() || JsonView(entry)["name"].text() != name) continue;
    JsonArray& env = place_array(entry, {"env"});
    erase_named(env, envd::kInitDigestVariable);
    env.emplace_back(
        JsonObject{{"name", envd::kInitDigestVariable}, {"value", to_hex(sha256(secret))}});
    pod.set_annotation(pod::kAgentAnnotation, name);
    host.install_agent(pod);
    return;
  }
}

Task<Result<>> init_agent(Context context, PodAddress pod, Json body) {
  return with_timeout(context.executor, kInitTime, "initialise the sandbox's agent",
                      send_init(context, std::move(pod), std::move(body)));
}

}  // namespace sandbar
