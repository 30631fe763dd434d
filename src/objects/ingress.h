#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "objects/object.h"

namespace sandbar {

// On a Sandbox. The second is a list with commas.
inline constexpr std::string_view kHostMaskAnnotation = "sandbar.dev/mask-request-host";
inline constexpr std::string_view kHttpsPortsAnnotation = "sandbar.dev/https-ports";

// How requests are passed to a sandbox's ports, but for its agent's.
struct Ingress {
  std::string host_mask;  // The Host that they get, with ${PORT}. Empty for the client's.
  std::vector<uint16_t> https_ports;

  // From the `network` of E2B's API. An error names the field.
  static Result<Ingress> from_request(JsonView network);
  // An error names the annotation.
  static Result<Ingress> of(const Object& sandbox);

  void add_to_annotations(StringMap& annotations) const;
  void add_to_view(Json& network) const;
  // Empty if there is no mask.
  [[nodiscard]] std::string host_for(uint16_t port) const;
  [[nodiscard]] bool speaks_tls(uint16_t port) const;
  bool operator==(const Ingress&) const = default;
};

}  // namespace sandbar
