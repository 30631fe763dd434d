#include "mounter/mounter.h"

#include <algorithm>

#include "base/digest.h"
#include "base/log.h"
#include "mounter/container_process.h"
#include "node/kernel/process.h"
#include "node/kernel/tree.h"
#include "objects/patch.h"
#include "objects/pod.h"
#include "store/volumes.h"
#include "store/work_queue.h"

namespace sandbar::mounter {
namespace {

constexpr size_t kMostMountRequestBytes = size_t{32} << 10U;
constexpr size_t kShortestContainerId = 32;
constexpr const char* kProcessFile = "process";
constexpr const char* kPublicationExtension = ".published";

// Of the container that runs the agent, without its runtime's name.
Result<std::string> container_id_of(const Object& pod) {
  const std::string_view name = pod.metadata()["annotations"][pod::kAgentAnnotation].text(
      pod.spec()["containers"].at(0)["name"].text());
  const JsonView status = find_named(pod.status()["containerStatuses"], name);
  const std::string_view full = status["containerID"].text();
  const std::string_view id = full.substr(full.rfind('/') + 1);
  if (status["state"]["running"].present() && id.size() >= kShortestContainerId &&
      id.find_first_not_of("0123456789abcdef") == std::string_view::npos) {
    return std::string(id);
  }
  return fail(Code::kUnavailable, "the container is not running");
}

std::vector<Path> publications_in(const Path& folder) {
  std::vector<Path> records;
  for (const std::string& name : node::list_folder(folder)) {
    if (name.ends_with(kPublicationExtension)) records.push_back(folder / name);
  }
  return records;
}

}  // namespace

Mounter::Mounter(net::Loop& loop, Store& store, const Vault& vault, const Options& options)
    : loop_(loop),
      store_(store),
      vault_(vault),
      folder_(own_folder(options.kubelet_dir) / "containers"),
      publisher_(loop, store, options.kubelet_dir, options.system_namespace),
      containers_(loop) {}

Result<> Mounter::start() {
  TRY(make_dirs(folder_));
  const std::vector<std::string> ids = node::list_folder(folder_);
  for (const std::string& id : ids) {
    for (const Path& record : publications_in(folder_ / id)) publisher_.adopt(record);
  }
  for (const std::string& id : ids) tending_.spawn(tend(id));
  return {};
}

Task<> Mounter::serve(net::Exchange& exchange) {
  const Result<> done = co_await obey(exchange);
  net::Response reply{.status = 204};
  if (!done) reply = net::error_response(done.error());
  (void)co_await exchange.respond(std::move(reply));
}

Task<Result<>> Mounter::obey(net::Exchange& exchange) {
  const net::RequestHead& head = exchange.request();
  if (head.method != "POST" || head.path() != "/mount") {
    co_return fail(Code::kNotFound, "the mounter has no such route");
  }
  CO_TRY_ASSIGN(const std::string body, co_await exchange.read_body(kMostMountRequestBytes));
  if (!secrets_equal(head.headers.get(kProofHeader), vault_.derive(kProofPurpose, body))) {
    co_return fail(Code::kUnauthenticated, "the mounter obeys only Sandbar");
  }
  CO_TRY_ASSIGN(const Json parsed, parse_json(body));
  const JsonView order(parsed);
  CO_TRY_ASSIGN(VolumeMount wanted, VolumeMount::read(order["mount"]));
  const Key key{order["namespace"].string(), order["name"].string()};
  CO_TRY_ASSIGN(ObjectPtr pod, co_await store_.get(kinds::pod(), key));
  if (pod->uid() != order["uid"].text() || pod->deleting()) {
    co_return fail(Code::kUnavailable, "the pod has gone");
  }
  co_return co_await mount(std::move(pod), std::move(wanted));
}

Task<Result<>> Mounter::mount(ObjectPtr pod, VolumeMount wanted) {
  CO_TRY_ASSIGN(const std::string id, container_id_of(*pod));
  const Subscription turn = co_await containers_.take(id);
  node::LiveMount request{.own_users = !pod->spec()["hostUsers"].flag(true),
                          .mount = wanted,
                          .marker = folder_ / id / wanted.digest(),
                          .folder_namespace = "/proc/1/ns/mnt"};
  CO_TRY_ASSIGN(request.container, co_await take_charge(id, std::string(pod->uid())));
  if (node::is_mounted(request)) co_return Result<>();
  CO_TRY(co_await provide(request, pod));
  auto work = [request] { return node::mount_live(request); };
  CO_TRY(co_await offload(loop_, std::move(work)));
  log::info("pod {}: mounted {} at {}", pod->key().to_string(), wanted.volume, wanted.path);
  co_return Result<>();
}

Task<Result<node::RunRecord>> Mounter::take_charge(std::string id, std::string pod_uid) {
  const Path file = folder_ / id / kProcessFile;
  if (auto known = node::read_run_record(file)) co_return known;
  auto search = [id, pod_uid] { return find_container(id, pod_uid); };
  CO_TRY_ASSIGN(const node::RunRecord found, co_await offload(loop_, std::move(search)));
  CO_TRY(make_dirs(folder_ / id));
  CO_TRY(node::write_run_record(file, found));
  tending_.spawn(tend(id));
  co_return found;
}

Task<Result<>> Mounter::provide(node::LiveMount& request, ObjectPtr pod) {
  CO_TRY_ASSIGN(const ObjectPtr volume,
                co_await find_volume(store_, pod->key().ns, request.mount.volume));
  CO_TRY(check_mountable(volume->spec()));
  if (volume->spec()["nodeAffinity"].present()) {
    const Key key{"", pod->spec()["nodeName"].string()};
    CO_TRY_ASSIGN(const ObjectPtr here, co_await store_.get(kinds::at("", "nodes"), key));
    if (!is_on_node(volume->spec(), *here)) {
      co_return fail(Code::kInvalid, "its nodeAffinity leaves out the sandbox's node {}", key.name);
    }
  }
  request.mount.read_only = request.mount.read_only || is_read_only_volume(*volume);
  if (!volume->spec()["csi"].present()) {
    node::use_local_folder(request, volume->spec());
    co_return Result<>();
  }
  request.must_be_mounted = true;
  const Path record = request.marker.native() + kPublicationExtension;
  CO_TRY_ASSIGN(request.folder,
                co_await publisher_.publish(record, volume, pod, request.mount.read_only));
  co_return Result<>();
}

Task<> Mounter::tend(std::string id) {
  for (int failures = 1;; ++failures) {
    Result<> done = co_await await_end(id);
    if (done) done = co_await clear(id);
    if (done) co_return;
    log::warn("release the volumes of container {}: {}", id, done.error().message);
    co_await sleep_for(loop_, std::max<Duration>(backoff(loop_, failures), 500ms));
  }
}

Task<Result<>> Mounter::await_end(std::string id) {
  const auto record = node::read_run_record(folder_ / id / kProcessFile);
  // Nothing is mounted before the file is whole, and only a crash of the node can tear it.
  if (record.failed_with(Code::kNotFound) || record.failed_with(Code::kInvalid))
    co_return Result<>();
  CO_TRY(record);
  CO_TRY_ASSIGN(Fd found, node::find_process(*record));
  if (!found) co_return Result<>();
  CO_TRY_ASSIGN(net::AsyncFd process, net::AsyncFd::adopt(loop_, std::move(found)));
  while (!node::has_exited(process.get())) co_await process.readable();
  co_return Result<>();
}

Task<Result<>> Mounter::clear(std::string id) {
  const Subscription turn = co_await containers_.take(id);
  Result<> outcome;
  const std::vector<Path> records = publications_in(folder_ / id);
  for (const Path& record : records) {
    const Result<> released = co_await publisher_.release(record);
    if (!released) outcome = released;
  }
  CO_TRY(outcome);
  co_return node::remove_tree(folder_ / id);
}

}  // namespace sandbar::mounter
