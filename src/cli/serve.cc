#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/encoding.h"
#include "base/log.h"
#include "cli/base_template.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/front.h"
#include "cli/images.h"
#include "controllers/dialect.h"
#include "controllers/kruise/blueprint.h"
#include "controllers/kruise/controllers.h"
#include "manager/sandbox_view.h"
#include "node/images/image_store.h"
#include "node/node.h"
#include "node/spec/container.h"
#include "objects/pod.h"
#include "objects/quantity.h"
#include "store/embedded/embedded_store.h"

namespace sandbar::cli {
namespace {

Path program_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

Result<node::Options> node_options_of(const ServeOptions& options) {
  const auto allows = [&](std::string_view what) {
    return std::ranges::count(options.allow, what) > 0;
  };
  const auto reserve = quantity_units(Json(options.disk_reserve));
  if (!reserve) return reserve.error().within("--disk-reserve");
  return node::Options{
      .agent = program_folder() / "sandbar-agent",
      .policy = {allows("hostPath"), allows("privileged"), allows("hostNamespaces")},
      .disk_reserve = static_cast<uint64_t>(*reserve)};
}

// Refuses a template when it is applied, rather than when a pod is first made from it.
Result<> check_for_node(const node::Policy& policy, const Kind& kind, const Object& object,
                        const Object* before) {
  if (before != nullptr && &kind == &kinds::sandbox()) return {};  // Its pod cannot change.
  if (&kind == &kinds::volume_claim()) return node::check_claim_spec(object.spec());
  for (const JsonView claim : object.spec()["volumeClaimTemplates"].items()) {
    if (auto checked = node::check_claim_spec(claim["spec"]); !checked) {
      return checked.error().within("spec.volumeClaimTemplates");
    }
  }
  const JsonView spec = &kind == &kinds::pod() ? object.spec() : object.spec()["template"]["spec"];
  if (!spec.present()) return {};
  const std::string_view agent = &kind == &kinds::pod() ? object.annotation(pod::kAgentAnnotation)
                                                        : kruise::agent_container_of(object.spec());
  for (const JsonView container : spec["containers"].items()) {
    if (container["name"].text() == agent) TRY(node::check_agent_container(container));
  }
  return node::check_pod_spec(spec, policy);
}

Result<> import_base_image(const DataDir& data_dir) {
  const Path archive = program_folder().parent_path() / "share/sandbar/base.tar";
  if (std::filesystem::exists(archive)) return import_into(data_dir, kBaseImage, archive);
  if (node::ImageStore(data_dir.images()).find(kBaseImage)) return {};
  return fail(Code::kNotFound, "the base image is missing: `make build` puts it at {}",
              archive.native());
}

// Each sandbox and each connection costs a descriptor.
void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// From here on, these signals are read from the descriptor.
Result<Fd> catch_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(::signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) return os_fail("wait for signals");
  return fd;
}

std::string shell_word(std::string_view text) {
  const bool plain = std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-.:/").find(c) != std::string_view::npos;
  });
  if (plain) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::string export_lines(net::Address address, std::string_view key) {
  if (address.host == "0.0.0.0" || address.host == "::") address.host = "127.0.0.1";
  const std::string url = shell_word("http://" + address.to_string());
  return fmt::format(
      "export E2B_API_KEY={0}\nexport E2B_DOMAIN={1}\nexport E2B_API_URL={2}\n"
      "export E2B_SANDBOX_URL={2}\nexport E2B_VOLUME_API_URL={2}\n",
      shell_word(key), shell_word(manager::domain_for(address.to_string())), url);
}

// Every role in one process, on one thread.
Task<Result<>> run_roles(net::Loop& loop, const ServeOptions& options, const DataDir& data_dir,
                         node::Options node_options, Fd listener) {
  std::string api_key = options.api_key;
  if (api_key.empty()) {
    CO_TRY_ASSIGN(api_key,
                  data_dir.secret("admin.key", [&] { return manager::make_api_key(loop); }));
  }
  CO_TRY_ASSIGN(std::string vault_key,
                data_dir.secret("vault.key", [&] { return to_hex(loop.random_bytes(32)); }));
  const Vault vault(std::move(vault_key));
  const StoreHooks hooks{.admit = std::bind_front(check_for_node, node_options.policy)};
  CO_TRY_ASSIGN(const auto store, open_embedded_store(loop, data_dir.store_file(), hooks));
  CO_TRY(co_await ensure_base_template(*store, options.pool));
  CO_TRY_ASSIGN(Fd signals, catch_stop_signals());
  CO_TRY_ASSIGN(net::AsyncFd stop, net::AsyncFd::adopt(loop, std::move(signals)));

  Caches caches(loop, *store);
  CO_TRY_ASSIGN(const auto node, node::Node::start(loop, caches, std::move(node_options)));
  net::ConnectionPool connections(loop);
  LoggedEvents events;
  const Settings settings;
  const Context context{loop, caches, *node, connections, vault, events, settings};
  kruise::Controllers controllers(context);

  std::vector<std::unique_ptr<Dialect>> dialects;
  dialects.push_back(opensandbox::make_dialect(context));
  dialects.push_back(agentsandbox::make_dialect(context));
  FrontOptions front_options{.allocator = &controllers.allocator(),
                             .has_room = std::bind_front(&node::Node::has_room, node.get())};
  front_options.api.admin_key = api_key;
  Front front(context, front_options);
  add_image_route(front.router(), loop, data_dir);

  co_await caches.wait_synced();
  controllers.start();
  for (const auto& dialect : dialects) {
    if (dialect) dialect->start();
  }
  CO_TRY_ASSIGN(const net::Address address, net::local_address(listener.get()));
  front.start();
  const auto handler = std::bind_front(&Front::serve, &front);
  CO_TRY_ASSIGN(const auto server, net::HttpServer::start(loop, std::move(listener), handler));
  log::info("serving on {}, with data in {}", address.to_string(), data_dir.path().native());
  std::ignore = print(export_lines(address, api_key));  // It serves even if nobody reads this.

  for (signalfd_siginfo signal{}; ::read(stop.get(), &signal, sizeof signal) < 0;) {
    co_await stop.readable();
  }
  log::info(
      "stopping; sandboxes keep running until the next start, or `sandbar reset --data-dir {}`",
      data_dir.path().native());
  co_return Result<>();
}

}  // namespace

Result<> serve(const ServeOptions& options) {
  // All that can be refused at once comes before anything is written.
  TRY_ASSIGN(node::Options node_options, node_options_of(options));
  const auto address = net::Address::parse(options.listen);
  if (!address) return address.error().within("--listen");
  if (::geteuid() != 0) {
    return fail(Code::kForbidden,
                "serve must run as root, to make namespaces, mounts and cgroups: use sudo");
  }
  // Where a second server has both the first one's folder and its port, the folder is the cause.
  if (auto present = DataDir::open(options.data_dir)) TRY(present->lock());
  TRY_ASSIGN(Fd listener, net::listen(*address));
  TRY_ASSIGN(DataDir data_dir, DataDir::open_or_create(options.data_dir));
  TRY(data_dir.lock());
  node_options.data_dir = data_dir.path();

  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();
  TRY(import_base_image(data_dir));
  net::Loop loop;
  return run_to_end(
      loop, run_roles(loop, options, data_dir, std::move(node_options), std::move(listener)));
}

}  // namespace sandbar::cli
