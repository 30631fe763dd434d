#include "objects/volume_mounts.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"
#include "objects/names.h"
#include "objects/schema.h"

namespace sandbar {
namespace {

constexpr std::string_view kMountFailure = "mount the volume ";
constexpr size_t kLongestMountPath = 1024;

// Without empty steps, "." or a slash at either end.
Result<std::string> plain_path(JsonView entry, std::string_view field) {
  const std::string_view path = entry[field].text();
  if (path.size() > kLongestMountPath || path.find('\0') != std::string_view::npos) {
    return fail(Code::kInvalid, "{}: must be at most {} bytes, with no NUL", field,
                kLongestMountPath);
  }
  std::vector<std::string> steps;
  for (const std::string_view step : split(path, '/')) {
    if (step == "..")
      return fail(Code::kInvalid, "{}: {} must not have \"..\"", field, quote(path));
    if (!step.empty() && step != ".") steps.emplace_back(step);
  }
  return join(steps, "/");
}

bool meets(JsonView requirement, JsonView value) {
  const std::string_view test = requirement["operator"].text();
  if (test == "Exists" || test == "DoesNotExist") return value.present() == (test == "Exists");
  if (test == "In" || test == "NotIn") {
    const bool listed =
        value.present() && std::ranges::count(requirement["values"].strings(), value.text()) != 0;
    return listed == (test == "In");
  }
  const auto number = parse_number<int64_t>(value.text());
  const auto bound = parse_number<int64_t>(requirement["values"].at(0).text());
  return number && bound && (test == "Gt" ? *number > *bound : *number < *bound);
}

}  // namespace

Result<VolumeMount> VolumeMount::read(JsonView entry) {
  static const Json kSchema = expand_schema(Json(JsonObject{{"pvName!", "string"},
                                                            {"mountPath!", "string"},
                                                            {"subPath", "string"},
                                                            {"readOnly", "boolean"},
                                                            {"mountID", "string"},
                                                            {"attributes", "object"}}));
  Json checked = entry.fields();
  TRY(conform(checked, kSchema));
  if (!entry["attributes"].fields().empty()) {
    return fail(Code::kInvalid,
                "attributes: no plugin is given them; set the PersistentVolume's volumeAttributes");
  }
  VolumeMount mount{.volume = entry["pvName"].string(), .read_only = entry["readOnly"].flag()};
  if (!is_dns_subdomain(mount.volume)) {
    return fail(Code::kInvalid, "pvName: {} cannot be a volume's name", quote(mount.volume));
  }
  TRY_ASSIGN(mount.sub_path, plain_path(entry, "subPath"));
  TRY_ASSIGN(const std::string path, plain_path(entry, "mountPath"));
  const std::string_view top = cut(path, '/').first;
  if (!entry["mountPath"].text().starts_with('/') || top.empty() || top == "proc" || top == "sys" ||
      top == "dev") {
    return fail(Code::kInvalid,
                "mountPath: {} must be absolute, and neither / nor in /dev, /proc or /sys",
                quote(entry["mountPath"].text()));
  }
  mount.path = "/" + path;
  return mount;
}

Json VolumeMount::json() const {
  return JsonObject{
      {"pvName", volume}, {"mountPath", path}, {"subPath", sub_path}, {"readOnly", read_only}};
}

std::string VolumeMount::digest() const { return to_hex(sha256(to_json(json()))).substr(0, 16); }

Error VolumeMount::failure(const Error& cause) const {
  // Other codes tell a claimer something about its pool.
  const bool own_fault = cause.code == Code::kInvalid || cause.code == Code::kForbidden ||
                         cause.code == Code::kNotFound;
  return fail(own_fault ? Code::kInvalid : Code::kInternal, "{}{} at {}: {}", kMountFailure,
              quote(volume), quote(path), cause.message);
}

Result<std::vector<VolumeMount>> read_mounts(JsonView list) {
  if ((list.present() && !list.json().is_array()) || list.items().size() > kMostVolumeMounts) {
    return fail(Code::kInvalid, "must be a list of at most {} mounts", kMostVolumeMounts);
  }
  std::vector<VolumeMount> mounts;
  for (const JsonView entry : list.items()) {
    auto mount = VolumeMount::read(entry);
    if (!mount) return mount.error().within(fmt::format("entry {}", mounts.size()));
    mounts.push_back(std::move(*mount));
  }
  std::ranges::sort(mounts, {}, &VolumeMount::path);
  const auto twice = std::ranges::adjacent_find(mounts, {}, &VolumeMount::path);
  if (twice == mounts.end()) return mounts;
  return fail(Code::kInvalid, "the mountPath {} is used twice", quote(twice->path));
}

Result<std::vector<VolumeMount>> parse_mounts(std::string_view text) {
  TRY_ASSIGN(const Json list, parse_json(text.empty() ? "[]" : text));
  return read_mounts(list);
}

bool is_mount_failure(std::string_view message) { return message.starts_with(kMountFailure); }

bool is_read_only_volume(const Object& volume) {
  return volume.spec()["csi"]["readOnly"].flag() ||
         volume.spec()["accessModes"].strings() == std::vector<std::string>{"ReadOnlyMany"};
}

std::string_view local_folder_of(JsonView volume_spec) {
  return volume_spec["local"]["path"].text(volume_spec["hostPath"]["path"].text());
}

Result<> check_mountable(JsonView volume_spec) {
  const auto refuse = [](std::string_view why) { return Error{Code::kInvalid, std::string(why)}; };
  if (volume_spec["volumeMode"].text() == "Block") return refuse("it is a block device");
  if (std::ranges::count(volume_spec["accessModes"].strings(), "ReadWriteOncePod") != 0) {
    return refuse("ReadWriteOncePod cannot be kept to by a mount into a running pod");
  }
  if (volume_spec["csi"].present()) return {};
  if (!local_folder_of(volume_spec).starts_with('/')) {
    return refuse("it needs csi, or else hostPath or local with an absolute path");
  }
  if (!volume_spec["mountOptions"].items().empty()) return refuse("a folder takes no mountOptions");
  const std::string_view type = volume_spec["hostPath"]["type"].text();
  if (type.empty() || type.starts_with("Directory")) return {};
  return refuse("its hostPath is not a folder");
}

bool is_on_node(JsonView volume_spec, const Object& node) {
  const JsonView required = volume_spec["nodeAffinity"]["required"];
  const auto label_fits = [&](JsonView one) {
    return meets(one, node.metadata()["labels"][one["key"].text()]);
  };
  const auto name_fits = [&](JsonView one) { return meets(one, node.metadata()["name"]); };
  const auto term_fits = [&](JsonView term) {
    const JsonArray& labels = term["matchExpressions"].items();
    const JsonArray& names = term["matchFields"].items();
    return labels.size() + names.size() > 0 && std::ranges::all_of(labels, label_fits) &&
           std::ranges::all_of(names, name_fits);
  };
  return !required.present() ||
         std::ranges::any_of(required["nodeSelectorTerms"].items(), term_fits);
}

}  // namespace sandbar
