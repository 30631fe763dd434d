#include "store/cluster_state/probes.h"

#include <algorithm>

#include "base/envd.h"
#include "base/state_protocol.h"
#include "objects/patch.h"

namespace sandbar {
namespace {

// 0 if the probe would not be the same after a redirect.
int64_t redirectable_port(JsonView container) {
  const JsonView get = container["livenessProbe"]["httpGet"];
  const auto is_dropped = [](JsonView header) {
    const std::string name = to_lower(header["name"].text());
    return name == "host" || name == "authorization" || name == "cookie";
  };
  if (!get["host"].text().empty() || std::ranges::any_of(get["httpHeaders"].items(), is_dropped)) {
    return 0;
  }
  if (get["port"].text().empty()) return get["port"].integer();
  return find_named(container["ports"], get["port"].text())["containerPort"].integer();
}

}  // namespace

void route_liveness_through_agent(Json& container, std::string_view agent) {
  const JsonView probe = JsonView(container)["livenessProbe"];
  const int64_t port = redirectable_port(container);
  if (const auto own = probe["exec"]["command"].strings(); !own.empty() && own.front() != agent) {
    JsonArray& command = place_array(container, {"livenessProbe", "exec", "command"});
    command.insert(command.begin(), {agent, state_protocol::kUnlessFrozenOption, "--"});
  } else if (port != 0 && port != envd::kPort) {
    std::string_view path = probe["httpGet"]["path"].text();
    if (path.starts_with('/')) path.remove_prefix(1);
    const std::string routed =
        fmt::format("{}{}/{}/{}", state_protocol::kLivePrefix,
                    to_lower(probe["httpGet"]["scheme"].text("HTTP")), port, path);
    Json& get = place(container, {"livenessProbe", "httpGet"});
    place(get, {"path"}) = routed;
    place(get, {"port"}) = envd::kPort;
    place(get, {"scheme"}) = "HTTP";
  }
}

bool outlives_freezing(JsonView container) {
  const JsonView probe = container["livenessProbe"];
  return probe.fields().empty() || probe["exec"].present() || redirectable_port(container) != 0 ||
         probe["tcpSocket"]["port"].integer() == envd::kPort;
}

}  // namespace sandbar
