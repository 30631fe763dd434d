#pragma once

#include <deque>
#include <vector>

#include "base/async.h"
#include "node/launcher/client.h"
#include "node/oci/driver.h"
#include "node/pods/home_folder.h"
#include "node/spec/resources.h"

namespace sandbar::node {

class Egress;

// Makes pods' homes, ahead of need for the usual shape, and clears them away. Both kinds of
// background work wait for a pause between starts.
class Homes {
 public:
  Homes(net::Loop& loop, LauncherClient& launcher, Egress& egress, NodeDir dir,
        std::vector<Hierarchy> cgroups, uint64_t disk_reserve);
  Homes(const Homes&) = delete;
  Homes& operator=(const Homes&) = delete;
  // Blocks while it removes the spares.
  ~Homes();

  // Blocks while it starts a container that does nothing, so that what the kernel lacks shows now.
  Result<> try_kernel(oci::Driver& driver);
  void begin();

  [[nodiscard]] Result<> has_room() const;
  [[nodiscard]] const std::vector<Hierarchy>& cgroups() const { return cgroups_; }

  // For a container that is about to start. Setting a CPU limit visits every cgroup of the machine,
  // so a home comes with the one that was last asked for, which is not written again.
  std::vector<Cgroup> cgroups_for(Home& home, size_t container, const Limits& limits);

  // Waits until few enough pods are starting. The turn lasts as long as the subscription.
  Task<Subscription> turn_to_start();

  // Gives an empty `home` a folder, and one that has lost its mounts new ones around its disk.
  Task<Result<>> furnish(Home& home, Shape shape, std::string pod_uid);
  // For a pod that has finished: its logs stay.
  void vacate(Home& home);
  void discard(Home home);

 private:
  struct Chore {
    Home home;
    bool keep_logs = false;
  };

  [[nodiscard]] uint64_t free_bytes() const;
  Result<Home> make_folder();
  [[nodiscard]] HomeRequest request_for(const Home& home, const Shape& shape, bool urgent) const;
  Task<Result<Home>> make(Shape shape, bool urgent);
  Task<> lull(Duration longest);
  Task<> make_spares();
  Task<> do_chores();

  net::Loop& loop_;
  LauncherClient& launcher_;
  Egress& egress_;
  NodeDir dir_;
  std::vector<Hierarchy> cgroups_;
  uint64_t disk_reserve_;
  int64_t latest_cpu_millis_ = Limits().cpu_millis;
  std::deque<Home> spares_;
  size_t spares_coming_ = 0;
  std::deque<Chore> chores_;
  size_t starting_ = 0;
  Time last_start_;
  Signal spare_taken_;
  Signal chore_added_;
  Signal start_ended_;
  TaskGroup tasks_;
};

uint32_t id_base_of(const Home& home, const Shape& shape);
std::string ip_of(const Home& home, const Shape& shape);

}  // namespace sandbar::node
