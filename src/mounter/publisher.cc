#include "mounter/publisher.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/encoding.h"
#include "executor/grpc.h"
#include "node/kernel/tree.h"
#include "objects/csi.h"
#include "store/volumes.h"

namespace sandbar::mounter {
namespace {

constexpr size_t kMostPluginMessageBytes = 1024;

std::string short_digest(std::string_view text) { return to_hex(sha256(text)).substr(0, 32); }

std::string volume_name_of(JsonView record) {
  return short_digest(fmt::format("{} {}", record["driver"].text(), record["id"].text()));
}

Result<Json> read_publication(const Path& record) {
  TRY_ASSIGN(const std::string text, read_file(record));
  return parse_json(text);
}

// It goes to the sandbox's owner.
Error shown(const Error& error, const StringMap& secrets) {
  return {
      Code::kUnavailable,
      to_valid_utf8(without_secrets(error, secrets).message.substr(0, kMostPluginMessageBytes))};
}

void describe_pod(StringMap& context, const Object& pod) {
  context["csi.storage.k8s.io/pod.name"] = pod.name();
  context["csi.storage.k8s.io/pod.namespace"] = pod.ns();
  context["csi.storage.k8s.io/pod.uid"] = pod.uid();
  context["csi.storage.k8s.io/serviceAccount.name"] = pod.spec()["serviceAccountName"].text();
  context["csi.storage.k8s.io/ephemeral"] = "false";
}

}  // namespace

Path own_folder(const Path& kubelet_dir) { return kubelet_dir / "plugins/sandbar.dev"; }

Publisher::Publisher(net::Loop& loop, Store& store, Path kubelet_dir, std::string system_namespace)
    : loop_(loop),
      store_(store),
      kubelet_dir_(std::move(kubelet_dir)),
      system_namespace_(std::move(system_namespace)),
      volumes_(loop) {}

Task<Result<std::string>> Publisher::call(Path socket, std::string method, std::string request,
                                          Duration limit) {
  auto reply = co_await with_timeout(
      loop_, limit, "wait for its plugin",
      executor::call_grpc(loop_, std::move(socket), "/csi.v1." + method, std::move(request)));
  if (!reply) co_return reply.error().within(cut(method, '/').second);
  co_return reply;
}

// A plugin's folder need not have its name.
Task<Result<Path>> Publisher::find_plugin(std::string driver) {
  const Path plugins = kubelet_dir_ / "plugins";
  std::vector<std::string> folders = node::list_folder(plugins);
  if (std::erase(folders, driver) != 0) folders.insert(folders.begin(), driver);
  for (const std::string& folder : folders) {
    Path socket = plugins / folder / "csi.sock";
    const auto info = co_await call(socket, "Identity/GetPluginInfo", "", 5s);
    if (info && csi::plugin_name(*info) == driver) co_return socket;
  }
  co_return fail(Code::kUnavailable, "no plugin for {} answers on this node", quote(driver));
}

Task<Result<Path>> Publisher::publish(Path record, ObjectPtr volume, ObjectPtr pod,
                                      bool read_only) {
  const JsonView source = volume->spec()["csi"];
  csi::Volume wanted = csi::Volume::of(volume->spec());
  CO_TRY_ASSIGN(const Path socket, co_await find_plugin(source["driver"].string()));
  CO_TRY_ASSIGN(const std::string abilities, co_await call(socket, "Node/NodeGetCapabilities", ""));
  // Every plugin can see this folder, and the kubelet never empties one that it finds there.
  const Path target = kubelet_dir_ / "pods" / pod->uid() / "volumes/sandbar.dev~csi" /
                      short_digest(record.native());
  Json facts = JsonObject{
      {"driver", source["driver"].text()}, {"id", wanted.id}, {"target", target.native()}};
  std::string staging;
  if (csi::stages_volumes(abilities)) {
    staging = own_folder(kubelet_dir_) / "staged" / volume_name_of(facts);
  }
  place(facts, {"staging"}) = staging;
  // The name may have come to mean another volume since a try that failed.
  if (const auto earlier = read_publication(record); earlier && *earlier != facts) {
    CO_TRY(co_await release(record));
  }

  const Subscription turn = co_await volumes_.take(volume_name_of(facts));
  if (::access(target.parent_path().parent_path().c_str(), F_OK) != 0) {
    co_return fail(Code::kUnavailable, "{} has no folder for the pod", kubelet_dir_.native());
  }
  CO_TRY(replace_file(record, to_json(facts)));
  if (!staging.empty()) {
    staged_[staging].insert(record);
    CO_TRY_ASSIGN(const StringMap secrets,
                  co_await read_volume_secret(store_, source["nodeStageSecretRef"].json(),
                                              system_namespace_));
    CO_TRY(make_dirs(staging, 0750));
    const auto staged =
        co_await call(socket, "Node/NodeStageVolume", csi::stage_request(wanted, staging, secrets));
    if (!staged) co_return shown(staged.error(), secrets);
  }
  CO_TRY_ASSIGN(const StringMap secrets,
                co_await read_volume_secret(store_, source["nodePublishSecretRef"].json(),
                                            system_namespace_));
  CO_TRY(make_dirs(target.parent_path(), 0750));
  describe_pod(wanted.context, *pod);
  const auto published =
      co_await call(socket, "Node/NodePublishVolume",
                    csi::publish_request(wanted, staging, target.native(), read_only, secrets));
  if (!published) co_return shown(published.error(), secrets);
  co_return target;
}

void Publisher::adopt(const Path& record) {
  const auto facts = read_publication(record);
  const std::string staging = facts ? JsonView(*facts)["staging"].string() : "";
  if (!staging.empty()) staged_[staging].insert(record);
}

Task<Result<>> Publisher::undo(Path socket, std::string method, std::string id, Path path) {
  const auto undone =
      co_await call(std::move(socket), std::move(method), csi::release_request(id, path.native()));
  if (!undone && !undone.failed_with(Code::kNotFound)) co_return undone.error();
  // Never more than an empty folder: were it still mounted, its files would be the volume's.
  if (::rmdir(path.c_str()) != 0 && errno == EBUSY) co_return os_fail("remove {}", path.native());
  co_return Result<>();
}

Task<Result<>> Publisher::release(Path record) {
  CO_TRY_ASSIGN(const Json kept, read_publication(record));
  const JsonView facts(kept);
  const Subscription turn = co_await volumes_.take(volume_name_of(facts));
  CO_TRY_ASSIGN(const Path socket, co_await find_plugin(facts["driver"].string()));
  const Path target = facts["target"].string();
  CO_TRY(co_await undo(socket, "Node/NodeUnpublishVolume", facts["id"].string(), target));
  if (const std::string staging = facts["staging"].string(); !staging.empty()) {
    staged_[staging].erase(record);
    if (staged_[staging].empty()) {
      CO_TRY(co_await undo(socket, "Node/NodeUnstageVolume", facts["id"].string(), staging));
      staged_.erase(staging);
    }
  }
  if (::unlink(record.c_str()) != 0) co_return os_fail("remove {}", record.native());
  co_return Result<>();
}

}  // namespace sandbar::mounter
