#include "manager/extensions.h"

#include <algorithm>

#include "objects/admission.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/names.h"
#include "objects/quantity.h"
#include "objects/volume_mounts.h"

namespace sandbar::manager {
namespace {

constexpr int64_t kLongestWaitSeconds = 3600;
constexpr size_t kLongestImageName = 512;
constexpr std::string_view kLabelMark = "label:";

Result<bool> read_switch(std::string_view value) {
  if (value == "true" || value == "false") return value == "true";
  return fail(Code::kInvalid, "must be true or false");
}

// OpenKruise reads 0 and less as if the key were absent.
Result<> read_wait(Duration& wait, std::string_view value) {
  const auto seconds = parse_number<int64_t>(value);
  if (!seconds || *seconds > kLongestWaitSeconds) {
    return fail(Code::kInvalid, "must be a count of seconds, up to {}", kLongestWaitSeconds);
  }
  if (*seconds > 0) wait = std::chrono::seconds(*seconds);
  return {};
}

Result<> read_cpu(StringMap& resources, const std::string& value) {
  TRY_ASSIGN(const int64_t millis, quantity_millis(Json(value)));
  if (millis == 0) return fail(Code::kInvalid, "must be more than 0");
  resources["cpu"] = value;
  return {};
}

Result<> read_memory(kruise::Order& order, const std::string& value) {
  TRY_ASSIGN(const int64_t bytes, quantity_units(Json(value)));
  if (bytes < int64_t{16} << 20U) return fail(Code::kInvalid, "must be at least 16Mi");
  order.limits["memory"] = value;
  order.anew = true;
  return {};
}

Result<> read_image(std::string& image, const std::string& value) {
  TRY(check_image_name(value));
  image = value;
  return {};
}

Result<> read_keep_failed_for(kruise::Order& order, std::string_view value) {
  order.keep_failed = value != "never";
  if (value == "never" || value == "forever") return {};
  TRY_ASSIGN(const Duration keep, parse_duration(value));
  if (keep < 0s) return fail(Code::kInvalid, "must not be negative");
  order.keep_failed = keep > 0s;
  order.keep_failed_for = keep;
  return {};
}

Result<> read_sandbox_name(kruise::Order& order, std::string_view value, bool is_stem) {
  if (!order.name.empty()) return fail(Code::kInvalid, "cannot go with sandbox-generate-name");
  if (is_stem && value.ends_with('-')) value.remove_suffix(1);
  if (!is_dns_label(value)) return fail(Code::kInvalid, "{} cannot be a name", quote(value));
  order.name = fmt::format("{}{}", value, is_stem ? "-" : "");
  order.anew = true;
  return {};
}

// Takes the csi-* keys out of the metadata. Both forms may be used at once.
Result<> read_volume_mounts(NewSandbox& request) {
  Json list = JsonArray();
  if (const auto given = request.metadata.extract(std::string(kMountsAnnotation))) {
    auto parsed = parse_json(given.mapped());
    if (!parsed) return parsed.error().within(kMountsAnnotation);
    list = std::move(*parsed);
  }
  JsonObject single;
  for (const auto& [name, field] :
       {std::pair{"csi-volume-name", "pvName"}, std::pair{"csi-mount-point", "mountPath"},
        std::pair{"csi-subpath", "subPath"}}) {
    const auto given = request.metadata.extract(fmt::format("{}{}", kruise::kE2bPrefix, name));
    if (given) single[field] = given.mapped();
  }
  if (!single.empty() && !(single.contains("pvName") && single.contains("mountPath"))) {
    return fail(Code::kInvalid, "{0}csi-volume-name and {0}csi-mount-point are both required",
                kruise::kE2bPrefix);
  }
  if (!single.empty() && list.is_array()) list.get_array().emplace_back(std::move(single));
  const auto mounts = read_mounts(list);
  if (!mounts) return mounts.error().within(fmt::format("{}csi-*", kruise::kE2bPrefix));
  if (!mounts->empty()) request.order.annotations.emplace(kMountsAnnotation, to_json(list));
  return {};
}

Result<> read_extension(NewSandbox& request, std::string_view name, const std::string& value) {
  kruise::Order& order = request.order;
  if (name == "image") return read_image(order.image, value);
  if (name == "cpu-request") return read_cpu(order.requests, value);
  if (name == "cpu-limit") return read_cpu(order.limits, value);
  if (name == "memory-limit") return read_memory(order, value);
  if (name == "claim-timeout-seconds") return read_wait(request.patience, value);
  if (name == "wait-ready-timeout-seconds") return read_wait(order.ready_time, value);
  if (name == "sandbox-name" || name == "sandbox-generate-name") {
    return read_sandbox_name(order, value, name != "sandbox-name");
  }
  if (name == "reserve-paused-sandbox-duration") {
    TRY(kruise::read_retention(value));
    order.annotations[std::string(kruise::kRetentionAnnotation)] = value;
    return {};
  }
  // It sorts after reserve-failed-sandbox, and so has the last word.
  if (name == "reserve-failed-sandbox-for") return read_keep_failed_for(order, value);
  const std::map<std::string_view, bool*> switches{
      {"create-on-no-stock", &order.create_on_no_stock},
      {"never-timeout", &order.endless},
      {"reserve-failed-sandbox", &order.keep_failed},
      {"return-sandbox-ip", &request.return_ip},
      {"skip-init-runtime", &request.skip_init}};
  const auto found = switches.find(name);
  if (found == switches.end()) return fail(Code::kInvalid, "there is no such extension");
  TRY_ASSIGN(*found->second, read_switch(value));
  return {};
}

}  // namespace

Result<> check_image_name(std::string_view name) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("._-/:@").find(c) != std::string_view::npos;
  };
  if (!name.empty() && name.size() <= kLongestImageName && std::ranges::all_of(name, fits))
    return {};
  return fail(Code::kInvalid, "{} is not the name of an image", quote(name));
}

bool is_reserved_key(std::string_view key) {
  return key.starts_with(kruise::kPrefix) || key.starts_with(kruise::kE2bPrefix) ||
         key.starts_with(kruise::kOwnPrefix);
}

Result<> read_extensions(NewSandbox& request) {
  if (auto read = read_volume_mounts(request); !read) {
    return read.error().within("metadata");
  }
  StringMap& metadata = request.metadata;
  for (auto entry = metadata.lower_bound(kruise::kE2bPrefix);
       entry != metadata.end() && entry->first.starts_with(kruise::kE2bPrefix);
       entry = metadata.erase(entry)) {
    const std::string_view name = std::string_view(entry->first).substr(kruise::kE2bPrefix.size());
    const std::string field = "metadata: " + quote(entry->first);
    if (auto read = read_extension(request, name, entry->second); !read) {
      return read.error().within(field);
    }
  }
  kruise::Order& order = request.order;
  order.wait_for_stock = true;
  if (order.endless) order.lifetime.reset();
  if (order.ready_time != Duration::max() && request.patience == NewSandbox::kUsualPatience) {
    request.patience = std::max(request.patience, order.ready_time);
  }
  if (request.return_ip) order.annotations.emplace(kReturnIpKey, "true");
  if (!order.create_on_no_stock && order.anew) {
    return fail(Code::kInvalid,
                "metadata: create-on-no-stock: a name, cpuCount and memoryMB need a new sandbox");
  }
  if (!request.skip_init) return {};
  if (!order.env.empty()) {
    return fail(Code::kInvalid, "envVars: cannot reach a sandbox with skip-init-runtime");
  }
  if (order.annotations.contains(kMountsAnnotation)) {
    return fail(Code::kInvalid, "metadata: volumes cannot be mounted with skip-init-runtime");
  }
  order.annotations.emplace(kruise::kSkipInitAnnotation, "true");
  order.annotations.emplace(kruise::kOpenAgentAnnotation, "true");  // No agent is told a token.
  return {};
}

Result<> read_metadata_as_annotations(NewSandbox& request) {
  kruise::Order& order = request.order;
  StringMap plain;
  for (const auto& [given, value] : request.metadata) {
    const bool is_label = given.starts_with(kLabelMark);
    const std::string key = given.substr(is_label ? kLabelMark.size() : 0);
    if (key.starts_with("security.agents.kruise.io/")) {
      return not_supported("metadata: " + quote(given), "security profiles and JWTs");
    }
    if (is_reserved_key(key)) return fail(Code::kInvalid, "metadata: {} is reserved", quote(given));
    if (!is_qualified_name(key)) {
      return fail(Code::kInvalid, "metadata: {} cannot be the key of {}", quote(given),
                  is_label ? "a label" : "an annotation");
    }
    if (is_label && !is_label_value(value)) {
      return fail(Code::kInvalid, "metadata: {}: {} cannot be the value of a label", quote(given),
                  quote(value));
    }
    (is_label ? order.labels : order.annotations)[key] = value;
    if (is_label) order.pod_labels[key] = value;
    plain[key] = value;
  }
  request.metadata = std::move(plain);
  return {};
}

}  // namespace sandbar::manager
