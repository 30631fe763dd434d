#include <algorithm>

#include "base/encoding.h"
#include "base/log.h"
#include "cli/base_template.h"
#include "cli/cluster_ports.h"
#include "cli/console.h"
#include "cli/image_flags.h"
#include "cli/image_routes.h"
#include "cli/inspection_routes.h"
#include "cli/own_files.h"
#include "cli/process.h"
#include "cli/serve.h"
#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/controllers.h"
#include "node/kernel/rootless.h"
#include "node/node.h"
#include "node/rights.h"
#include "node/spec/container.h"
#include "objects/kruise_changes.h"
#include "objects/pod.h"
#include "objects/quantity.h"
#include "store/blobs/folder_blobs.h"
#include "store/embedded/embedded_store.h"
#include "store/recent_events.h"

namespace sandbar::cli {
namespace {

Result<node::Options> node_options_of(const ServeOptions& options) {
  const auto allows = [&](std::string_view what) {
    return std::ranges::count(options.allow, what) > 0;
  };
  const auto reserve = quantity_units(Json(options.disk_reserve));
  if (!reserve) return reserve.error().within("--disk-reserve");
  auto runtimes = node::oci::Runtimes::of(node::oci::find_programs(program_folder()),
                                          options.runtime, options.gvisor_platform);
  if (!runtimes) return runtimes.error().within("--runtime");
  node::ImageOptions images = options.images;
  TRY(read_image_environment(images));
  const Path interpreter = shared_file("code-interpreter.tar");
  if (std::filesystem::exists(interpreter)) images.archives.emplace(kInterpreterImage, interpreter);
  return node::Options{.agent = program_folder() / "sandbar-agent",
                       .criu = options.criu.empty()
                                   ? node::oci::find_program(program_folder(), "criu")
                                   : std::filesystem::absolute(options.criu),
                       .policy = {allows("hostPath"), allows("privileged"),
                                  allows("hostNamespaces"), node::is_rootless()},
                       .runtimes = std::move(*runtimes),
                       .egress = options.controller.cluster.egress.site,
                       .name_servers = options.controller.cluster.egress.name_servers,
                       .images = std::move(images),
                       .disk_reserve = static_cast<uint64_t>(*reserve)};
}

// Refuses a template when it is applied, rather than when a pod is first made from it.
Result<> check_for_node(const node::Policy& policy, const node::oci::Runtimes& runtimes,
                        const Kind& kind, const Object& object, const Object* before) {
  // A claim changes no pod, and should not pay to have one checked again.
  if (before != nullptr && &kind == &kinds::sandbox() &&
      before->spec()["template"]["spec"].json() == object.spec()["template"]["spec"].json()) {
    return {};
  }
  if (&kind == &kinds::volume_claim()) return node::check_claim_spec(object.spec());
  if (kind.name == "PersistentVolume") return node::check_volume_spec(object.spec(), policy);
  for (const JsonView claim : object.spec()["volumeClaimTemplates"].items()) {
    if (auto checked = node::check_claim_spec(claim["spec"]); !checked) {
      return checked.error().within("spec.volumeClaimTemplates");
    }
  }
  // A batch that takes from a pool makes no pod of its template.
  if (object.spec()["poolRef"].present()) return {};
  JsonView pod = object.spec()[object.spec()["template"].present() ? "template" : "podTemplate"];
  if (&kind == &kinds::pod()) pod = object.json();
  const JsonView spec = pod["spec"];
  if (!spec.present()) return {};
  const std::string_view agent = kind.group == kinds::sandbox().group
                                     ? kruise::agent_container_of(object.spec())
                                     : pod["metadata"]["annotations"][pod::kAgentAnnotation].text();
  for (const JsonView container : spec["containers"].items()) {
    if (container["name"].text() == agent) TRY(node::check_agent_container(container));
  }
  if (before == nullptr || before->spec().json() != object.spec().json())
    TRY(runtimes.choose(spec));
  return node::check_pod_spec(spec, policy);
}

std::vector<ObjectPtr> all_in(const Cache& cache) {
  std::vector<ObjectPtr> objects;
  for (const auto& [key, object] : cache.all()) objects.push_back(object);
  return objects;
}

Task<Result<>> run_embedded(net::Loop& loop, const ServeOptions& options, const DataDir& data_dir,
                            node::Options node_options, Fd listener) {
  const ClusterOptions& common = options.controller.cluster;
  FrontOptions front_options = options.front;
  CO_TRY_ASSIGN(front_options.api.admin_key, admin_key_of(options, data_dir, loop));
  CO_TRY_ASSIGN(std::string vault_key,
                data_dir.secret("vault.key", [&] { return to_hex(loop.random_bytes(32)); }));
  const Vault vault(std::move(vault_key));
  const Cache* operations = nullptr;
  const StoreHooks hooks{
      .admit = [&operations, policy = node_options.policy, runtimes = node_options.runtimes](
                   const Kind& kind, const Object& object, const Object* before) {
        if (operations == nullptr || &kind != &operations->kind())
          return check_for_node(policy, runtimes, kind, object, before);
        return before == nullptr ? kruise::check_only_active(object, all_in(*operations))
                                 : Result<>();
      }};
  CO_TRY_ASSIGN(const auto store, open_embedded_store(loop, data_dir.store_file(), hooks));
  if (common.dialects.kruise) {
    CO_TRY(co_await ensure_base_template(*store, options.pool));
    CO_TRY(co_await ensure_interpreter_template(*store, options.interpreter_pool));
  }
  CO_TRY_ASSIGN(Fd signal_fd, catch_stop_signals());
  CO_TRY_ASSIGN(net::AsyncFd signals, net::AsyncFd::adopt(loop, std::move(signal_fd)));
  OperatorPorts ports(loop, *store);
  CO_TRY(ports.open(common));

  Caches caches(loop, *store);
  CO_TRY_ASSIGN(const auto node, node::Node::start(loop, caches, std::move(node_options)));
  net::ConnectionPool connections(loop);
  RecentEvents events(loop, caches);
  const Context context{loop, caches, *node, connections, vault, events, common.settings};
  std::vector<std::unique_ptr<Dialect>> dialects;
  if (common.dialects.kruise) {
    auto controllers = std::make_unique<kruise::Controllers>(context);
    front_options.allocator = &controllers->allocator();
    dialects.push_back(std::move(controllers));
    operations = &caches.of(kinds::at("agents.kruise.io", "sandboxupdateops"));
  }
  if (common.dialects.opensandbox) dialects.push_back(opensandbox::make_dialect(context));
  if (common.dialects.agentsandbox) dialects.push_back(agentsandbox::make_dialect(context));
  front_options.has_room = std::bind_front(&node::Node::has_room, node.get());
  CO_TRY_ASSIGN(const auto blobs, open_folder_blobs(loop, data_dir.path() / "blobs"));
  front_options.blobs = blobs.get();
  Front front(context, front_options);
  add_image_routes(front.router(), loop, data_dir, node->image_cache());
  add_inspection_routes(front.router(), loop, data_dir, caches, events);
  TaskGroup warmer;
  if (common.dialects.kruise) warmer.spawn(warm_interpreter_once_used(loop, caches));

  co_await caches.wait_synced();
  for (const auto& dialect : dialects) {
    if (dialect) dialect->start();
  }
  log::info("the data folder is {}", data_dir.path().native());
  CO_TRY_ASSIGN(const auto server,
                open_front(loop, front, std::move(listener), options.tls, front_options.api));
  ports.set_ready(true);
  co_await next_signal(signals);
  log::info(
      "stopping; sandboxes keep running until the next start, or `sandbar reset --data-dir {}`",
      data_dir.path().native());
  co_return Result<>();
}

}  // namespace

Result<> serve_embedded(const ServeOptions& options, const net::Address& address) {
  // All that can be refused at once comes before anything is written.
  TRY_ASSIGN(node::Options node_options, node_options_of(options));
  if (options.controller.cluster.metrics_secure) {
    return fail(Code::kInvalid, "--metrics-secure needs a cluster, which checks the tokens");
  }
  if (node::is_rootless()) {
    if (!options.allow.empty() || !options.criu.empty()) {
      return fail(Code::kForbidden, "--allow and --criu need a server run as root: use sudo");
    }
    TRY(node::own_sub_ids());
  }
  // Where a second server has both the first one's folder and its port, the folder is the cause.
  if (auto present = DataDir::open(options.data_dir)) TRY(present->lock());
  TRY_ASSIGN(Fd listener, net::listen(address));
  TRY_ASSIGN(DataDir data_dir, DataDir::open_or_create(options.data_dir));
  TRY(data_dir.lock());
  TRY(start_logging(options.controller.cluster.logging));
  node_options.data_dir = data_dir.path();
  log::info("{}", node_options.runtimes.summary());
  raise_descriptor_limit();
  TRY(node::check_maker_of(data_dir.path()));
  // Before the rights are taken: without root, the recipe needs a user namespace of its own.
  TRY_ASSIGN(const Path base_archive, provide_base_archive(data_dir));
  TRY(node::take_rights_for(data_dir.path()));
  TRY(import_own_images(data_dir, base_archive));
  net::Loop loop;
  return run_to_end(
      loop, run_embedded(loop, options, data_dir, std::move(node_options), std::move(listener)));
}

}  // namespace sandbar::cli
