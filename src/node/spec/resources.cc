#include "node/spec/resources.h"

#include <algorithm>

#include "node/spec/capabilities.h"
#include "objects/quantity.h"

namespace sandbar::node {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20U;
constexpr int64_t kTebibyte = int64_t{1} << 40U;

struct Resource {
  std::string_view name;
  int64_t least;
  int64_t most;
  std::string_view range;
  Result<int64_t> (*read)(JsonView) = quantity_units;
};

constexpr Resource kMemoryResource{"memory", 4 * kMebibyte, 1024 * kTebibyte, "4Mi to 1Pi"};
constexpr Resource kCpuResource{"cpu", 1, 10'000'000, "1m to 10000", quantity_millis};
constexpr Resource kDiskResource{"ephemeral-storage", kLeastDiskBytes, kTebibyte, "4Mi to 1Ti"};
constexpr Resource kPidsResource{kProcessesResource, 1, 8192, "1 to 8192"};

// Where there is no limit: `fallback`, or the request if that is more.
Result<int64_t> limit_of(JsonView container, const Resource& resource, int64_t fallback) {
  const JsonView limit = container["resources"]["limits"][resource.name];
  const JsonView named =
      limit.present() ? limit : container["resources"]["requests"][resource.name];
  if (!named.present()) return fallback;
  TRY_ASSIGN(int64_t amount, resource.read(named));
  if (!limit.present()) amount = std::max(amount, fallback);
  if (amount >= resource.least && amount <= resource.most) return amount;
  return fail(Code::kInvalid, "resources: {} must be from {}", resource.name, resource.range);
}

}  // namespace

std::vector<JsonView> containers_of(JsonView pod_spec) {
  std::vector<JsonView> containers;
  for (const char* list : {"initContainers", "containers"}) {
    for (const JsonView container : pod_spec[list].items()) containers.push_back(container);
  }
  return containers;
}

Result<Limits> limits_of(JsonView container) {
  Limits limits;
  TRY_ASSIGN(limits.memory_bytes, limit_of(container, kMemoryResource, limits.memory_bytes));
  TRY_ASSIGN(limits.cpu_millis, limit_of(container, kCpuResource, limits.cpu_millis));
  TRY_ASSIGN(limits.processes, limit_of(container, kPidsResource, limits.processes));
  limits.cpu_request_millis = std::min(limits.cpu_request_millis, limits.cpu_millis);
  if (const JsonView request = container["resources"]["requests"]["cpu"]; request.present()) {
    TRY_ASSIGN(const int64_t millis, quantity_millis(request));
    limits.cpu_request_millis = std::min(millis, limits.cpu_millis);
  }
  return limits;
}

bool resize_needs_restart(JsonView container, JsonView held) {
  return std::ranges::any_of(container["resizePolicy"].items(), [&](JsonView policy) {
    const std::string_view name = policy["resourceName"].text();
    const auto differs = [&](std::string_view list) {
      return container["resources"][list][name].json() != held[list][name].json();
    };
    return policy["restartPolicy"].text() == "RestartContainer" &&
           (differs("limits") || differs("requests"));
  });
}

Result<Shape> shape_of(JsonView pod_spec) {
  Shape shape{.disk_bytes = 0,
              .own_users = !pod_spec["hostUsers"].flag(),
              .own_network = !pod_spec["hostNetwork"].flag()};
  for (const JsonView container : containers_of(pod_spec)) {
    const JsonView resources = container["resources"];
    const bool limited = resources["limits"][kDiskResource.name].present();
    if (resources["requests"][kDiskResource.name].present() || limited) {
      TRY_ASSIGN(const int64_t bytes, limit_of(container, kDiskResource, kDiskResource.least));
      shape.disk_bytes += bytes;
    }
    TRY_ASSIGN(const uint64_t capabilities, capabilities_of(container["securityContext"]));
    // Such capabilities would mean next to nothing in a user namespace.
    if (needs_privilege(capabilities)) shape.own_users = false;
  }
  // A sidecar's small limit must not become the first container's.
  if (!pod_spec["containers"].at(0)["resources"]["limits"][kDiskResource.name].present()) {
    shape.disk_bytes = std::max(shape.disk_bytes, kDefaultDiskBytes);
  }
  return shape;
}

}  // namespace sandbar::node
