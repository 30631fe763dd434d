#include "node/pods/pod_volumes.h"

#include "node/pods/claims.h"
#include "node/pods/live_mount.h"
#include "objects/pod.h"
#include "store/volumes.h"

namespace sandbar::node {
namespace {

// Keeps the claim's folder for as long as the pod exists.
Task<Result<>> hold_claim(Caches& caches, ObjectPtr pod, ObjectPtr claim) {
  CO_TRY(co_await caches.of(kinds::pod()).patch(pod->key(), holding_patch(*claim)));
  CO_TRY_ASSIGN(const ObjectPtr now,
                co_await caches.store().get(kinds::volume_claim(), claim->key()));
  if (now->uid() == claim->uid() && !now->deleting()) co_return Result<>();
  co_return fail(Code::kInvalid, "it is being deleted");
}

}  // namespace

Task<Result<>> mount_into_pod(Services& services, ObjectPtr pod, Path home, VolumeMount mount) {
  const std::string_view container = pod->metadata()["annotations"][pod::kAgentAnnotation].text(
      pod->spec()["containers"].at(0)["name"].text());
  auto run = read_run_record(run_record_path(home, container));
  if (!run) co_return fail(Code::kUnavailable, "the container is not running");
  if (oci::is_gvisor(run->runtime)) {
    co_return fail(Code::kUnsupported,
                   "nothing can be mounted into a running gVisor sandbox: put the volume in its "
                   "template, or use another runtime");
  }
  if (!run->runtime.empty()) run = oci::record_of_first_process(*run);
  if (!run) co_return fail(Code::kUnavailable, "the container is not running");
  CO_TRY_ASSIGN(const Shape shape, shape_of(pod->spec()));
  LiveMount request{.container = std::move(*run),
                    .own_users = shape.own_users,
                    .mount = mount,
                    .marker = home / (mount.digest() + ".mount")};
  if (is_mounted(request)) co_return Result<>();

  CO_TRY_ASSIGN(const ObjectPtr volume,
                co_await find_volume(services.caches.store(), pod->key().ns, mount.volume));
  request.mount.read_only = mount.read_only || is_read_only_volume(*volume);
  if ((*volume)["kind"].text() == kinds::volume_claim().name) {
    CO_TRY(co_await hold_claim(services.caches, pod, volume));
    request.folder = services.volumes / volume->uid();
    request.create_with = 0777;
  } else {
    CO_TRY(check_volume_spec(volume->spec(), services.policy));
    use_local_folder(request, volume->spec());
  }
  auto work = [request] { return mount_live(request); };
  co_return co_await offload(services.loop, std::move(work));
}

}  // namespace sandbar::node
