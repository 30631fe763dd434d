#include "cli/serve.h"

#include <algorithm>

#include "cli/image_flags.h"
#include "manager/keys.h"

namespace sandbar::cli {
namespace {

constexpr size_t kLargestBasePool = 10'000;

Task<Result<>> serve_cluster(const ServeOptions& options, Fd& listener, Cluster& cluster) {
  FrontOptions chosen = options.front;
  chosen.replicated = true;
  chosen.api.volumes.use_agent_image(options.controller.cluster.agent_image);
  chosen.blobs = cluster.blobs();
  if (chosen.api.admin_key.empty()) {
    CO_TRY_ASSIGN(const DataDir data_dir, DataDir::open_or_create(options.data_dir));
    CO_TRY_ASSIGN(chosen.api.admin_key, admin_key_of(options, data_dir, cluster.loop()));
  }
  ClusterControllers controllers(cluster, options.controller);
  Caches caches(cluster.loop(), cluster.front_store());
  Front front(cluster.context(caches), chosen);
  co_await caches.wait_synced();
  CO_TRY_ASSIGN(const auto server,
                open_front(cluster.loop(), front, std::move(listener), options.tls, chosen.api));
  cluster.set_ready(true);
  co_await cluster.stop_requested();
  co_await controllers.resign();
  co_return Result<>();
}

Result<> serve(ServeOptions& options) {
  const ClusterOptions& cluster = options.controller.cluster;
  options.front.dialects = cluster.dialects.names();
  const auto address = net::Address::parse(options.listen);
  if (!address) return address.error().within("--listen");
  TRY(check_tls(options.tls));
  if (!options.controller.webhook_service.empty()) {
    return fail(Code::kInvalid, "--webhook-service is for `sandbar controller`, inside a cluster");
  }
  if (cluster.kubeconfig.empty()) {
    if (options.controller.leader_elect || !cluster.sandbox_namespace.empty()) {
      return fail(Code::kInvalid, "--leader-elect and --sandbox-namespace need --kubeconfig");
    }
    if (cluster.egress.network_policies) {
      return fail(Code::kInvalid, "--network-policies needs --kubeconfig");
    }
    if (cluster.blobs != BlobOptions()) {
      return fail(Code::kInvalid,
                  "--store-dir, the --s3 flags and --max-checkpoint-size need --kubeconfig");
    }
    return serve_embedded(options, *address);
  }
  if (options.pool || !options.allow.empty() || !options.runtime.empty() ||
      !options.gvisor_platform.empty()) {
    return fail(Code::kInvalid,
                "--pool, --allow, --runtime and --gvisor-platform are for the embedded node, so "
                "not for --kubeconfig");
  }
  if (options.has_image_flags || options.interpreter_pool) {
    return fail(Code::kInvalid,
                "--interpreter-pool and the flags for images and registries are for the embedded "
                "node, so not for --kubeconfig");
  }
  TRY_ASSIGN(Fd listener, net::listen(*address));
  return run_role(cluster, std::bind_front(serve_cluster, std::cref(options), std::ref(listener)));
}

Result<> set_pool(std::optional<int>& pool, std::string_view text) {
  const auto size = parse_number<uint16_t>(text);
  if (!size || *size > kLargestBasePool) {
    return fail(Code::kInvalid, "{} is not from 0 to {}", quote(text), kLargestBasePool);
  }
  pool = *size;
  return {};
}

Result<> set_gvisor_platform(ServeOptions& options, std::string_view text) {
  if (text != "systrap" && text != "ptrace" && text != "kvm") {
    return fail(Code::kInvalid, "{} is not one of systrap, ptrace, kvm", quote(text));
  }
  options.gvisor_platform = text;
  return {};
}

Result<> add_allowed(ServeOptions& options, std::string_view text) {
  for (const std::string_view what : split(text, ',')) {
    if (what != "hostPath" && what != "privileged" && what != "hostNamespaces") {
      return fail(Code::kInvalid, "{} is not one of hostPath, privileged, hostNamespaces",
                  quote(what));
    }
    options.allow.emplace_back(what);
  }
  return {};
}

}  // namespace

Result<std::string> admin_key_of(const ServeOptions& options, const DataDir& data_dir,
                                 Executor& executor) {
  if (!options.front.api.admin_key.empty()) return options.front.api.admin_key;
  return data_dir.secret("admin.key", [&] { return manager::make_api_key(executor); });
}

Command serve_command() {
  auto options = std::make_shared<ServeOptions>();
  options->controller.cluster.makes_vault = true;
  options->controller.cluster.health_address = "0";
  Flag key = flag("--api-key", "The admin key, instead of the folder's admin.key",
                  options->front.api.admin_key);
  key.variable = "SANDBAR_API_KEY";
  std::vector<Flag> flags{
      flag("--listen", "Address to serve on; port 0 takes a free one", options->listen),
      flag("--data-dir", "Folder for all state", options->data_dir),
      std::move(key),
      {"--pool", "Sandboxes of `base` to keep warm (4 at first)",
       std::bind_front(set_pool, std::ref(options->pool))},
      {"--interpreter-pool", "The same for `code-interpreter-v1` (2, once it has been used)",
       std::bind_front(set_pool, std::ref(options->interpreter_pool))},
      {"--allow", "Let pods break isolation with hostPath, privileged or hostNamespaces",
       std::bind_front(add_allowed, std::ref(*options))},
      flag("--runtime", "For pods that name none: native (the default), runc, gvisor or gvisor-net",
           options->runtime),
      name_server_flag(options->controller.cluster.egress),
      {"--gvisor-platform", "How gVisor catches system calls: systrap, ptrace or kvm",
       std::bind_front(set_gvisor_platform, std::ref(*options))},
      flag("--criu", "CRIU 4, for memory checkpoints; by default beside this program, or on PATH",
           options->criu),
      flag("--disk-reserve", "Make no sandbox while less disk than this is free",
           options->disk_reserve),
  };
  for (Flag& one : tls_flags(options->tls)) flags.push_back(std::move(one));
  std::ranges::move(image_flags(options->images, options->has_image_flags),
                    std::back_inserter(flags));
  // The roles' own commands explain the rest.
  for (auto more : {controller_flags(options->controller), api_flags(options->front),
                    gateway_flags(options->front)}) {
    for (Flag& one : more) {
      if (one.names == "--kubeconfig") {
        one.help = "Run sandboxes on this cluster, and not on this machine";
      } else if (one.names != "--dialects" && one.names != "--e2b-domain" &&
                 one.names != "--log-level" && !one.names.starts_with("--egress-") &&
                 one.names != "--metrics-bind-address" && one.names != "--audit-log") {
        one.help.clear();
      }
      flags.push_back(std::move(one));
    }
  }
  return {"serve", "Run the API, the gateway, the controllers and the sandboxes", std::move(flags),
          [options] { return serve(*options); }};
}

}  // namespace sandbar::cli
