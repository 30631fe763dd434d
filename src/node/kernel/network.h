#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace sandbar::node {

// The router's own address, and every pod's way out.
inline constexpr std::string_view kRouterIp = "10.231.0.1";

// The address of the pod with this number, which is below 65,000.
std::string pod_ip(unsigned number);

// A new network namespace that refuses all that pods send it. It lasts as long as the descriptor.
Result<Fd> make_router();

// Joins the pod's namespace to the router by a veth pair, `link` there and eth0 in the pod. The
// pair goes with the pod's namespace. `id_base` is the host's id of the pod's root.
Result<> connect_pod(int router, int pod, const std::string& link, const std::string& ip,
                     unsigned id_base);

}  // namespace sandbar::node
