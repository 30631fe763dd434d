#include "objects/quota.h"

#include <algorithm>
#include <array>

#include "objects/quantity.h"
#include "objects/schema.h"
#include "objects/yaml.h"

namespace sandbar {
namespace {

constexpr std::string_view kOverQuota = "the API key's quota ";
// No sum of these overflows.
constexpr int64_t kLargestQuotaAmount = int64_t{1} << 40U;

struct QuotaAxis {
  std::string_view name;
  std::string_view resource;
  std::string_view unit;
  int64_t Footprint::* amount;
};
// In the order of Quota::Dimension.
constexpr std::array<QuotaAxis, 3> kQuotaAxes{{
    {"sandbox.count", "", "sandboxes", &Footprint::sandboxes},
    {"limits.cpu", "cpu", "millicores", &Footprint::cpu_millis},
    {"limits.memory", "memory", "MiB", &Footprint::memory_mib},
}};

const QuotaAxis& axis_of(const Quota::Limit& limit) {
  return kQuotaAxes.at(static_cast<size_t>(limit.dimension));
}

int64_t bounded_amount(const Result<int64_t>& amount, int64_t unit) {
  if (!amount) return 0;
  return std::min(*amount / unit + (*amount % unit != 0 ? 1 : 0), kLargestQuotaAmount);
}

}  // namespace

Footprint Footprint::of(JsonView blueprint) {
  Footprint sum{.sandboxes = 1};
  for (const JsonView container : blueprint["template"]["spec"]["containers"].items()) {
    const JsonView limits = container["resources"]["limits"];
    sum.cpu_millis += bounded_amount(quantity_millis(limits["cpu"]), 1);
    sum.memory_mib += bounded_amount(quantity_units(limits["memory"]), int64_t{1} << 20U);
  }
  return sum;
}

Footprint& Footprint::operator+=(const Footprint& other) {
  for (const QuotaAxis& axis : kQuotaAxes) {
    this->*axis.amount += std::clamp<int64_t>(other.*axis.amount, 0, kLargestQuotaAmount);
  }
  return *this;
}

Result<Quota> Quota::read(JsonView spec, std::string account) {
  static const Json kSchema = expand_schema(parse_yaml(R"(
limits: [{dimension!: string, scope!: all|running, limit!: integer}]
)")
                                                .value()
                                                .at(0));
  Quota quota;
  if (!spec.present()) return quota;
  Json checked = spec.json();
  TRY(conform(checked, kSchema, "quota"));
  for (const JsonView entry : spec["limits"].items()) {
    const std::string_view name = entry["dimension"].text();
    const auto* axis = std::ranges::find(kQuotaAxes, name, &QuotaAxis::name);
    if (axis == kQuotaAxes.end()) {
      return fail(Code::kInvalid, "quota: {} is none of sandbox.count, limits.cpu, limits.memory",
                  quote(name));
    }
    const Limit limit{static_cast<Dimension>(axis - kQuotaAxes.begin()),
                      entry["scope"].text() == "running", entry["limit"].integer()};
    if (limit.most < 0) return fail(Code::kInvalid, "quota: {} must not be negative", name);
    if (std::ranges::any_of(quota.limits, [&limit](const Limit& other) {
          return other.dimension == limit.dimension && other.running_only == limit.running_only;
        })) {
      return fail(Code::kInvalid, "quota: {} is given twice for one scope", name);
    }
    quota.limits.push_back(limit);
  }
  if (!quota.limits.empty()) quota.account = std::move(account);
  return quota;
}

Json Quota::spec() const {
  Json spec;
  JsonArray& entries = place_array(spec, {"limits"});
  for (const Limit& limit : limits) {
    entries.emplace_back(JsonObject{{"dimension", axis_of(limit).name},
                                    {"scope", limit.running_only ? "running" : "all"},
                                    {"limit", limit.most}});
  }
  return spec;
}

Result<> Quota::check_measurable(JsonView blueprint) const {
  const JsonView given = blueprint["template"]["spec"]["containers"].at(0)["resources"]["limits"];
  for (const Limit& limit : limits) {
    const QuotaAxis& axis = axis_of(limit);
    if (axis.resource.empty() || given[axis.resource].present()) continue;
    return fail(Code::kInvalid,
                "the API key has a quota of {}, and the template sets no such limit: give it one, "
                "or ask for cpuCount and memoryMB",
                axis.name);
  }
  return {};
}

Result<> Quota::check_room(const QuotaUsage& used, const Footprint& wanted, bool exists) const {
  for (const Limit& limit : limits) {
    if (exists && !limit.running_only) continue;
    const QuotaAxis& axis = axis_of(limit);
    const int64_t taken = (limit.running_only ? used.running : used.all).*axis.amount;
    if (taken + wanted.*axis.amount <= limit.most) continue;
    return fail(Code::kExhausted, "{}of {} {}{} has no room: {} in use, and {} asked for",
                kOverQuota, limit.most, axis.unit, limit.running_only ? " running" : "", taken,
                wanted.*axis.amount);
  }
  return {};
}

bool is_over_quota(const Error& error) {
  return error.code == Code::kExhausted && error.message.find(kOverQuota) != std::string::npos;
}

}  // namespace sandbar
