#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace sandbar {

// What one sandbox, or many together, take of a quota.
struct Footprint {
  int64_t sandboxes = 0;
  int64_t cpu_millis = 0;
  int64_t memory_mib = 0;

  // Of one sandbox with this blueprint or spec: the sum of its containers' limits.
  static Footprint of(JsonView blueprint);
  Footprint& operator+=(const Footprint& other);
  bool operator==(const Footprint&) const = default;
};

struct QuotaUsage {
  Footprint all;
  Footprint running;  // Without those that are paused.
};

// The most that an API key's sandboxes may take.
struct Quota {
  enum class Dimension : uint8_t { kSandboxes, kCpu, kMemory };
  struct Limit {
    Dimension dimension = Dimension::kSandboxes;
    bool running_only = false;
    int64_t most = 0;
  };

  // The id of the key that was given the quota. Keys that it makes share it.
  std::string account;
  std::vector<Limit> limits;  // None for no quota.

  // From OpenKruise's form, {limits: [{dimension, scope, limit}]}, which may be absent.
  static Result<Quota> read(JsonView spec, std::string account);
  [[nodiscard]] Json spec() const;

  // Refuses a blueprint that leaves unlimited what the quota counts.
  [[nodiscard]] Result<> check_measurable(JsonView blueprint) const;
  // Fails with kExhausted if one more running sandbox would pass a limit. One that `exists` is
  // among `used.all` already.
  [[nodiscard]] Result<> check_room(const QuotaUsage& used, const Footprint& wanted,
                                    bool exists) const;
};

// Whether the error is check_room's.
bool is_over_quota(const Error& error);

}  // namespace sandbar
