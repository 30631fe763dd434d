#include "controllers/kruise/mounts.h"

#include "base/encoding.h"
#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/hook.h"
#include "controllers/kruise/runtimes.h"
#include "net/http_client.h"
#include "objects/csi.h"
#include "objects/names.h"
#include "objects/patch.h"
#include "store/volumes.h"

namespace sandbar::kruise {
namespace {

constexpr Duration kMountTime = 2min;
constexpr size_t kMostMounterReplyBytes = size_t{64} << 10U;

// On a PersistentVolume: "true" lets its Secret into a sandbox, on the command line of that
// command.
constexpr std::string_view kSecretInSandboxAnnotation = "sandbar.dev/secret-in-sandbox";
constexpr std::string_view kStorageCommand = "/mnt/envd/sandbox-runtime-storage";
// By which that command finds the sidecars' folder.
constexpr std::string_view kMountRootVolume = "mount-root";
// Runs "$@" unless it has succeeded before, however many start it at once. $0 is in /dev, which is
// writable, and new with each run of a container.
constexpr std::string_view kOnlyOnce = R"sh(
tries=0
until ln -s $$ "$0.lock" 2>/dev/null; do
  [ $((tries += 1)) -lt 600 ] || { echo "cannot lock $0"; exit 1; }
  holder=$(readlink "$0.lock") && [ ! -d "/proc/$holder" ] && rm -f "$0.lock"
  sleep 0.1
done
trap 'rm -f "$0.lock"' EXIT
[ -e "$0" ] || { "$@" && : >"$0"; })sh";

struct MountWays {
  bool mounter = false;
  bool command = false;  // The pod has OpenKruise's sidecars.
};

Task<Result<MountWays>> ways_of(const Context& context, JsonView blueprint) {
  if (context.pods.local_volumes() != nullptr) co_return MountWays{.mounter = true};
  if (!find_named(blueprint["runtimes"], kCsiRuntime).present()) {
    const JsonView mounts = blueprint["template"]["spec"]["containers"].at(0)["volumeMounts"];
    co_return MountWays{.command = find_named(mounts, kMountRootVolume).present()};
  }
  const Key key{context.settings.system_namespace, std::string(kInjectionConfig)};
  const auto config = co_await context.caches.store().get(kinds::config_map(), key);
  if (!config && !config.failed_with(Code::kNotFound)) co_return config.error();
  co_return MountWays{true, config && (**config)["data"][kCsiRuntime].present()};
}

// An E2B volume fits any template, so it asks for no runtime.
MountWays ways_for(const VolumeMount& mount, const MountWays& of_sandbox) {
  return mount.volume.starts_with(kE2bVolumePrefix) ? MountWays{.mounter = true} : of_sandbox;
}

Result<bool> goes_by_command(const MountWays& ways, const Object& volume) {
  const JsonView csi = volume.spec()["csi"];
  const bool guarded = csi["nodePublishSecretRef"].present() &&
                       volume.annotation(kSecretInSandboxAnnotation) != "true";
  if (ways.command && csi.present() && !guarded) return true;
  if (ways.mounter) return false;
  if (!ways.command || !guarded) {
    return fail(Code::kInvalid, "the sandbox's runtimes must include {}", kCsiRuntime);
  }
  return fail(Code::kInvalid, "the sandbox could read its Secret; the annotation {} allows that",
              kSecretInSandboxAnnotation);
}

Task<Result<>> run_storage_command(const Context& context, const Object& sandbox,
                                   const PodAddress& pod, const Object& volume,
                                   const VolumeMount& mount) {
  const JsonView source = volume.spec()["csi"];
  CO_TRY_ASSIGN(
      const StringMap secrets,
      co_await read_volume_secret(context.caches.store(), source["nodePublishSecretRef"].json(),
                                  context.settings.system_namespace));
  // As OpenKruise's plugins expect it.
  const bool read_only = mount.read_only || is_read_only_volume(volume);
  csi::Volume published = csi::Volume::of(volume.spec());
  published.id = fmt::format("{}-{}", volume.name(), mount.digest().substr(0, 6));
  published.access_mode = read_only ? 2 : 1;
  published.context["csi.storage.k8s.io/pod.uid"] = pod.uid;
  if (!mount.sub_path.empty()) {
    std::string& path = published.context["path"];
    path += (path.ends_with('/') ? "" : "/") + mount.sub_path;
  }
  const std::string config =
      to_base64(csi::publish_request(published, "", mount.path, read_only, secrets));
  Json hook = JsonObject{{"tag", "sandbar-mount-" + random_uuid(context.executor)}};
  place_array(hook, {"exec", "command"}) = {
      "/bin/sh",       "-c",    kOnlyOnce,  "/dev/.sandbar-mount-" + mount.digest(),
      kStorageCommand, "mount", "--driver", source["driver"].text(),
      "--config",      config};
  const Result<> ran =
      co_await run_hook(context, pod, context.vault.access_token(sandbox), std::move(hook));
  if (ran) co_return ran;
  co_return without_secrets(ran.error(), secrets).within(kStorageCommand);
}

Task<Result<PodAddress>> find_mounter(const Context& context, const Object& sandbox,
                                      const PodAddress& pod) {
  std::string node = sandbox.status()["podInfo"]["nodeName"].string();
  if (node.empty() || sandbox.status()["podInfo"]["podUID"].text() != pod.uid) {
    CO_TRY_ASSIGN(const ObjectPtr stored,
                  co_await context.caches.store().get(kinds::pod(), sandbox.key()));
    node = stored->spec()["nodeName"].text();
  }
  // Watched from the first mount on, so that an installation without mounts pays nothing.
  const ListOptions selection{.ns = context.settings.system_namespace,
                              .labels = Selector::parse(mounter::kPodSelector).value()};
  Cache& mounters = context.caches.of(kinds::pod(), selection);
  co_await mounters.wait_synced();
  for (const auto& [key, one] : mounters.all()) {
    if (one->spec()["nodeName"].text() != node || !condition_holds(one->status(), "Ready"))
      continue;
    co_return PodAddress{std::string(one->uid()), one->status()["podIP"].string()};
  }
  co_return fail(Code::kUnavailable,
                 "the node {} has no ready mounter; the controller's chart runs them with "
                 "mounter.enabled=true",
                 node);
}

Task<Result<>> ask_mounter(const Context& context, const Object& sandbox, const PodAddress& pod,
                           const VolumeMount& mount) {
  const std::string body = to_json(JsonObject{{"namespace", sandbox.ns()},
                                              {"name", sandbox.name()},
                                              {"uid", pod.uid},
                                              {"mount", mount.json()}});
  net::RequestHead request{.method = "POST", .target = "/mount"};
  request.headers.add(mounter::kProofHeader, context.vault.derive(mounter::kProofPurpose, body));
  CO_TRY_ASSIGN(const PodAddress address, co_await find_mounter(context, sandbox, pod));
  const auto stream = co_await context.pods.dial(address, mounter::kPort);
  if (!stream) co_return fail(Code::kUnavailable, "reach the mounter: {}", stream.error().message);
  CO_TRY_ASSIGN(const net::Response reply, co_await net::round_trip(**stream, std::move(request),
                                                                    body, kMostMounterReplyBytes));
  if (reply.status / 100 == 2) co_return Result<>();
  CO_TRY_ASSIGN(const Json refusal, parse_json(reply.body));
  co_return Error{code_of_http_status(reply.status), JsonView(refusal)["message"].string()};
}

Task<Result<>> make_mount(const Context& context, const Object& sandbox, const PodAddress& pod,
                          const MountWays& ways, const VolumeMount& mount) {
  if (LocalVolumes* local = context.pods.local_volumes()) {
    co_return co_await local->mount(pod.uid, mount);
  }
  // A mounter reads the volume itself, and only if it has yet to mount it.
  if (ways.command || !ways.mounter) {
    CO_TRY_ASSIGN(const ObjectPtr volume,
                  co_await find_volume(context.caches.store(), sandbox.key().ns, mount.volume));
    CO_TRY_ASSIGN(const bool by_command, goes_by_command(ways, *volume));
    if (by_command) co_return co_await run_storage_command(context, sandbox, pod, *volume, mount);
  }
  co_return co_await ask_mounter(context, sandbox, pod, mount);
}

}  // namespace

Task<Result<>> check_mounts(Context context, std::string ns, Json blueprint, std::string list) {
  CO_TRY_ASSIGN(const std::vector<VolumeMount> mounts, parse_mounts(list));
  if (mounts.empty()) co_return Result<>();
  CO_TRY_ASSIGN(const MountWays ways, co_await ways_of(context, blueprint));
  for (const VolumeMount& mount : mounts) {
    const auto volume = co_await find_volume(context.caches.store(), ns, mount.volume);
    if (!volume) co_return mount.failure(volume.error());
    if (const auto way = goes_by_command(ways_for(mount, ways), **volume); !way)
      co_return mount.failure(way.error());
  }
  if (has_agent(blueprint, context.pods)) co_return Result<>();
  co_return mounts.front().failure(fail(Code::kInvalid, "the sandbox runs no agent"));
}

Task<Result<>> make_mounts(Context context, ObjectPtr sandbox, PodAddress pod) {
  const auto mounts = parse_mounts(sandbox->annotation(kMountsAnnotation));
  if (!mounts) co_return mounts.error().within(kMountsAnnotation);
  if (mounts->empty()) co_return Result<>();
  Json blueprint = sandbox->spec().json();
  if (!sandbox->spec()["template"].present()) {
    CO_TRY_ASSIGN(blueprint, blueprint_of(*sandbox, context.caches.of(kinds::sandbox_template())));
  }
  CO_TRY_ASSIGN(const MountWays ways, co_await ways_of(context, blueprint));
  for (const VolumeMount& mount : *mounts) {
    const MountWays own = ways_for(mount, ways);
    const Result<> made = co_await with_timeout(context.executor, kMountTime, "wait for it",
                                                make_mount(context, *sandbox, pod, own, mount));
    if (!made) co_return mount.failure(made.error());
  }
  co_return Result<>();
}

}  // namespace sandbar::kruise
