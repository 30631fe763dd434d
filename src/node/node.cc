#include "node/node.h"

#include <unistd.h>

#include <map>

#include "base/log.h"
#include "node/checkpoints/criu_tool.h"
#include "node/checkpoints/node_states.h"
#include "node/checkpoints/pins.h"
#include "node/images/image_cache.h"
#include "node/kernel/cgroups.h"
#include "node/kernel/network.h"
#include "node/kernel/process.h"
#include "node/kernel/rootless.h"
#include "node/kernel/tree.h"
#include "node/pods/claims.h"
#include "node/pods/disk_guard.h"
#include "node/pods/egress.h"
#include "node/pods/pod_runner.h"
#include "node/pods/pod_volumes.h"
#include "node/shortfalls.h"
#include "store/volumes.h"

namespace sandbar::node {
namespace {

constexpr std::string_view kVolumesFolder = "volumes";

// Cgroups and links are named after the folder, so it must have one name.
Path real_path(const Path& path) {
  std::error_code failed;
  const Path real = std::filesystem::canonical(path, failed);
  return failed ? path : real;
}

// In memory and sealed: all pods share its pages, and none can reach the file.
Result<Fd> load_agent(const Path& path) {
  const auto program = read_file(path, size_t{256} << 20U);
  if (!program) return program.error().within("load the agent");
  return sealed_file("sandbar-agent", *program);
}

}  // namespace

class Node::Impl final : public LocalVolumes {
 public:
  Impl(net::Loop& loop, Caches& caches, const Options& options, LauncherClient launcher, Fd router,
       std::vector<Hierarchy> cgroups)
      : launcher_(std::move(launcher)),
        egress_(loop, caches, NodeDir(options.data_dir).top(), std::move(router), options.egress,
                options.name_servers, options.runtimes),
        homes_(loop, launcher_, egress_, NodeDir(options.data_dir), std::move(cgroups),
               options.disk_reserve),
        driver_(options.runtimes, options.agent, NodeDir(options.data_dir).top()),
        images_(loop, options.data_dir / "images", options.images, options.disk_reserve,
                std::bind_front(pinned_image_layers, options.data_dir),
                &caches.of(kinds::secret())),
        services_{loop,           caches,  launcher_,
                  homes_,         images_, options.data_dir / kVolumesFolder,
                  options.policy, driver_},
        claims_(loop, caches, services_.volumes),
        states_(services_, runners_, options.data_dir, options.disk_reserve,
                make_criu_tool(launcher_, options.criu, options.disk_reserve)) {
    services_.states = &states_;
    services_.unenforced = unenforced_limits(homes_.cgroups());
    for (const Shortfall& one : shortfalls(homes_.cgroups())) {
      log::warn("{}{}{}", one.what, kBeforeRemedy, one.remedy);
    }
    if (!is_rootless()) {
      tasks_.spawn(guard_disks(loop, NodeDir(options.data_dir), options.disk_reserve));
    }
  }

  Result<> begin(std::vector<Home> found) {
    // A server must be able to start on a full disk, if only to delete sandboxes.
    if (homes_.has_room()) {
      const auto works = homes_.try_kernel(driver_);
      if (!works && !works.failed_with(Code::kNoSpace)) {
        return works.error().within("this machine cannot run sandboxes");
      }
    }
    TRY(egress_.start());
    for (Home& home : found) {
      if (home.pod_uid.empty() || left_.contains(home.pod_uid)) {
        homes_.discard(std::move(home));
      } else {
        egress_.recall(home.pod_uid, pod_ip(home.number));
        Home& kept = left_[home.pod_uid];
        kept = std::move(home);
      }
    }
    services_.caches.of(kinds::config_map());
    services_.caches.of(kinds::secret());
    pod_changes_ = services_.caches.of(kinds::pod()).listen(std::bind_front(&Impl::changed, this));
    images_.begin();
    tasks_.spawn(settle());
    return {};
  }

  [[nodiscard]] Result<> has_room() const { return homes_.has_room(); }
  Egress& egress() { return egress_; }

  PodStates* states() { return &states_; }
  ImageCache& images() { return images_; }

  Task<Result<net::StreamPtr>> dial(std::string uid, uint16_t port) {
    const auto known = runners_.find(uid);
    if (known != runners_.end()) {
      ContainerRunner* running = known->second.first_running();
      if (running != nullptr && running->runtime() == oci::kGvisor) return running->dial(port);
    }
    std::string ip = known == runners_.end() ? "" : known->second.ip();
    auto process = [this, uid = std::move(uid)] {
      const auto runner = runners_.find(uid);
      return runner == runners_.end() ? -1 : runner->second.process();
    };
    return dial_inside(services_.loop, std::move(process), std::move(ip), port);
  }

  Task<Result<>> restart(ObjectPtr pod, std::string name, std::vector<std::string> command) {
    const auto runner = runners_.find(std::string(pod->uid()));
    ContainerRunner* container =
        runner == runners_.end() ? nullptr : runner->second.container(name);
    if (container == nullptr)
      co_return fail(Code::kNotFound, "no container {} runs here", quote(name));
    co_return co_await container->restart(std::move(command));
  }

  Task<Result<>> mount(std::string pod_uid, VolumeMount mount) override {
    const auto runner = runners_.find(pod_uid);
    if (runner == runners_.end() || runner->second.process() < 0) {
      co_return fail(Code::kUnavailable, "the container is not running");
    }
    const PodState& pod = runner->second.state();
    co_return co_await mount_into_pod(services_, pod.object, pod.home.folder, std::move(mount));
  }

 private:
  void changed(const ObjectPtr& before, const ObjectPtr& after) {
    const std::string uid((after ? after : before)->uid());
    if (const auto runner = runners_.find(uid); runner != runners_.end()) {
      runner->second.update(after);
    } else if (after) {
      auto left = left_.extract(uid);
      runners_.try_emplace(uid, services_, after, left ? std::move(left.mapped()) : Home());
      tasks_.spawn(tend(uid));
    }
  }

  Task<> tend(std::string uid) {
    co_await runners_.at(uid).run();
    runners_.erase(uid);
  }

  Task<> settle() {
    co_await services_.caches.wait_synced();
    for (auto& [uid, unwanted] : std::exchange(left_, {})) homes_.discard(std::move(unwanted));
    egress_.begin();
    homes_.begin();
    claims_.begin();
  }

  LauncherClient launcher_;
  Egress egress_;
  Homes homes_;
  oci::Driver driver_;
  ImageCache images_;
  Services services_;
  Claims claims_;
  std::map<std::string, Home> left_;  // By an earlier server, and not yet matched with a Pod.
  std::map<std::string, PodRunner> runners_;
  NodeStates states_;
  TaskGroup tasks_;
  Subscription pod_changes_;
};

Node::Node(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Node::~Node() = default;

Result<std::unique_ptr<Node>> Node::start(net::Loop& loop, Caches& caches, Options options) {
  TRY_ASSIGN(Fd agent, load_agent(options.agent));
  TRY(make_dirs(NodeDir(options.data_dir).pods()));
  TRY(make_dirs(options.data_dir / kVolumesFolder));
  options.data_dir = real_path(options.data_dir);
  const NodeDir dir(options.data_dir);
  TRY_ASSIGN(Fd work_lock, lock_out_launchers(dir.top()));

  const auto assemble = [&]() -> Result<std::unique_ptr<Node>> {
    FoundHomes found = find_homes(dir);
    if (!found.router) {
      TRY_ASSIGN(found.router, make_router());
    }
    TRY_ASSIGN(auto cgroups, make_parent_cgroups(dir.cgroup_ledger()));
    Fd router(::fcntl(found.router.get(), F_DUPFD_CLOEXEC, 0));
    LauncherClient launcher(loop, dir.top(), std::move(work_lock), std::move(found.router),
                            std::move(agent));
    auto impl = std::make_unique<Impl>(loop, caches, options, std::move(launcher),
                                       std::move(router), std::move(cgroups));
    TRY(impl->begin(std::move(found.homes)));
    return std::unique_ptr<Node>(new Node(std::move(impl)));
  };
  auto node = assemble();
  if (!node) remove_unused(dir);
  return node;
}

Result<> Node::has_room() const { return impl_->has_room(); }

Task<Result<net::StreamPtr>> Node::dial(PodAddress pod, uint16_t port) {
  return impl_->dial(std::move(pod.uid), port);
}

Task<Result<>> Node::restart_container(ObjectPtr pod, std::string container,
                                       std::vector<std::string> command) {
  return impl_->restart(std::move(pod), std::move(container), std::move(command));
}

LocalVolumes* Node::local_volumes() { return impl_.get(); }

PodStates* Node::states() { return impl_->states(); }
PodEgress* Node::egress() { return &impl_->egress(); }

PodImages* Node::images() { return &impl_->images(); }

ImageCache& Node::image_cache() { return impl_->images(); }

Result<> reset(const Path& data_dir) {
  const NodeDir dir(real_path(data_dir));
  if (::access(dir.top().c_str(), F_OK) != 0) return {};
  TRY_ASSIGN(const Fd work_lock, lock_out_launchers(dir.top()));
  TRY(uplink::end_uplink(dir.top()));
  const auto any = [](std::string_view /*name*/) { return true; };
  TRY_ASSIGN(const auto cgroups, find_cgroups(dir.cgroup_ledger(), any));
  TRY(remove_cgroups(cgroups));
  for (const std::string& home : list_folder(dir.pods())) TRY(end_containers(dir.pods() / home));
  TRY(wait_for_launchers(dir.top()));
  for (Home& home : find_homes(dir).homes) TRY(remove_home(dir, home));
  remove_unused(dir);
  TRY(remove_tree(dir.top()));
  return CheckpointStore(data_dir).collect();
}

Result<> remove_volume(const Path& data_dir, const Object& claim) {
  return remove_tree(data_dir / kVolumesFolder / claim.uid());
}

}  // namespace sandbar::node
