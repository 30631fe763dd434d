#include "node/spec/mounts.h"

#include <algorithm>

#include "node/policy.h"
#include "objects/quantity.h"

namespace sandbar::node {
namespace {

constexpr size_t kMostVolumeBytes = size_t{16} << 20U;

class VolumeFiles {
 public:
  explicit VolumeFiles(const PodFacts& facts) : facts_(facts) {}

  // `holder` is a volume, or one source of a projected volume.
  Result<> add(JsonView holder, int64_t mode, std::vector<FileSpec>& files) {
    const JsonView downward = holder["downwardAPI"];
    for (const JsonView item : downward["items"].items()) {
      TRY_ASSIGN(std::string value,
                 field_of_pod(item["fieldRef"]["fieldPath"].text(), facts_.pod, facts_.ip));
      TRY(add_file(item["path"].string(), std::move(value),
                   item["mode"].integer(downward["defaultMode"].integer(mode)), files));
    }
    TRY(add_entries(kinds::config_map(), holder["configMap"], mode, files));
    return add_entries(kinds::secret(), holder["secret"], mode, files);
  }

 private:
  Result<> add_entries(const Kind& kind, JsonView source, int64_t mode,
                       std::vector<FileSpec>& files) {
    if (!source.present()) return {};
    mode = source["defaultMode"].integer(mode);
    const std::string_view name = source["name"].text(source["secretName"].text());
    const bool optional = source["optional"].flag();
    TRY_ASSIGN(const StringMap entries, entries_of(facts_.lookup, kind, name, optional));
    if (source["items"].items().empty()) {
      for (const auto& [key, bytes] : entries) TRY(add_file(key, bytes, mode, files));
    }
    for (const JsonView item : source["items"].items()) {
      const auto entry = entries.find(item["key"].text());
      if (entry != entries.end()) {
        TRY(add_file(item["path"].string(), entry->second, item["mode"].integer(mode), files));
      } else if (!optional) {
        return fail(Code::kNotFound, "{} {} has no key {}", kind.name, quote(name),
                    quote(item["key"].text()));
      }
    }
    return {};
  }

  Result<> add_file(std::string path, std::string bytes, int64_t mode,
                    std::vector<FileSpec>& files) {
    if (!is_inner_path(path)) return fail(Code::kInvalid, "{} cannot name a file", quote(path));
    bytes_ += path.size() + bytes.size();
    if (bytes_ > kMostVolumeBytes) {
      return fail(Code::kTooLarge, "a container's ConfigMap and Secret volumes may hold {} bytes",
                  kMostVolumeBytes);
    }
    files.push_back({std::move(path), std::move(bytes), static_cast<uint32_t>(mode) & 0777U});
    return {};
  }

  const PodFacts& facts_;
  size_t bytes_ = 0;
};

Result<MountSpec> plan_claim(JsonView source, const PodFacts& facts) {
  const std::string_view name = source["claimName"].text();
  const ObjectPtr claim = facts.lookup(kinds::volume_claim(), name);
  if (!claim)
    return fail(Code::kUnavailable, "PersistentVolumeClaim {} was not found", quote(name));
  TRY(check_claim_spec(claim->spec()));
  return MountSpec{.kind = MountSpec::Kind::kClaim,
                   .source = facts.volumes / claim->uid(),
                   .read_only = source["readOnly"].flag()};
}

Result<MountSpec> plan_volume(JsonView volume, const PodFacts& facts, VolumeFiles& files,
                              int64_t memory_limit) {
  using enum MountSpec::Kind;
  if (const JsonView host = volume["hostPath"]; host.present()) {
    return MountSpec{
        .kind = kHost, .source = host["path"].string(), .host_type = host["type"].string()};
  }
  if (const JsonView claim = volume["persistentVolumeClaim"]; claim.present()) {
    return plan_claim(claim, facts);
  }
  MountSpec mount{.kind = kDisk, .source = volume["name"].string()};
  const JsonView scratch = volume["emptyDir"];
  if (scratch["medium"].text() == "Memory") {
    mount.kind = kMemory;
    const auto limit = quantity_units(scratch["sizeLimit"]);
    mount.memory_bytes = limit && *limit > 0 ? *limit : memory_limit;
  }
  for (const char* kind : {"configMap", "secret", "downwardAPI", "projected"}) {
    if (volume[kind].present()) mount = {.kind = kFiles, .read_only = true};
  }
  TRY(files.add(volume, 0644, mount.files));
  for (const JsonView source : volume["projected"]["sources"].items()) {
    TRY(files.add(source, volume["projected"]["defaultMode"].integer(0644), mount.files));
  }
  return mount;
}

}  // namespace

Result<std::vector<MountSpec>> plan_mounts(JsonView container, const PodFacts& facts,
                                           const StringMap& variables, int64_t memory_limit) {
  const JsonView spec = facts.pod.spec();
  std::vector<MountSpec> mounts;
  if (spec["hostIPC"].flag()) {
    mounts.push_back({.kind = MountSpec::Kind::kHost, .source = "/dev/shm", .target = "/dev/shm"});
  }
  VolumeFiles files(facts);
  const JsonArray& volumes = spec["volumes"].items();
  for (const JsonView wanted : container["volumeMounts"].items()) {
    const std::string_view name = wanted["name"].text();
    const auto* volume = std::ranges::find_if(
        volumes, [&](JsonView candidate) { return candidate["name"].text() == name; });
    if (volume == volumes.end()) return fail(Code::kInvalid, "there is no volume {}", quote(name));
    TRY_ASSIGN(MountSpec mount, plan_volume(*volume, facts, files, memory_limit));
    mount.target = Path(wanted["mountPath"].text()).lexically_normal();
    mount.read_only = mount.read_only || wanted["readOnly"].flag();
    TRY_ASSIGN(mount.sub_path, expand_variables(wanted["subPathExpr"].text(), variables));
    if (mount.sub_path.empty()) mount.sub_path = wanted["subPath"].text();
    if (!is_inner_path(mount.sub_path)) {
      return fail(Code::kInvalid, "subPath {} leaves its volume", quote(mount.sub_path));
    }
    mounts.push_back(std::move(mount));
  }
  std::ranges::sort(mounts, {}, &MountSpec::target);
  return mounts;
}

}  // namespace sandbar::node
