#include "cli/cluster.h"

#include "base/encoding.h"
#include "base/log.h"
#include "cli/cluster_ports.h"
#include "cli/console.h"
#include "cli/process.h"
#include "controllers/network_policies.h"
#include "manager/key_records.h"
#include "store/cluster_host.h"
#include "store/kube/cluster_events.h"
#include "store/kube/kube_store.h"
#include "store/quiet_log.h"
#include "store/work_queue.h"

namespace sandbar::cli {
namespace {

constexpr std::string_view kVaultSecret = "sandbar-vault";
constexpr size_t kShortestVaultKey = 32;
constexpr int kLongestVaultBackoff = 8;  // About a second.

Task<Result<ObjectPtr>> make_vault_secret(Executor& executor, Store& store, Key key) {
  Object secret = kinds::secret().make(key);
  place(secret.json(), {"data", "key"}) = to_base64(to_hex(executor.random_bytes(32)));
  place(secret.json(), {"immutable"}) = true;
  auto made = co_await store.create(kinds::secret(), secret);
  if (!made.failed_with(Code::kNotFound)) co_return made;
  const Kind& namespaces = kinds::at("", "namespaces");
  Object home = namespaces.make({"", key.ns});
  CO_TRY(co_await store.create(namespaces, std::move(home)));
  co_return co_await store.create(kinds::secret(), std::move(secret));
}

Task<std::string> await_vault_key(Executor& executor, Store& store, const ClusterOptions& options) {
  const Key key{options.settings.system_namespace, std::string(kVaultSecret)};
  QuietLog quiet(executor);
  for (int failures = 1;; failures = std::min(failures + 1, kLongestVaultBackoff)) {
    auto secret = co_await store.get(kinds::secret(), key);
    if (secret.failed_with(Code::kNotFound) && options.makes_vault) {
      secret = co_await make_vault_secret(executor, store, key);
    }
    auto text = secret ? from_base64((**secret)["data"]["key"].text()) : secret.error();
    if (text && text->size() >= kShortestVaultKey) co_return std::move(*text);
    const std::string cause = text ? "its `key` must have 32 bytes or more" : text.error().message;
    quiet.warn(cause, fmt::format("waiting for the Secret {}, which the controller makes: {}",
                                  key.to_string(), cause));
    co_await sleep_for(executor, backoff(executor, failures));
  }
}

// No controller acts on the absence of these, and older installations lack their CRDs.
bool is_dispensable(const Kind& kind) {
  return kind.plural == "checkpoints" || kind.plural == "sandboxupdateops" ||
         kind.plural == "sandboxsnapshots";
}

class Connection final : public Cluster {
 public:
  Connection(net::Loop& loop, const ClusterOptions& options, std::unique_ptr<kube::Client> client,
             std::unique_ptr<BlobStore> blobs)
      : loop_(loop),
        options_(options),
        client_(std::move(client)),
        store_(kube::open_store(loop, *client_, options.sandbox_namespace, is_dispensable)),
        front_store_(kube::open_store(loop, *client_, options.sandbox_namespace,
                                      [](const Kind&) { return true; })),
        events_(kube::open_events(loop, *store_, "sandbar-" + options.role)),
        ports_(loop, *store_),
        policies_(loop, options.egress.site),
        blobs_(std::move(blobs)),
        host_(loop, *client_, {options.agent_image, options.agent_pull_policy},
              {blobs_.get(), options.blobs.most_checkpoint_bytes,
               pod_finder_of(*client_, options.sandbox_namespace)}),
        connections_(loop),
        stop_(loop) {
    if (options.egress.network_policies) host_.set_egress(policies_);
  }

  net::Loop& loop() override { return loop_; }
  Store& store() override { return *store_; }
  Store& front_store() override { return *front_store_; }
  BlobStore* blobs() override { return blobs_.get(); }
  Context context(Caches& caches) override {
    return {loop_, caches, host_, connections_, vault_, *events_, options_.settings};
  }
  void set_ready(bool ready) override { ports_.set_ready(ready); }
  Task<> stop_requested() override {
    winds_up_ = true;
    while (!stopping_) co_await stop_.wait();
  }

  Task<Result<>> run(const Role& role) {
    CO_TRY(ports_.open(options_));
    vault_ = Vault(co_await await_vault_key(loop_, *store_, options_));
    TaskGroup sweeper;
    if (blobs_ && options_.makes_vault) sweeper.spawn(keep_sweeping(loop_, *blobs_));
    if (options_.makes_vault) {
      // So that managers need no right to create Secrets here, which RBAC cannot limit to a name.
      Object keys = kinds::secret().make(
          {options_.settings.system_namespace, std::string(manager::kOwnKeysSecret)});
      std::ignore = co_await store_->create(kinds::secret(), std::move(keys));
    }
    co_return co_await role(*this);
  }

  // Ends when the role is to be cancelled: at a signal that it does not wait for, or at a second.
  Task<Result<>> watch_signals(net::AsyncFd signals) {
    co_await next_signal(signals);
    log::info("stopping; sandboxes keep running");
    stopping_ = true;
    stop_.notify();
    if (winds_up_) co_await next_signal(signals);
    co_return Result<>();
  }

 private:
  net::Loop& loop_;
  const ClusterOptions& options_;
  std::unique_ptr<kube::Client> client_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Store> front_store_;
  std::unique_ptr<Events> events_;
  OperatorPorts ports_;
  NetworkPolicies policies_;
  std::unique_ptr<BlobStore> blobs_;
  ClusterHost host_;
  net::ConnectionPool connections_;
  Vault vault_{""};  // Its key comes before any role does.
  Signal stop_;
  bool winds_up_ = false;
  bool stopping_ = false;
};

}  // namespace

Result<> run_role(const ClusterOptions& options, const Role& role) {
  TRY(check_for_cluster(options.egress));
  TRY(start_logging(options.logging));
  TRY_ASSIGN(kube::Config config, kube::load_own_config(options.kubeconfig));
  log::info("sandbar {} {} uses {}, from {}", options.role, kVersion, config.server.url(),
            config.source);
  raise_descriptor_limit();
  TRY_ASSIGN(Fd signal_fd, catch_stop_signals());
  net::Loop loop;
  TRY_ASSIGN(net::AsyncFd signals, net::AsyncFd::adopt(loop, std::move(signal_fd)));
  TRY_ASSIGN(auto client,
             kube::Client::make(loop, std::move(config),
                                {.user_agent = fmt::format("sandbar-{}/{}", options.role, kVersion),
                                 .qps = options.client_qps,
                                 .burst = static_cast<int>(options.client_burst)}));
  TRY_ASSIGN(auto blobs, open_blobs(loop, options.blobs));
  Connection connection(loop, options, std::move(client), std::move(blobs));
  return run_to_end(
      loop, first_of(loop, connection.run(role), connection.watch_signals(std::move(signals))));
}

}  // namespace sandbar::cli
