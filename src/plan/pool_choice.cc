#include "plan/pool_choice.h"

#include <algorithm>
#include <array>

#include "objects/opensandbox.h"
#include "objects/patch.h"
#include "objects/quantity.h"

namespace sandbar::plan {
namespace {

constexpr std::array<std::string_view, 4> kPoolFilters{"image", "resource", "nodeselector",
                                                       "labelselector"};
constexpr size_t kMostPoolsNamed = 8;

JsonView pod_spec_in(const Object& object) { return object.spec()["template"]["spec"]; }

bool shares_an_image(JsonView asked, JsonView offered) {
  bool any_asked = false;
  for (const JsonView container : asked["containers"].items()) {
    const std::string_view image = container["image"].text();
    if (image.empty()) continue;
    any_asked = true;
    for (const JsonView other : offered["containers"].items()) {
      if (other["image"].text() == image) return true;
    }
  }
  return !any_asked;
}

std::map<std::string, double> summed_requests(JsonView pod) {
  std::map<std::string, double> sums;
  for (const JsonView container : pod["containers"].items()) {
    for (const auto& [name, amount] : container["resources"]["requests"].fields()) {
      const auto millis = quantity_millis(amount);
      sums[name] += millis ? static_cast<double>(*millis) : 0;
    }
  }
  return sums;
}

bool has_the_resources(JsonView asked, JsonView offered) {
  const auto present = summed_requests(offered);
  return std::ranges::all_of(summed_requests(asked), [&present](const auto& request) {
    return present.contains(request.first) && present.at(request.first) >= request.second;
  });
}

bool meets_requirement(const StringMap& labels, JsonView requirement) {
  const auto label = labels.find(requirement["key"].text());
  const std::string_view test = requirement["operator"].text();
  if (label == labels.end()) return test == "NotIn" || test == "DoesNotExist";
  const std::vector<std::string> values = requirement["values"].strings();
  if (test == "In" || test == "NotIn") {
    return (std::ranges::count(values, label->second) > 0) == (test == "In");
  }
  const auto own = parse_number<int64_t>(label->second);
  const auto bound = parse_number<int64_t>(requirement["values"].at(0).text());
  if (test == "Gt") return own && bound && *own > *bound;
  if (test == "Lt") return own && bound && *own < *bound;
  return test == "Exists";
}

bool is_on_the_nodes(JsonView asked, const Object& pool) {
  StringMap labels = pod_spec_in(pool)["nodeSelector"].string_map();
  labels.merge(pool.metadata()["labels"].string_map());
  if (!std::ranges::includes(labels, asked["nodeSelector"].string_map())) return false;
  const JsonArray& terms =
      asked["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
           ["nodeSelectorTerms"]
               .items();
  return terms.empty() || std::ranges::any_of(terms, [&labels](JsonView term) {
           return std::ranges::all_of(term["matchExpressions"].items(),
                                      std::bind_front(meets_requirement, std::cref(labels)));
         });
}

// The first filter that the pool fails, if any.
std::string_view objection_to(const Object& pool, const Object& batch, const PoolProfile& profile) {
  const JsonView asked = pod_spec_in(batch);
  const auto has_label = [&](const std::string& key) {
    const JsonView own = batch.metadata()["labels"][key];
    return own.present() && own.json() == pool.metadata()["labels"][key].json();
  };
  for (const std::string& filter : profile.filters) {
    if ((filter == "image" && !shares_an_image(asked, pod_spec_in(pool))) ||
        (filter == "resource" && !has_the_resources(asked, pod_spec_in(pool))) ||
        (filter == "nodeselector" && !is_on_the_nodes(asked, pool)) ||
        (filter == "labelselector" && !std::ranges::all_of(profile.label_keys, has_label))) {
      return filter;
    }
  }
  return opensandbox::can_ever_serve(pool, batch) ? "" : "poolMax";
}

double score_of(const Object& pool, const PoolProfile& profile) {
  const auto total = static_cast<double>(pool.status()["total"].integer());
  if (total <= 0) return 0;
  const double used = static_cast<double>(pool.status()["allocated"].integer()) / total;
  return (profile.prefers_full ? used : 1 - used) * static_cast<double>(profile.weight);
}

}  // namespace

Result<PoolProfile> PoolProfile::parse(std::string_view text) {
  PoolProfile profile;
  if (trim(text).empty()) return profile;
  TRY_ASSIGN(const Json profiles, parse_json(text));
  if (!profiles.is_array()) return fail(Code::kInvalid, "must be a list of profiles");
  const JsonView given = find_named(profiles, "default");
  if (!given.present()) return profile;

  profile.filters = given["plugins"]["predicate"].strings();
  for (const std::string& filter : profile.filters) {
    if (std::ranges::count(kPoolFilters, filter) > 0) continue;
    return fail(Code::kInvalid, "there is no predicate {}", quote(filter));
  }
  profile.weight = 0;
  for (const JsonView score : given["plugins"]["score"].items()) {
    if (score["name"].text() != "resbalance") {
      return fail(Code::kInvalid, "there is no score {}", quote(score["name"].text()));
    }
    profile.weight = score["weight"].integer();
  }
  profile.label_keys = find_named(given["pluginConf"], "labelselector")["args"]["keys"].strings();
  const std::string_view strategy =
      find_named(given["pluginConf"], "resbalance")["args"]["strategy"].text();
  profile.prefers_full = strategy == "MostAllocated";
  if (!profile.prefers_full && !strategy.empty() && strategy != "LeastAllocated") {
    return fail(Code::kInvalid, "there is no strategy {}", quote(strategy));
  }
  return profile;
}

Result<std::string> choose_pool(const Object& batch, std::span<const ObjectPtr> pools,
                                const PoolProfile& profile) {
  std::optional<std::pair<double, std::string>> best;
  std::vector<std::string> objections;
  for (const ObjectPtr& pool : pools) {
    if (const std::string_view failed = objection_to(*pool, batch, profile); failed.empty()) {
      std::pair rank(-score_of(*pool, profile), std::string(pool->name()));
      if (!best || rank < *best) best = std::move(rank);
    } else if (objections.size() < kMostPoolsNamed) {
      objections.push_back(fmt::format("{} fails on {}", pool->name(), failed));
    }
  }
  if (best) return best->second;
  if (pools.empty()) return fail(Code::kNotFound, "there is no pool in namespace {}", batch.ns());
  return fail(Code::kNotFound, "no pool fits: {}", join(objections, "; "));
}

}  // namespace sandbar::plan
