#pragma once

#include <cstdint>
#include <memory>

#include "base/file.h"
#include "net/loop.h"
#include "node/images/image_options.h"
#include "node/oci/runtimes.h"
#include "node/policy.h"
#include "plan/egress.h"
#include "store/cache.h"
#include "store/pod_host.h"

namespace sandbar::node {

class ImageCache;

struct Options {
  Path data_dir;  // The node uses checkpoints/, images/, node/ and volumes/ in it.
  Path agent;     // The sandbar-agent program.
  Path criu;      // Empty if there is none.
  Policy policy;
  oci::Runtimes runtimes;
  plan::EgressSite egress;
  std::vector<std::string> name_servers;  // Empty for the host's.
  ImageOptions images;
  uint64_t disk_reserve = uint64_t{1} << 30U;  // No pod starts with fewer bytes free than this.
};

// Runs the store's Pods on this machine, as a kubelet would. Destruction leaves them running, and
// the next Node on that folder takes them up. For the loop's thread alone.
class Node : public PodHost {
 public:
  // Blocks while it checks the kernel. The work begins once the caches have filled.
  static Result<std::unique_ptr<Node>> start(net::Loop& loop, Caches& caches, Options options);
  ~Node() override;

  // Fails with kNoSpace when the data folder's disk is down to its reserve.
  [[nodiscard]] Result<> has_room() const;
  Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t port) override;
  Task<Result<>> restart_container(ObjectPtr pod, std::string container,
                                   std::vector<std::string> command) override;
  LocalVolumes* local_volumes() override;
  PodStates* states() override;
  PodEgress* egress() override;
  PodImages* images() override;
  ImageCache& image_cache();

 private:
  class Impl;
  explicit Node(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

// A Node runs its own program again with "uplink" as argv[1]. main() must then call this at once.
int uplink_main();

// Ends and removes every process, mount, loop device, cgroup and rule made for `data_dir`, on which
// no Node may be running. Keeps images, checkpoints and volumes.
Result<> reset(const Path& data_dir);
// Removes the files of one PersistentVolumeClaim, likewise with no Node running.
Result<> remove_volume(const Path& data_dir, const Object& claim);

}  // namespace sandbar::node
