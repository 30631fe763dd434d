#include "simulation/agents.h"

namespace sandbar::simulation {
namespace {

constexpr Duration kLongestHook = 1s;

std::string reply_with(std::string_view body) {
  return fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
}

}  // namespace

Agents::Agents(Stage& stage) : stage_(stage) {
  stage.node.agent = std::bind_front(&Agents::answer, this);
}

Task<std::string> Agents::answer(std::string pod_uid, std::string request) {
  if (!stage_.node.machines.contains(pod_uid)) co_return "";
  const std::string body = request.substr(request.find("\r\n\r\n"));
  if (request.starts_with("POST /process.Process/Start")) {
    co_return co_await run_hook(pod_uid, body.find("backup") != std::string::npos);
  }
  if (request.starts_with("POST /init")) {
    const Json init = json(body);
    if (const JsonView token = JsonView(init)["accessToken"]; token.present()) {
      stage_.trace(fmt::format("pod {} is given the token {}", pod_uid, token.text()));
      of(pod_uid).token = token.text();
    }
  }
  co_return reply_with("{}");
}

Task<std::string> Agents::run_hook(std::string pod_uid, bool is_backup) {
  co_await sleep_for(stage_.executor, stage_.dice.up_to(kLongestHook));
  if (!stage_.node.machines.contains(pod_uid)) co_return "";
  const bool fails = stage_.dice.one_in(stage_.faults.failed_hook);
  stage_.trace(fmt::format("pod {}: {} {}", pod_uid, is_backup ? "backup" : "restore",
                           fails ? "fails" : "succeeds"));
  if (fails) {
    stage_.count("faults: failed hooks");
  } else {
    (is_backup ? of(pod_uid).backed_up : of(pod_uid).restored) = true;
  }
  const std::string end = fmt::format(R"({{"event":{{"end":{{"exitCode":{}}}}}}})", fails ? 1 : 0);
  co_return reply_with(std::string(4, '\0') + static_cast<char>(end.size()) + end);
}

}  // namespace sandbar::simulation
