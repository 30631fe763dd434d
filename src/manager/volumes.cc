#include "manager/volumes.h"

#include <algorithm>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/volume_protocol.h"
#include "manager/requests.h"
#include "objects/kruise.h"
#include "objects/schema.h"
#include "objects/sharing.h"
#include "objects/volume_mounts.h"
#include "objects/yaml.h"

namespace sandbar::manager {
namespace {

constexpr std::string_view kVolumeLabel = "sandbar.dev/volume";      // "true"
constexpr std::string_view kPorterLabel = "sandbar.dev/porter-for";  // The claim's uid.
constexpr std::string_view kOpenedAnnotation = "sandbar.dev/opened";
constexpr std::string_view kPorterFolder = "/volume";
constexpr size_t kLongestVolumeName = 128;
constexpr Duration kClaimWaitStep = 100ms;
constexpr int kMostClaimWaitSteps = 100;

// With no more rights than it takes to act as any owner within the volume.
constexpr std::string_view kPorterManifest = R"(
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxTemplate
metadata: {name: volume-porter}
spec:
  runtimes: [{name: agent-runtime}]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers:
        - name: porter
          imagePullPolicy: IfNotPresent
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, SYS_CHROOT]
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {cpu: "1", memory: 256Mi}
)";

ObjectPtr porter_template(const Object& claim, const VolumeOptions& options) {
  static const Json kManifest = parse_yaml(kPorterManifest).value().at(0);
  Json manifest = kManifest;
  place(manifest, {"metadata", "namespace"}) = claim.ns();
  Json& pod = place(manifest, {"spec", "template", "spec"});
  Json& volume = place_array(pod, {"volumes"}).emplace_back(JsonObject{{"name", "content"}});
  place(volume, {"persistentVolumeClaim", "claimName"}) = claim.name();
  Json& container = place_array(pod, {"containers"}).at(0);
  place(container, {"image"}) = options.porter_image;
  if (!options.porter_command.empty()) {
    place(container, {"command"}) = json_of(options.porter_command);
  }
  place_array(container, {"env"})
      .emplace_back(JsonObject{{"name", volume_protocol::kVariable}, {"value", kPorterFolder}});
  place_array(container, {"volumeMounts"})
      .emplace_back(JsonObject{{"name", "content"}, {"mountPath", kPorterFolder}});
  return std::make_shared<Object>(std::move(manifest));
}

// A name may have capitals and underscores, which a claim's may not.
Key claim_key_for(std::string team, std::string_view name) {
  return {std::move(team),
          fmt::format("{}{}", kE2bVolumePrefix, to_hex(sha256(name).substr(0, 12)))};
}

Result<> check_volume_name(std::string_view name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  if (!name.empty() && name.size() <= kLongestVolumeName && std::ranges::all_of(name, fits))
    return {};
  return fail(Code::kInvalid, "name: {} must be 1 to {} letters, digits, dashes and underscores",
              quote(name), kLongestVolumeName);
}

bool is_bound(const Object& claim) { return claim.status()["phase"].text() == "Bound"; }

}  // namespace

Error no_such_volume(std::string_view id) {
  return fail(Code::kNotFound, "volume {} was not found", quote(id));
}

Volumes::Volumes(const Context& context, const VolumeOptions& options, kruise::Allocator& allocator)
    : context_(context),
      options_(options),
      allocator_(allocator),
      store_(context.caches.store()),
      sandboxes_(context.caches.of(kinds::sandbox())),
      porters_(sandboxes_,
               [](const Object& sandbox) {
                 return std::string(sandbox.label(kPorterLabel).empty() ? "" : sandbox.ns());
               }),
      hired_(context.executor) {}

Task<Result<ObjectPtr>> Volumes::create(std::string team, std::string name) {
  CO_TRY(check_volume_name(name));
  const Principal member{.team = team};
  CO_TRY_ASSIGN(const std::vector<ObjectPtr> present, co_await list(member));
  if (present.size() >= kMostOfTeam) {
    co_return fail(Code::kInvalid, "the team has {} volumes, which is the limit", kMostOfTeam);
  }
  Object claim = kinds::volume_claim().make(claim_key_for(team, name));
  claim.set_label(kVolumeLabel, "true");
  claim.set_annotation(kVolumeNameAnnotation, name);
  Json& spec = place(claim.json(), {"spec"});
  place_array(spec, {"accessModes"}).emplace_back(options_.access_mode);
  place(spec, {"resources", "requests", "storage"}) = options_.size;
  if (!options_.storage_class.empty()) place(spec, {"storageClassName"}) = options_.storage_class;
  CO_TRY_ASSIGN(const ObjectPtr made, co_await create_claim(std::move(claim)));
  // A cluster fills in its default class, if it has one.
  if (context_.pods.local_volumes() != nullptr || made->spec()["storageClassName"].present()) {
    co_return made;
  }
  CO_TRY(co_await remove(made));
  co_return fail(Code::kUnsupported,
                 "volumes need a StorageClass, and this cluster has no default one: name one in "
                 "the chart's volumes.storageClass, or in --volume-storage-class");
}

// One of the same name that was just deleted takes a moment to go.
Task<Result<ObjectPtr>> Volumes::create_claim(Object claim) {
  const std::string name = quote(claim.annotation(kVolumeNameAnnotation));
  for (int step = 0; step < kMostClaimWaitSteps; ++step) {
    Result<ObjectPtr> made = co_await store_.create(kinds::volume_claim(), claim);
    if (!made.failed_with(Code::kAlreadyExists)) co_return made;
    const Result<ObjectPtr> rival = co_await store_.get(kinds::volume_claim(), claim.key());
    if (rival && !(*rival)->deleting()) {
      co_return fail(Code::kInvalid, "a volume named {} already exists", name);
    }
    co_await sleep_for(context_.executor, kClaimWaitStep);
  }
  co_return fail(Code::kConflict, "the last volume named {} is still being deleted", name);
}

Task<Result<std::vector<ObjectPtr>>> Volumes::list(const Principal& asker) {
  ListOptions ours{.ns = asker.admin ? "" : asker.team};
  CO_TRY_ASSIGN(ours.labels, Selector::parse(fmt::format("{}=true", kVolumeLabel)));
  CO_TRY_ASSIGN(Listing listing, co_await store_.list(kinds::volume_claim(), std::move(ours)));
  std::erase_if(listing.items, [](const ObjectPtr& claim) { return claim->deleting(); });
  co_return std::move(listing.items);
}

Task<Result<ObjectPtr>> Volumes::find(const Principal& asker, std::string id) {
  CO_TRY_ASSIGN(const std::vector<ObjectPtr> claims, co_await list(asker));
  const auto found = std::ranges::find(claims, id, &Object::uid);
  if (found == claims.end()) co_return no_such_volume(id);
  co_return *found;
}

Task<Result<ObjectPtr>> Volumes::find_at(Key key, std::string id) {
  Result<ObjectPtr> claim = co_await store_.get(kinds::volume_claim(), std::move(key));
  if (!claim && !claim.failed_with(Code::kNotFound)) co_return claim;
  if (!claim || (*claim)->uid() != id || (*claim)->deleting()) co_return no_such_volume(id);
  co_return claim;
}

Task<Result<>> Volumes::remove(ObjectPtr claim) {
  // Past the cache: a cluster does not know of live mounts, and would take the volume from under
  // one.
  const ListOptions of_team{.ns = std::string(claim->ns())};
  CO_TRY_ASSIGN(const Listing sandboxes, co_await store_.list(kinds::sandbox(), of_team));
  for (const ObjectPtr& sandbox : sandboxes.items) {
    const auto mounts = parse_mounts(sandbox->annotation(kMountsAnnotation));
    if (mounts && std::ranges::count(*mounts, claim->name(), &VolumeMount::volume) != 0 &&
        kruise::state_of(*sandbox, context_.executor.now()) != kruise::State::kDead) {
      co_return fail(Code::kConflict, "the volume is mounted in sandbox {}: kill that first",
                     kruise::id_of(*sandbox));
    }
  }
  const DeleteOptions that_one{.uid = std::string(claim->uid())};
  const Result<> removed = co_await store_.remove(kinds::volume_claim(), claim->key(), that_one);
  if (removed.failed_with(Code::kNotFound) || removed.failed_with(Code::kConflict)) {
    co_return no_such_volume(claim->uid());
  }
  CO_TRY(removed);
  for (const ObjectPtr& sandbox : sandboxes.items) {
    // One that is missed ends by its deadline.
    if (sandbox->label(kPorterLabel) == claim->uid()) std::ignore = co_await dismiss(sandbox);
  }
  co_return Result<>();
}

Task<Result<>> Volumes::add_mounts(kruise::Order& order, Json wanted) {
  static const Json kSchema =
      expand_schema(parse_yaml("[{name!: string, path!: string}]").value().at(0));
  CO_TRY(conform(wanted, kSchema, "volumeMounts"));
  if (order.annotations.contains(kruise::kSkipInitAnnotation)) {
    co_return fail(Code::kInvalid, "volumeMounts: cannot be mounted with skip-init-runtime");
  }
  const std::string team(order.ns.empty() ? order.source->ns() : order.ns);
  Json mounts = JsonArray();
  if (const auto given = order.annotations.find(kMountsAnnotation);
      given != order.annotations.end()) {
    CO_TRY_ASSIGN(mounts, parse_json(given->second));
  }
  for (const JsonView one : wanted.get_array()) {
    mounts.as_array().emplace_back(
        JsonObject{{"pvName", claim_key_for(team, one["name"].text()).name},
                   {"mountPath", one["path"].text()}});
  }
  if (const auto read = read_mounts(mounts); !read) co_return read.error().within("volumeMounts");
  for (const JsonView one : wanted.get_array()) {
    const Result<ObjectPtr> claim =
        co_await store_.get(kinds::volume_claim(), claim_key_for(team, one["name"].text()));
    if (!claim && !claim.failed_with(Code::kNotFound)) co_return claim.error();
    if (!claim || (*claim)->deleting()) {
      co_return fail(Code::kInvalid, "volumeMounts: {}",
                     no_such_volume(one["name"].text()).message);
    }
    CO_TRY(co_await open_for_mounts(*claim));
  }
  order.annotations[std::string(kMountsAnnotation)] = to_json(mounts);
  order.annotations[std::string(kVolumeMountsAnnotation)] = to_json(wanted);
  co_return Result<>();
}

// Some classes bind a claim only for a pod, which a live mount is not, and many let only root write
// to a new volume. A porter's start sees to both.
Task<Result<>> Volumes::open_for_mounts(ObjectPtr claim) {
  const bool open =
      context_.pods.local_volumes() != nullptr || !claim->annotation(kOpenedAnnotation).empty();
  if (open && is_bound(*claim)) co_return Result<>();
  CO_TRY(co_await porter_of(claim));
  Json patch;
  place(patch, {"metadata", "annotations", kOpenedAnnotation}) = "true";
  CO_TRY(co_await store_.patch(kinds::volume_claim(), claim->key(), std::move(patch)));
  co_return Result<>();
}

Task<Result<ObjectPtr>> Volumes::porter_of(ObjectPtr claim) {
  const std::pair<const std::string, std::string> job{claim->ns(), claim->uid()};
  const Time asked = context_.executor.now();
  while (std::ranges::count(hiring_, job) != 0) co_await hired_.wait();
  const Time now = context_.executor.now();
  size_t working = hiring_.count(job.first);
  ObjectPtr found;
  for (const auto& [key, porter] : porters_.find(job.first)) {
    if (kruise::state_of(*porter, now + 2s) != kruise::State::kRunning) continue;
    ++working;
    if (porter->label(kPorterLabel) == job.second) found = porter;
  }
  if (found) {
    if (kruise::state_of(*found, now + kPorterTime / 3) == kruise::State::kRunning) co_return found;
    Result<ObjectPtr> prolonged = co_await prolong(found);
    if (!prolonged.failed_with(Code::kNotFound)) co_return prolonged;
  } else if (now - asked > NewSandbox::kUsualPatience / 2) {
    co_return fail(Code::kUnavailable, "the volume could not be opened for an earlier request");
  } else if (working >= kMostPortersOfTeam) {
    co_return fail(Code::kExhausted,
                   "the team has used {} volumes in the last {} s, which is the limit",
                   kMostPortersOfTeam, kPorterTime / 1s);
  }
  const Subscription ending([this, entry = hiring_.insert(job)] {
    hiring_.erase(entry);
    hired_.notify();
  });
  co_return co_await hire_porter(claim);
}

Task<Result<ObjectPtr>> Volumes::hire_porter(ObjectPtr claim) {
  kruise::Order order;
  order.source = porter_template(*claim, options_);
  order.labels = {{std::string(kInternalLabel), "true"},
                  {std::string(kPorterLabel), std::string(claim->uid())}};
  order.anew = true;
  order.ready_by = context_.executor.now() + NewSandbox::kUsualPatience;
  order.shutdown_time = context_.executor.now() + kPorterTime;
  Result<ObjectPtr> porter = co_await allocator_.claim(std::move(order));
  if (porter) co_return porter;
  CO_TRY_ASSIGN(claim, co_await find_at(claim->key(), std::string(claim->uid())));
  if (is_bound(*claim)) co_return porter.error().within("open the volume");
  co_return fail(Code::kUnavailable,
                 "the volume's PersistentVolumeClaim {} is not bound: its StorageClass must "
                 "provision {} volumes",
                 claim->key().to_string(), claim->spec()["accessModes"].at(0).text());
}

Task<Result<ObjectPtr>> Volumes::prolong(const ObjectPtr& porter) {
  Json patch;
  place(patch, {"spec", "shutdownTime"}) = format_time(context_.executor.now() + kPorterTime);
  return sandboxes_.patch(porter->key(), std::move(patch));
}

}  // namespace sandbar::manager
