#include "objects/admission.h"

#include <set>

#include "base/encoding.h"
#include "objects/names.h"
#include "objects/quantity.h"
#include "objects/schema.h"

namespace sandbar {
namespace {

constexpr size_t kMostAnnotationBytes = size_t{256} << 10U;
// These lists are searched for each entry of another.
constexpr size_t kMostPodContainers = 128;
constexpr size_t kMostPodVolumes = 1024;
constexpr size_t kMostClaimTemplates = 128;
constexpr size_t kMostFinalizers = 128;

Result<> check_length(JsonView holder, std::string_view path, std::string_view list, size_t most) {
  if (holder[list].items().size() <= most) return {};
  return fail(Code::kInvalid, "{}.{}: at most {} are allowed", path, list, most);
}

Result<> check_owners(JsonView owners) {
  int controllers = 0;
  for (const JsonView owner : owners.items()) {
    for (const std::string_view field : {"apiVersion", "kind", "name", "uid"}) {
      if (!owner[field].text().empty()) continue;
      return fail(Code::kInvalid, "metadata.ownerReferences: {} cannot be empty", field);
    }
    if (owner["controller"].flag() && ++controllers > 1) {
      return fail(Code::kInvalid, "metadata.ownerReferences: only one can be the controller");
    }
  }
  return {};
}

Result<> check_finalizers(const Object& object, const Object* before) {
  const JsonArray& finalizers = object.metadata()["finalizers"].items();
  for (const JsonView name : finalizers) {
    if (!is_qualified_name(name.text())) {
      return fail(Code::kInvalid, "metadata.finalizers: {} must be a name such as example.com/hold",
                  quote(name.text()));
    }
    if (before != nullptr && before->deleting() &&
        std::ranges::count(before->metadata()["finalizers"].items(), name.json()) == 0) {
      return fail(Code::kInvalid, "metadata.finalizers: {} cannot be added during deletion",
                  quote(name.text()));
    }
  }
  if (std::ranges::count(finalizers, Json("orphan")) > 0 &&
      std::ranges::count(finalizers, Json("foregroundDeletion")) > 0) {
    return fail(Code::kInvalid, "metadata.finalizers: orphan contradicts foregroundDeletion");
  }
  return {};
}

Result<> admit_metadata(Object& object, const Object* before) {
  TRY(conform(place(object.json(), {"metadata"}), kinds::metadata_schema(), "metadata"));
  if (object.name().empty()) return fail(Code::kInvalid, "metadata.name is required");
  if (!is_dns_subdomain(object.name())) {
    return fail(Code::kInvalid,
                "metadata.name: must be at most 253 lower-case letters, digits, '-' and '.', and "
                "start and end with a letter or digit");
  }
  // An id of the form <namespace>--<name> must have one reading.
  if (!is_dns_label(object.ns()) || object.ns().find("--") != std::string_view::npos) {
    return fail(Code::kInvalid,
                "metadata.namespace: {} must be at most 63 lower-case letters, digits and single "
                "inner dashes",
                quote(object.ns()));
  }
  TRY(check_owners(object.metadata()["ownerReferences"]));
  TRY(check_length(object.metadata(), "metadata", "finalizers", kMostFinalizers));
  TRY(check_finalizers(object, before));
  return admit_labels_and_annotations(object.metadata(), "metadata");
}

Result<> add_unique_name(std::set<std::string_view>& names, JsonView entry, std::string_view path) {
  const std::string_view name = entry["name"].text();
  if (!is_dns_label(name)) {
    return fail(Code::kInvalid,
                "{}: the name {} must be 1 to 63 lower-case letters, digits and inner dashes", path,
                quote(name));
  }
  if (!names.insert(name).second) {
    return fail(Code::kInvalid, "{}: the name {} is used twice", path, quote(name));
  }
  return {};
}

Result<> check_requests(JsonView container, std::string_view path) {
  for (const auto& [name, amount] : container["resources"]["requests"].fields()) {
    const auto request = quantity_millis(amount);
    const auto limit = quantity_millis(container["resources"]["limits"][name]);
    if (!request || !limit || *request <= *limit) continue;
    return fail(Code::kInvalid, "{}: {} requests more {} than its limit", path,
                quote(container["name"].text()), std::string_view(name));
  }
  return {};
}

// Without the line ends that the base64 command puts in.
Result<> admit_base64(Object& object, std::string_view field) {
  if (!object[field].present()) return {};
  for (auto& entry : place(object.json(), {field}).as_object()) {
    std::string digits = JsonView(entry.value()).string();
    std::erase_if(digits, [](char c) { return c == '\r' || c == '\n'; });
    if (const auto bytes = from_base64(digits); !bytes) {
      return bytes.error().within(fmt::format("{}.{}", field, std::string_view(entry.key())));
    }
    entry.value() = digits;
  }
  return {};
}

Result<> admit_secret_or_config(Object& object, const Object* before) {
  for (const auto& [name, text] : object["stringData"].string_map()) {
    place(object.json(), {"data", name}) = to_base64(text);
  }
  erase(object.json(), {"stringData"});
  TRY(admit_base64(object, object["kind"].text() == "Secret" ? "data" : "binaryData"));
  for (const std::string_view field : {"data", "binaryData"}) {
    for (const auto& [name, value] : object[field].fields()) {
      // A key becomes a file's name.
      const bool plain = std::ranges::all_of(name, [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
      });
      if (!plain || name.empty() || name.size() > 253 || name == "." || name.starts_with("..")) {
        return fail(Code::kInvalid, "{}: the key {} must be letters, digits, '-', '_' and '.'",
                    field, quote(name));
      }
      if (field != "data" && object["data"][name].present()) {
        return fail(Code::kInvalid, "{}: the key {} is in data too", field, quote(name));
      }
    }
  }
  if (before != nullptr && object["type"].json() != (*before)["type"].json()) {
    return fail(Code::kInvalid, "type: cannot change; delete the Secret and make it again");
  }
  if (before == nullptr || !(*before)["immutable"].flag()) return {};
  for (const std::string_view field : {"data", "binaryData", "immutable"}) {
    if (object[field].json() != (*before)[field].json()) {
      return fail(Code::kInvalid, "{}: cannot change, since the object is immutable", field);
    }
  }
  return {};
}

// A pod's spec without what may change in place.
Json fixed_part_of(Json spec) {
  for (Json& container : place_array(spec, {"containers"})) {
    erase(container, {"image"});
    for (const std::string_view list : {"limits", "requests"}) {
      for (const std::string_view name : {"cpu", "memory"}) {
        place(container, {"resources", list, name}) = nullptr;
      }
    }
  }
  return spec;
}

}  // namespace

Error not_supported(std::string_view field, std::string_view feature) {
  return fail(Code::kInvalid, "{}: this release does not support {}", field, feature);
}

Result<> admit_labels_and_annotations(JsonView metadata, std::string_view path) {
  size_t annotation_bytes = 0;
  for (const std::string_view field : {"labels", "annotations"}) {
    for (const auto& [name, value] : metadata[field].fields()) {
      const std::string_view text = JsonView(value).text();
      if (!is_qualified_name(field == "labels" ? std::string(name) : to_lower(name))) {
        return fail(
            Code::kInvalid,
            "{}.{}: the key {} must be [prefix/]name, where name is 1 to 63 letters, digits "
            "and inner '-', '_' or '.'",
            path, field, quote(name));
      }
      if (field == "annotations") {
        annotation_bytes += name.size() + text.size();
      } else if (!is_label_value(text)) {
        return fail(Code::kInvalid,
                    "{}.labels: the value {} of {} must be at most 63 letters, digits and inner "
                    "'-', '_' or '.'",
                    path, quote(text), quote(name));
      }
    }
  }
  if (annotation_bytes > kMostAnnotationBytes) {
    return fail(Code::kInvalid, "{}.annotations: larger than {} KiB in all", path,
                kMostAnnotationBytes >> 10U);
  }
  return {};
}

Result<> admit_pod_spec(Json& spec, std::string_view path) {
  TRY(conform(spec, JsonView(kinds::pod().schema)["properties"]["spec"], path));
  const JsonView pod(spec);
  if (pod["containers"].items().empty()) {
    return fail(Code::kInvalid, "{}.containers: at least one is required", path);
  }
  if (pod["terminationGracePeriodSeconds"].integer() < 0) {
    return fail(Code::kInvalid, "{}.terminationGracePeriodSeconds: cannot be negative", path);
  }
  TRY(check_length(pod, path, "containers", kMostPodContainers));
  TRY(check_length(pod, path, "initContainers", kMostPodContainers));
  TRY(check_length(pod, path, "volumes", kMostPodVolumes));
  std::set<std::string_view> volumes;
  for (const JsonView volume : pod["volumes"].items()) {
    TRY(add_unique_name(volumes, volume, fmt::format("{}.volumes", path)));
  }
  std::set<std::string_view> containers;
  for (const std::string_view list : {"initContainers", "containers"}) {
    const std::string list_path = fmt::format("{}.{}", path, list);
    for (const JsonView container : pod[list].items()) {
      TRY(add_unique_name(containers, container, list_path));
      TRY(check_requests(container, list_path));
      for (const JsonView mount : container["volumeMounts"].items()) {
        if (volumes.contains(mount["name"].text())) continue;
        return fail(Code::kInvalid, "{}: {} mounts {}, which is not among the volumes", list_path,
                    quote(container["name"].text()), quote(mount["name"].text()));
      }
    }
  }
  return {};
}

Result<> admit_volume_claim_spec(Json& spec, std::string_view path) {
  TRY(conform(spec, JsonView(kinds::volume_claim().schema)["properties"]["spec"], path));
  if (JsonView(spec)["accessModes"].items().empty()) {
    place_array(spec, {"accessModes"}).emplace_back("ReadWriteOnce");
  }
  return {};
}

Result<> admit(const Kind& kind, Object& object, const Object* before) {
  TRY(conform(object.json(), kind.schema));
  TRY(admit_metadata(object, before));
  if (&kind == &kinds::secret() || &kind == &kinds::config_map()) {
    return admit_secret_or_config(object, before);
  }
  if (before != nullptr && before->spec().json() == object.spec().json()) return {};
  TRY(check_length(object.spec(), "spec", "volumeClaimTemplates", kMostClaimTemplates));
  if (kind.group == "agents.kruise.io") return kruise::admit(kind, object, before);
  if (kind.group == "sandbox.opensandbox.io") return opensandbox::admit(kind, object, before);
  if (kind.group.ends_with("agents.x-k8s.io")) return agentsandbox::admit(kind, object, before);
  if (&kind != &kinds::pod() && &kind != &kinds::volume_claim()) return {};

  Json& spec = place(object.json(), {"spec"});
  TRY(&kind == &kinds::pod() ? admit_pod_spec(spec, "spec")
                             : admit_volume_claim_spec(spec, "spec"));
  if (before == nullptr || before->spec().json() == spec) return {};
  if (&kind != &kinds::pod()) {
    return fail(Code::kInvalid, "spec: cannot change; delete the {} and make it again", kind.name);
  }
  if (fixed_part_of(before->spec().json()) == fixed_part_of(spec)) return {};
  return fail(Code::kInvalid,
              "spec: cannot change, except for the image, cpu and memory of its containers; delete "
              "the Pod and make it again");
}

}  // namespace sandbar
