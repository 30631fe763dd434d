#include "objects/ingress.h"

#include <algorithm>

#include "base/envd.h"

namespace sandbar {
namespace {

constexpr std::string_view kPortVariable = "${PORT}";
constexpr size_t kLongestHostMask = 260;
constexpr size_t kMostHttpsPorts = 128;

// It goes into a header.
Result<> set_host_mask(Ingress& ingress, std::string_view mask) {
  if (mask.size() > kLongestHostMask) {
    return fail(Code::kInvalid, "it is longer than {} bytes", kLongestHostMask);
  }
  ingress.host_mask = mask;
  const std::string host = to_lower(ingress.host_for(1));
  const bool v6 = host.starts_with('[') && host.find(']') != std::string::npos;
  const size_t name_end = v6 ? host.find(']') + 1 : std::min(host.find(':'), host.size());
  const std::string name = v6 ? host.substr(1, name_end - 2) : host.substr(0, name_end);
  const std::string_view port = std::string_view(host).substr(name_end);
  const char* letters = v6 ? "0123456789abcdef:." : "0123456789abcdefghijklmnopqrstuvwxyz-_.";
  const bool good_name = !name.empty() && name.find_first_not_of(letters) == std::string::npos;
  const bool good_port = port.empty() || (port[0] == ':' && parse_number<uint16_t>(port.substr(1)));
  if (mask.empty() || (good_name && good_port)) return {};
  return fail(Code::kInvalid,
              "{} is not a host name in ASCII, with a port or without; {} may be in it",
              quote(mask), kPortVariable);
}

Result<> add_https_port(Ingress& ingress, std::string_view text) {
  const uint16_t port = parse_number<uint16_t>(text).value_or(0);
  if (port == 0) return fail(Code::kInvalid, "{} is not a port from 1 to 65535", quote(text));
  if (port == envd::kPort) return fail(Code::kInvalid, "{} is the agent's port", port);
  if (!ingress.speaks_tls(port)) ingress.https_ports.push_back(port);
  if (ingress.https_ports.size() <= kMostHttpsPorts) return {};
  return fail(Code::kInvalid, "at most {} ports are taken", kMostHttpsPorts);
}

}  // namespace

Result<Ingress> Ingress::from_request(JsonView network) {
  Ingress ingress;
  const Result<> masked = set_host_mask(ingress, network["maskRequestHost"].text());
  if (!masked) return masked.error().within("network.maskRequestHost");
  for (const JsonView port : network["httpsPorts"].items()) {
    const Result<> added = add_https_port(ingress, std::to_string(port.integer()));
    if (!added) return added.error().within("network.httpsPorts");
  }
  return ingress;
}

Result<Ingress> Ingress::of(const Object& sandbox) {
  Ingress ingress;
  const Result<> masked = set_host_mask(ingress, sandbox.annotation(kHostMaskAnnotation));
  if (!masked) return masked.error().within(kHostMaskAnnotation);
  for (const std::string_view port : split(sandbox.annotation(kHttpsPortsAnnotation), ',')) {
    const Result<> added = add_https_port(ingress, trim(port));
    if (!added) return added.error().within(kHttpsPortsAnnotation);
  }
  return ingress;
}

void Ingress::add_to_annotations(StringMap& annotations) const {
  if (!host_mask.empty()) annotations.emplace(kHostMaskAnnotation, host_mask);
  std::vector<std::string> ports(https_ports.size());
  std::ranges::transform(https_ports, ports.begin(), [](int port) { return std::to_string(port); });
  if (!ports.empty()) annotations.emplace(kHttpsPortsAnnotation, join(ports, ","));
}

void Ingress::add_to_view(Json& network) const {
  if (!host_mask.empty()) place(network, {"maskRequestHost"}) = host_mask;
  for (const uint16_t port : https_ports) place_array(network, {"httpsPorts"}).emplace_back(port);
}

std::string Ingress::host_for(uint16_t port) const {
  std::string host = host_mask;
  for (size_t at = 0; (at = host.find(kPortVariable, at)) != std::string::npos;) {
    host.replace(at, kPortVariable.size(), std::to_string(port));
  }
  return host;
}

bool Ingress::speaks_tls(uint16_t port) const { return std::ranges::count(https_ports, port) > 0; }

}  // namespace sandbar
